// The controller against a real API server and the built agent. A stand-in plays the kubelet.
import { afterEach, describe, expect, it, onTestFinished } from 'vitest';
import { configFolder, file, nodesync } from '../support/cli.ts';
import { fleet as fleetDocument, rule, upsert } from '../support/documents.ts';
import { eventually } from '../support/eventually.ts';
import { useFleet } from '../support/fleet.ts';
import { BREAKING, startStandInNode } from '../support/kubelet-stand-in.ts';

const fleet = useFleet(['fra']);
const { clusters } = fleet;
const PODS = '/api/v1/namespaces/default/pods';
const rules = (kubelet, rollout = {}) => [
  fleetDocument({ rollout: { soak: '1s', ...rollout } }),
  rule('r', { labels: { rack: '${machine.rack}' }, kubelet }),
];
const revisions = async () =>
  (await clusters.fra.call('GET', '/api/v1/namespaces/nodesync-system/configmaps')).items;
const isCordoned = async (name) => (await clusters.fra.node(name)).spec.unschedulable === true;

async function nodesWithAgents(...names) {
  const nodes = await Promise.all(names.map((name) => startStandInNode(fleet.world, name)));
  onTestFinished(() => Promise.all(nodes.map((node) => node.stop())));
  for (const node of nodes) node.startAgent();
  for (const name of names) {
    await eventually(async () =>
      expect((await clusters.fra.node(name)).metadata.annotations).toHaveProperty(['nodesync.io/agent']),
    );
  }
  return nodes;
}

afterEach(() => clusters.fra.call('DELETE', `${PODS}?gracePeriodSeconds=0`));

it('apply --wait rolls out, stops a bad revision at one node, recovers on a revert, and restores', async () => {
  const nodes = await nodesWithAgents('w-1', 'w-2');
  const common = ['--kubeconfig', fleet.world.kubeconfig, '-i', file(nodes.map(({ name }) => ({ name })))];
  const run = (command, kubelet) =>
    nodesync([...command.split(' '), ...common, '-c', configFolder(rules(kubelet))]);
  const state = () => nodes.map((node) => `${node.running().maxPods} after ${node.restarts()}`);

  expect((await run('apply --wait', { maxPods: 50 })).status).toBe(0);
  expect(state()).toEqual(['50 after 1', '50 after 1']);
  expect(await revisions()).toMatchObject([
    { immutable: true, data: { 'kubelet.json': expect.stringContaining('"maxPods": 50') } },
  ]);
  expect((await run('plan', BREAKING)).stdout).toContain('~ change    kubelet maxPods = 50 -> 13');

  expect(await run('apply --wait', BREAKING)).toMatchObject({
    status: 1,
    stdout: expect.stringContaining('halted by the failure of w-1'),
  });
  expect((await run('apply --wait', BREAKING)).status).toBe(1);
  expect(state()).toEqual(['50 after 3', '50 after 1']);
  expect((await run('apply --wait --retry', BREAKING)).status).toBe(1);
  expect((await run('apply --wait', { maxPods: 50 })).status).toBe(0);
  expect([state(), (await revisions()).length]).toEqual([['50 after 5', '50 after 1'], 1]);

  expect(await run('apply --wait', {})).toMatchObject({
    status: 0,
    stdout: expect.stringContaining('- remove    kubelet maxPods'),
  });
  expect([state(), await revisions()]).toEqual([['undefined after 6', 'undefined after 2'], []]);
});

it('release takes the kubelet back too', async () => {
  const [node] = await nodesWithAgents('w-1');
  const access = ['--kubeconfig', fleet.world.kubeconfig];
  await nodesync([
    'apply',
    '--wait',
    ...access,
    '-i',
    file([{ name: 'w-1' }]),
    '-c',
    configFolder(rules({ maxPods: 50 })),
  ]);
  expect((await nodesync(['release', ...access, '-c', configFolder(rules({}))])).status).toBe(0);
  expect([node.running(), node.restarts()]).toEqual([{}, 2]);
  expect(Object.keys((await clusters.fra.node('w-1')).metadata.annotations)).toEqual(['nodesync.io/agent']);
});

