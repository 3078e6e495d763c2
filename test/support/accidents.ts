// Accidents and repairs as an operator meets them, on a real API server with pods.
import { names, role, rule } from './documents.ts';

const EVERY = () => ({ roles: ['worker'] });
const evict = (match = {}) => rule('oops', { match, taints: [{ key: 'oops', effect: 'NoExecute' }] });
const PROTECTED = rule('protect', { annotations: { 'karpenter.sh/do-not-disrupt': 'true' } });

/**
 * `size` nodes, whose machines have `fieldsOf` their number, are in sync with `documents`. `pods` are the nodes
 * of one ReplicaSet. The accident brings `then`, and its hold must have `held` nodes and name `cause`.
 */
export const ACCIDENTS = [
  {
    name: 'a NoExecute taint on one whole pool',
    size: 50,
    fieldsOf: (index) => ({ roles: ['worker'], pool: index < 10 ? 'db' : 'web' }),
    pods: names(10),
    then: { documents: [evict({ pools: ['db'] })] },
    held: 10,
    cause: 'evicts over half of ReplicaSet default/app',
    evicted: 10,
  },
  {
    name: 'the same on a cluster of 3 nodes',
    size: 3,
    fieldsOf: EVERY,
    pods: names(3),
    then: { documents: [evict()] },
    held: 3,
    cause: 'leaves ReplicaSet default/app with no node',
    evicted: 3,
  },
  {
    name: 'the same on nodes that joined within the hour, have never been synced, and run pods',
    size: 12,
    fieldsOf: (index) => ({ roles: ['worker'], pool: index < 3 ? 'db' : 'web' }),
    isNew: true,
    pods: names(3),
    then: { documents: [evict()] },
    held: 12,
    cause: 'leaves ReplicaSet default/app with no node',
    evicted: 3,
  },
  {
    name: 'a role that leaves the last 2 nodes that a workload can run on',
    size: 40,
    fieldsOf: (index) => ({ roles: [index < 2 ? 'ingress' : 'worker'] }),
    pods: names(2),
    podSpec: { nodeSelector: { [role('ingress')]: '' } },
    then: { machines: (all) => all.map((one) => ({ ...one, roles: ['worker'] })) },
    held: 2,
    cause: 'leaves ReplicaSet default/app with no node',
    evicted: 0,
  },
  {
    name: 'every node leaving the external load balancers',
    size: 10,
    fieldsOf: EVERY,
    pods: names(2),
    then: {
      documents: [
        rule('oops', { labels: { 'node.kubernetes.io/exclude-from-external-load-balancers': 'true' } }),
      ],
    },
    held: 10,
    cause: 'reaches 10 of 10 nodes',
    evicted: 0,
  },
  {
    name: "a truncated export that strips an autoscaler's protection",
    size: 20,
    fieldsOf: () => ({}),
    documents: [PROTECTED],
    pods: names(2),
    then: { documents: [PROTECTED], machines: (all) => all.slice(0, 1) },
    held: 19,
    cause: 'reaches 19 of 20 nodes',
    evicted: 0,
  },
];

export const PODS = '/api/v1/namespaces/default/pods';

/** Running pods of one ReplicaSet, `app`, bound to these nodes. Each has a secret in its environment. */
export async function addPods(cluster, nodes, spec = {}) {
  await cluster
    .call('POST', '/api/v1/namespaces/default/serviceaccounts', { metadata: { name: 'default' } })
    .catch(() => undefined);
  const ownerReferences = [
    { apiVersion: 'apps/v1', kind: 'ReplicaSet', name: 'app', uid: 'app', controller: true },
  ];
  const containers = [{ name: 'c', image: 'none', env: [{ name: 'PASSWORD', value: 'secret-of-a-pod' }] }];
  const add = (nodeName, index) =>
    cluster.call('POST', PODS, {
      metadata: { name: `app-${index}`, ownerReferences },
      spec: { nodeName, containers, terminationGracePeriodSeconds: 0, ...spec },
    });
  await Promise.all(nodes.map(add));
}
