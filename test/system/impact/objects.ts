// Creates objects in a cluster that has no kubelets.
import * as z from 'zod';

export const podsIn = (namespace) => `/api/v1/namespaces/${namespace}/pods`;
export const appsIn = (namespace, resource) => `/apis/apps/v1/namespaces/${namespace}/${resource}`;
export const budgetsIn = (namespace) => `/apis/policy/v1/namespaces/${namespace}/poddisruptionbudgets`;

export const list = (cluster, path, query?) => cluster.api.list(path, z.any(), query);
export const forAll = (items, act) => Promise.all(items.map(act));

export const podSpec = (spec) => ({
  containers: [{ name: 'main', image: 'none' }],
  terminationGracePeriodSeconds: 0,
  automountServiceAccountToken: false,
  ...spec,
});

/** The selector and template of a controller. */
export const templated = (name, spec, labels = {}) => ({
  selector: { matchLabels: { app: name, ...labels } },
  template: { metadata: { labels: { app: name, ...labels } }, spec: podSpec(spec) },
});

export async function addNamespace(cluster, name) {
  await cluster.call('POST', '/api/v1/namespaces', { metadata: { name } });
  await cluster.call('POST', `/api/v1/namespaces/${name}/serviceaccounts`, { metadata: { name: 'default' } });
}

export const addNode = (cluster, { name, ...node }) =>
  cluster.addNode(name, { ...node, status: { capacity: { pods: '500' }, allocatable: { pods: '500' } } });

export const addPod = (cluster, namespace, metadata, spec) =>
  cluster.call('POST', podsIn(namespace), { metadata, spec: podSpec(spec) });

/** A volume and a claim of the same name, bound to each other. */
export async function addVolume(cluster, namespace, { name, terms, labels }) {
  const [accessModes, size] = [['ReadWriteMany'], { storage: '1Gi' }];
  await cluster.call('POST', '/api/v1/persistentvolumes', {
    metadata: { name, labels },
    spec: {
      accessModes,
      capacity: size,
      hostPath: { path: '/never-mounted' },
      claimRef: { namespace, name },
      nodeAffinity: terms && { required: { nodeSelectorTerms: terms } },
    },
  });
  await cluster.call('POST', `/api/v1/namespaces/${namespace}/persistentvolumeclaims`, {
    metadata: { name, annotations: { 'pv.kubernetes.io/bind-completed': 'yes' } },
    spec: { accessModes, resources: { requests: size }, volumeName: name },
  });
}