it('restores the original configuration of a node that has registered anew', async () => {
  const [node] = await nodesWithAgents('w-1');
  const common = ['apply', '--wait', '--kubeconfig', fleet.world.kubeconfig, '-i', file([{ name: 'w-1' }])];
  await nodesync([...common, '-c', configFolder(rules({ maxPods: 50 }))]);
  await clusters.fra.deleteNode('w-1');
  await clusters.fra.addNode('w-1');
  await eventually(async () =>
    expect((await clusters.fra.node('w-1')).metadata.annotations).toHaveProperty(['nodesync.io/agent']),
  );
  expect((await nodesync([...common, '-c', configFolder(rules({}))])).status).toBe(0);
  expect([node.running(), node.restarts()]).toEqual([{}, 2]);
});

it("undoes a drain's cordon when it drops the ownership", async () => {
  const record = { v: 1, owner: 'cli', cluster: 'fra', machine: 'default/w-1', owned: { 'cordon:': 0 } };
  for (const [name, drain] of [['w-1', true], ['w-2']]) {
    const annotations = { 'nodesync.io/owned': JSON.stringify({ ...record, drain }) };
    await clusters.fra.addNode(name, { annotations, unschedulable: true });
  }
  await nodesync(['release', '--keep', '--kubeconfig', fleet.world.kubeconfig]);
  expect([await isCordoned('w-1'), await isCordoned('w-2')]).toEqual([false, true]);
});

