// Kubelet changes, judged by real pods on two real kubelets, under the real scheduler.
import { afterAll, beforeAll, expect, it } from 'vitest';
import { roomAfter, admit } from '../../../lib/kubelet/admission.ts';
import { nodeSchema } from '../../../lib/model/k8s/node.ts';
import { podSchema } from '../../../lib/model/k8s/pod.ts';
import { configFolder, file, nodesync } from '../../support/cli.ts';
import { startClusters } from '../../support/cluster.ts';
import { startControlPlane } from '../../support/control-plane.ts';
import { fleet, rule } from '../../support/documents.ts';
import { eventually } from '../../support/eventually.ts';
import { handOver } from '../../support/kubelet-agent.ts';
import { SANDBOX_IMAGE, SLEEPING } from '../../support/kubelet-runtime.ts';
import { startKubeletNode } from '../../support/kubelet.ts';
import { importImage } from '../../support/sandbox-image.ts';
import { addNamespace, addPod, appsIn, list, podsIn, templated } from '../impact/objects.ts';

let world, cluster, stop, a, b, milliCpus, original;
const agents = {};
const pods = (app) => list(cluster, podsIn('shop'), { labelSelector: `app=${app}` });
const isReady = ({ status }) =>
  status.conditions?.some((one) => one.type === 'Ready' && one.status === 'True');
const allReady = (app, count) =>
  eventually(async () => expect((await pods(app)).filter(isReady)).toHaveLength(count), 90_000);
const setCordon = (name, unschedulable) => cluster.patchNode(name, { spec: { unschedulable } });
const share = (part) => `${Math.floor(milliCpus * part)}m`;
const sleeper = (container, more) => ({
  hostNetwork: true,
  enableServiceLinks: false,
  containers: [{ name: 'main', image: SANDBOX_IMAGE, imagePullPolicy: 'Never', ...container }],
  ...more,
});
const run = (command, rules, ...more) =>
  nodesync([
    command,
    ...[
      '-c',
      configFolder([fleet({ rollout: { soak: '3s' } }), ...rules]),
      '-i',
      file([{ name: 'a' }, { name: 'b' }]),
    ],
    ...['--kubeconfig', world.kubeconfig, '-o', 'json', ...more],
  ]);

beforeAll(async () => {
  world = await startClusters(['lab']);
  [cluster] = world.clusters;
  [a, b] = [await startKubeletNode(cluster, 'a'), await startKubeletNode(cluster, 'b')];
  stop = await startControlPlane(world, cluster, ['replicaset', 'statefulset']);
  await addNamespace(cluster, 'shop');
  for (const node of [a, b]) {
    await importImage(node.runtime, SANDBOX_IMAGE, {
      ...SLEEPING,
      programs: { ...SLEEPING.programs, test: '/usr/bin/test' },
    });
    await cluster.patchNode(node.name, { spec: { taints: null } });
    agents[node.name] = node.startAgent();
    await handOver(cluster, node.name).reaches(undefined, 'idle');
  }
  original = (await cluster.node('b')).status.allocatable;
  milliCpus = Number(original.cpu) * 1000;
});
afterAll(async () => {
  await Promise.all([stop?.(), a?.stop(), b?.stop()]);
  await world?.stop();
});

it('rolls back a change that the pods do not bear, on the canary alone', { timeout: 240_000 }, async () => {
  // Each is Ready for as long as its node has no configuration of ours.
  for (const { name, configDir } of [a, b]) {
    const readinessProbe = {
      exec: { command: ['test', '!', '-e', '/conf/99-nodesync.conf'] },
      periodSeconds: 1,
      failureThreshold: 1,
      timeoutSeconds: 10,
    };
    const spec = sleeper(
      { readinessProbe, volumeMounts: [{ name: 'conf', mountPath: '/conf' }] },
      { nodeName: name, volumes: [{ name: 'conf', hostPath: { path: configDir } }] },
    );
    await addPod(cluster, 'shop', { name: `fussy-${name}`, labels: { app: 'fussy' } }, spec);
  }
  await allReady('fussy', 2);

  const { status, json } = await run(
    'apply',
    [rule('logs', { kubelet: { containerLogMaxFiles: 7 } })],
    '--wait',
  );
  expect([status, json.clusters[0].nodes[0].problems]).toMatchObject([
    1,
    [{ code: 'kubelet-failed', message: expect.stringContaining('pod shop/fussy-a is no longer Ready') }],
  ]);
  await allReady('fussy', 2);
  expect([(await a.configz()).containerLogMaxFiles, a.restarts(), b.restarts()]).toEqual([5, 2, 0]);
  await cluster.call('DELETE', podsIn('shop'));
  expect((await run('apply', [], '--wait')).status).toBe(0);
});

