// The guard, judged by what the real controllers do to real pods.
import { afterAll, beforeAll, expect, it } from 'vitest';
import { PODS } from '../../support/accidents.ts';
import { configFolder, file, nodesync } from '../../support/cli.ts';
import { startClusters } from '../../support/cluster.ts';
import { startControlPlane } from '../../support/control-plane.ts';
import { names, role, rule } from '../../support/documents.ts';
import { eventually } from '../../support/eventually.ts';

let world, cluster, stop;
beforeAll(async () => {
  world = await startClusters(['edge']);
  [cluster] = world.clusters;
  stop = await startControlPlane(world, cluster, [
    'taint-eviction-controller',
    'daemonset',
    'replicaset',
    'serviceaccount',
  ]);
});
afterAll(() => stop().then(world.stop));

const BROKEN = rule('broken', {
  match: { states: ['broken'] },
  taints: [{ key: 'broken', effect: 'NoExecute' }],
});
const pods = async () =>
  (await cluster.call('GET', PODS)).items.map(({ metadata: { name }, spec }) => ({
    name,
    node: spec.nodeName,
  }));

/** Machines n0 to n2 are the pool of the workload. */
function apply(broken, ...more) {
  const machines = names(20).map((name, index) => ({
    name,
    roles: [index < 3 ? 'db' : 'worker'],
    state: broken.includes(name) ? 'broken' : 'active',
  }));
  return nodesync([
    'apply',
    '--kubeconfig',
    world.kubeconfig,
    '-i',
    file(machines),
    '-c',
    configFolder([BROKEN]),
    '-o',
    'json',
    ...more,
  ]);
}

it('lets one broken machine go, holds the whole pool, and on approval loses exactly the pods that it named', async () => {
  await Promise.all(
    names(20).map((name) => cluster.addNode(name, { status: { allocatable: { pods: '2' } } })),
  );
  await apply([]);
  const spec = {
    nodeSelector: { [role('db')]: '' },
    terminationGracePeriodSeconds: 0,
    containers: [{ name: 'c', image: 'none' }],
  };
  await cluster.call('POST', '/apis/apps/v1/namespaces/default/replicasets', {
    metadata: { name: 'db' },
    spec: {
      replicas: 4,
      selector: { matchLabels: { app: 'db' } },
      template: { metadata: { labels: { app: 'db' } }, spec },
    },
  });
  const nodesInUse = async () => (await pods()).map(({ node }) => node).sort();
  await eventually(async () => expect((await nodesInUse()).filter(Boolean)).toHaveLength(4));

  expect((await apply(['n0'])).status).toBe(0);
  await eventually(async () => expect(await nodesInUse()).toEqual(['n1', 'n1', 'n2', 'n2']));

  const running = await pods();
  const { status, json } = await apply(names(3));
  const { evicted, stranded } = json.clusters[0].impact;
  expect([status, stranded, await pods()]).toEqual([
    1,
    [{ namespace: 'default', kind: 'ReplicaSet', name: 'db' }],
    running,
  ]);
  expect(evicted).toEqual(running.map((pod) => ({ namespace: 'default', ...pod })));

  await apply(names(3), '--approve');
  await eventually(async () => expect(await nodesInUse()).toEqual(Array(4).fill(undefined)));
});