describe('in a deployment', () => {
  const inRack = (rack, name = 'w-1') => upsert({ name, cluster: 'fra', rack });
  const until = (d, check) => eventually(async () => (await d.sweep(), check(await d.status('fra'))), 40_000);

  async function addPod(name, spec = {}, metadata = {}) {
    await clusters.fra
      .call('POST', '/api/v1/namespaces/default/serviceaccounts', { metadata: { name: 'default' } })
      .catch(() => undefined);
    const pod = {
      nodeName: 'w-1',
      terminationGracePeriodSeconds: 0,
      containers: [{ name: 'c', image: 'none' }],
      ...spec,
    };
    await clusters.fra.call('POST', PODS, {
      metadata: { name, labels: { app: name }, ...metadata },
      spec: pod,
    });
    await clusters.fra.call('PATCH', `${PODS}/${name}/status`, {
      status: { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] },
    });
  }
  const podNames = async () =>
    (await clusters.fra.call('GET', PODS)).items.map(({ metadata }) => metadata.name);

  it('drains first when one event changes both a label that a pod selects on and the kubelet', async () => {
    const [[node], d] = [await nodesWithAgents('w-1'), await fleet.deploy()];
    await d.push(...rules({ maxPods: '${machine.rack == "r1" ? 50 : 60}' }));
    await d.send(inRack('r1'));
    await until(d, ({ kubelet }) => expect(kubelet.upToDate).toBe(1));
    await addPod('picky', { nodeSelector: { rack: 'r1' } });
    await addPod(
      'daemon',
      {},
      { ownerReferences: [{ apiVersion: 'apps/v1', kind: 'DaemonSet', name: 'd', uid: 'd' }] },
    );

    await d.send(inRack('r2'));
    await clusters.fra.hasLabels('w-1', { rack: 'r2' });
    expect([await isCordoned('w-1'), node.running().maxPods]).toEqual([true, 50]);
    await until(d, async ({ kubelet }) =>
      expect([kubelet.upToDate, await isCordoned('w-1')]).toEqual([1, false]),
    );
    expect([await podNames(), node.running().maxPods]).toEqual([['daemon'], 60]);
  });

  it('respects a disruption budget, times out naming the pod, and goes on after a retry', async () => {
    const [[node], d] = [await nodesWithAgents('w-1'), await fleet.deploy()];
    const budgets = '/apis/policy/v1/namespaces/default/poddisruptionbudgets';
    await addPod('db');
    await clusters.fra.call('POST', budgets, {
      metadata: { name: 'db' },
      spec: { minAvailable: 1, selector: { matchLabels: { app: 'db' } } },
    });
    await d.push(
      ...rules({ cpuManagerPolicy: 'static', kubeReserved: { cpu: '500m' } }, { drainTimeout: '3s' }),
    );
    await d.send(inRack('r1'));

    await until(d, ({ kubelet }) => expect(kubelet.failed).toBe(1));
    expect(await d.cli('rollout', 'status')).toMatchObject({
      status: 1,
      stdout: expect.stringMatching(/not drained within 3s: pod default\/db \(Cannot evict/),
    });
    expect([await podNames(), await isCordoned('w-1'), node.restarts()]).toEqual([['db'], false, 0]);
    await d.tick();
    await eventually(() => expect(d.metric('HaltedRollouts')).toContain(1));

    await clusters.fra.call('DELETE', `${budgets}/db`);
    await d.cli('rollout', 'retry');
    await until(d, ({ kubelet }) => expect(kubelet.upToDate).toBe(1));
    expect([await podNames(), node.running().cpuManagerPolicy]).toEqual([[], 'static']);
  });

  it('tells a person what a kubelet runs meanwhile, and of its failure and rollback', async () => {
    const [, d] = [await nodesWithAgents('w-1'), await fleet.deploy()];
    const say = async (...args) => (await d.cli(...args)).stdout;
    expect(await say('rollout', 'status')).toBe('fra  no kubelet rules\n');
    await Promise.all(['w-2', 'w-3'].map((name) => clusters.fra.addNode(name)));
    await d.push(...rules({ maxPods: 50 }));
    await d.send(['w-1', 'w-2', 'w-3'].map((name) => inRack('r1', name)));
    await until(d, ({ kubelet }) => expect(kubelet.upToDate).toBe(1));
    await d.push(...rules(BREAKING));
    await until(d, ({ kubelet }) => expect(kubelet.failed).toBe(1));

    expect(await say('rollout', 'status')).toMatch(
      /w-1 +kubelet-failed.*\n +w-2, w-3: .*waits for an agent\n$/,
    );
    expect(await say('explain', 'w-1', 'maxPods', '--kubeconfig', fleet.world.kubeconfig)).toMatch(
      /the node has 50[^]*kubelet configuration failed/,
    );
    expect((await say('history', 'w-1')).split('\n')[1]).toContain('fail');
    expect(await say('history')).toMatch(/fra: .*rollout .*halted/);
  });

  it('is paused, freed by a skip, and then finishes by itself', async () => {
    const [nodes, d] = [await nodesWithAgents('w-1', 'w-2'), await fleet.deploy()];
    await clusters.fra.patchNode('w-1', { spec: { unschedulable: true } });
    await d.cli('rollout', 'pause');
    await d.push(...rules({ maxPods: 50 }));
    await d.send([inRack('r1'), inRack('r2', 'w-2')]);
    await until(d, ({ kubelet }) => expect(kubelet.blocked).toBe('paused'));
    await d.cli('rollout', 'resume');
    expect((await d.status('fra')).kubelet.blocked).toBe(
      'waiting for w-1 to become available (the budget is 1 node)',
    );

    await d.cli('rollout', 'skip', 'rack=r1');
    const { status, json } = await d.cli('rollout', 'status', '--watch', '-o', 'json');
    expect([status, json.clusters[0].phases]).toEqual([0, { current: 1, skipped: 1 }]);
    expect([nodes.map((node) => node.restarts()), await isCordoned('w-1')]).toEqual([[0, 1], true]);
  });
});