it('sees a rejected pod that its StatefulSet has already deleted', { timeout: 240_000 }, async () => {
  const rules = [rule('logs', { kubelet: { containerLogMaxFiles: 8 } })];
  const spec = templated('db', sleeper({}, { nodeSelector: { disk: 'fast' } }));
  await cluster.patchNode('a', { metadata: { labels: { disk: 'fast' } } });
  await cluster.call('POST', appsIn('shop', 'statefulsets'), { metadata: { name: 'db' }, spec });
  await allReady('db', 1);
  const [{ metadata }] = await pods('db');

  // The label goes once the pods have been checked, so nothing can predict that the kubelet will reject this one.
  const restarts = b.restarts();
  await agents.a.stop();
  await run('apply', rules);
  await cluster.patchNode('a', { metadata: { labels: { disk: null } } });
  a.startAgent();
  await eventually(async () => expect((await pods('db'))[0].metadata.uid).not.toBe(metadata.uid), 90_000);

  const { status, json } = await run('apply', rules, '--wait');
  expect([status, json.clusters[0].nodes[0].problems, b.restarts()]).toMatchObject([
    1,
    [{ code: 'kubelet-failed', message: expect.stringContaining('shop/db-0 was stopped (NodeAffinity)') }],
    restarts,
  ]);
  await cluster.call('DELETE', appsIn('shop', 'statefulsets'));
  await cluster.call('DELETE', podsIn('shop'));
  expect((await run('apply', [], '--wait')).status).toBe(0);
});

it('kills no pod when a change leaves room for two of four', { timeout: 240_000 }, async () => {
  await setCordon('b', true);
  const spec = {
    replicas: 4,
    ...templated('web', sleeper({ resources: { requests: { cpu: share(0.2) } } })),
  };
  await cluster.call('POST', appsIn('shop', 'replicasets'), { metadata: { name: 'web' }, spec });
  await allReady('web', 4);
  const before = (await pods('web')).map(({ metadata }) => metadata.name);
  const rules = [
    rule('reserve', { match: { machines: ['a'] }, kubelet: { kubeReserved: { cpu: share(0.5) } } }),
  ];

  const restarts = a.restarts();
  const held = await run('apply', rules);
  expect([held.status, held.json.clusters[0].hold.cause, a.restarts()]).toEqual([
    1,
    'it leaves the cluster too little room for ReplicaSet shop/web',
    restarts,
  ]);

  await setCordon('b', null);
  const leaving = (await run('plan', rules)).json.clusters[0].impact.evicted.map(({ name }) => name);
  expect([leaving.length, (await run('apply', rules, '--wait')).status]).toEqual([2, 0]);
  await allReady('web', 4);
  const after = await pods('web');
  expect([
    after.length,
    (await a.configz()).kubeReserved,
    (await cluster.node('a')).spec.unschedulable,
  ]).toEqual([4, { cpu: share(0.5) }, undefined]);
  expect(
    after
      .filter(({ spec }) => spec.nodeName === 'a')
      .map(({ metadata, status }) => [metadata.name, status.containerStatuses[0].restartCount]),
  ).toEqual(before.filter((name) => !leaving.includes(name)).map((name) => [name, 0]));
});

it.each([
  ['maxPods', () => ({ maxPods: 1 })],
  ['a reservation', (ofMemory) => ({ kubeReserved: { memory: ofMemory(0.6) } })],
])(
  'predicts as many rejections as the kubelet makes when %s is handed to it directly',
  async (_, fieldsFor) => {
    await cluster.call('DELETE', appsIn('shop', 'replicasets'));
    await cluster.call('DELETE', podsIn('shop'));
    const controller = handOver(cluster, 'b');
    await controller.apply(null);
    await eventually(async () => expect((await cluster.node('b')).status.allocatable).toEqual(original));
    const node = nodeSchema.parse(await cluster.node('b'));
    const ofMemory = (part) => `${Math.floor(parseInt(node.capacity.memory) * part)}Ki`;
    const change = fieldsFor(ofMemory);
    const requests = [{ memory: ofMemory(0.25), 'ephemeral-storage': '1Mi' }, { memory: ofMemory(0.25) }];
    for (const [index, asked] of requests.entries())
      await addPod(
        cluster,
        'shop',
        { name: `p${index}`, labels: { app: 'plain' } },
        sleeper({ resources: { requests: asked } }, { nodeName: 'b' }),
      );
    await allReady('plain', 2);
    const parsed = async () => (await pods('plain')).map((pod) => podSchema().parse(pod));
    expect(admit(await parsed(), roomAfter(node, {}, change).least).unfit).toHaveLength(1);

    await controller.apply(change);
    await eventually(async () =>
      expect((await parsed()).flatMap(({ stoppedFor }) => stoppedFor ?? [])).toEqual([
        expect.stringMatching(/^OutOf/),
      ]),
    );
  },
);
