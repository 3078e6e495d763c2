import { afterAll, beforeAll, beforeEach, describe, expect, it } from 'vitest';
import { kubeconfigText } from '../../lib/clusters/kubeconfig-text.ts';
import { configFolder, file, nodesync, spawnNodesync } from '../support/cli.ts';
import { startClusters } from '../support/cluster.ts';
import { fleet, names, role, rule } from '../support/documents.ts';
import { eventually } from '../support/eventually.ts';
import { exportOf } from '../support/netbox-export.ts';
import { device, rack } from '../support/netbox.ts';
import { nodeRequests, onFirst, proxyFor, writes } from '../support/proxy.ts';

let world, cluster, proxy, kubeconfig;

beforeAll(async () => {
  world = await startClusters(['edge']);
  [cluster] = world.clusters;
  proxy = await proxyFor(cluster);
  kubeconfig = file(kubeconfigText([cluster.entry({ server: proxy.url })]));
});
afterAll(() => (proxy.stop(), world.stop()));
beforeEach(() => ((proxy.intercept = undefined), cluster.deleteNodes()));

function run(command, machines, documents = [], ...more) {
  proxy.requests.length = 0;
  return nodesync([
    ...command.split(' '),
    '--kubeconfig',
    kubeconfig,
    '-i',
    file(machines),
    '-c',
    configFolder(documents),
    ...more,
  ]);
}
const apply = (...args) => run('apply', ...args);
const taints = async (name) => ((await cluster.node(name)).spec.taints ?? []).map(({ key }) => key).sort();
const beforeOurWrite = (act) =>
  onFirst(
    proxy,
    ({ method }) => method === 'PATCH',
    async () => void (await act()),
  );

const W1 = [{ name: 'w-1', roles: ['gpu'] }];
const TEAM = { key: 'team', value: 'db', effect: 'NoSchedule' };
const tainting = (more = {}) => [
  rule('r', { labels: { a: '1' }, taints: [{ key: 'ours', effect: 'NoSchedule', ...more }] }),
];

describe('beside other writers', () => {
  it("keeps another writer's taint while ours comes and goes", async () => {
    await cluster.addNode('w-1', { taints: [TEAM] });
    await apply(W1, tainting());
    expect(await taints('w-1')).toEqual(['ours', 'team']);
    await apply(W1);
    expect((await cluster.node('w-1')).spec.taints).toEqual([TEAM]);
  });

  it('keeps a taint that an autoscaler adds between our read and our write', async () => {
    await cluster.addNode('w-1');
    beforeOurWrite(() =>
      cluster.patchNode('w-1', {
        spec: { taints: [{ key: 'ToBeDeletedByClusterAutoscaler', effect: 'NoSchedule' }] },
      }),
    );
    expect((await apply(W1, tainting())).status).toBe(0);
    expect(await taints('w-1')).toEqual(['ToBeDeletedByClusterAutoscaler', 'ours']);
  });

  it('does not bring back a node that is deleted between our read and our write', async () => {
    await cluster.addNode('w-1');
    beforeOurWrite(() => cluster.deleteNode('w-1'));
    expect((await apply(W1)).status).toBe(0);
    expect(await cluster.nodes()).toEqual([]);
  });

  it('plans afresh for a node that is re-created between our read and our write', async () => {
    await cluster.addNode('w-1');
    await apply([{ name: 'w-1', roles: ['old'] }]);
    beforeOurWrite(() =>
      cluster.deleteNode('w-1').then(() => cluster.addNode('w-1', { labels: { [role('old')]: 'theirs' } })),
    );
    await apply(W1);
    expect(await cluster.labels('w-1')).toEqual({ [role('old')]: 'theirs', [role('gpu')]: '' });
  });

  it("adopts a script's role label, and removes it with the role", async () => {
    await cluster.addNode('w-1', { labels: { [role('storage')]: '', other: 'stays' } });
    await apply([{ name: 'w-1', roles: ['storage'] }]);
    await apply(W1);
    expect(await cluster.labels('w-1')).toEqual({ [role('gpu')]: '', other: 'stays' });
  });

  it('never re-adds an add-once taint', async () => {
    await cluster.addNode('w-1');
    await apply(W1, tainting({ once: true }));
    expect(await taints('w-1')).toEqual(['ours']);
    await cluster.patchNode('w-1', { spec: { taints: [] } });
    await apply(W1, tainting({ once: true }));
    expect([await taints('w-1'), writes(proxy)]).toEqual([[], []]);
  });

  it('skips a node of another owner until told to take over', async () => {
    const record = {
      v: 1,
      owner: 'prod',
      cluster: 'edge',
      machine: 'default/w-1',
      owned: { 'label:old': 1 },
    };
    await cluster.addNode('w-1', {
      labels: { old: '' },
      annotations: { 'nodesync.io/owned': JSON.stringify(record) },
    });
    expect(await apply(W1)).toMatchObject({ status: 1, stdout: expect.stringContaining('managed by prod') });
    expect(writes(proxy)).toEqual([]);
    await apply(W1, [], '--take-over');
    expect(await cluster.labels('w-1')).toEqual({ [role('gpu')]: '' });
  });
});

it('writes each changed node once, over few connections, and nothing the second time', async () => {
  const machines = names(60).map((name) => ({ name, roles: ['gpu'] }));
  await Promise.all(machines.map(({ name }) => cluster.addNode(name, { labels: { other: '' } })));
  proxy.connections = 0;
  await apply(machines, [fleet({ api: { concurrency: 4 } }), ...tainting()]);
  expect(nodeRequests(proxy).map(({ method }) => method)).toEqual(['GET', ...Array(60).fill('PATCH')]);
  expect(proxy.connections).toBeLessThanOrEqual(4);
  expect((await cluster.node('n0')).metadata.managedFields.map(({ manager }) => manager)).toContain(
    'nodesync',
  );

  expect((await apply(machines, tainting())).status).toBe(0);
  expect(proxy.requests).toHaveLength(1);
});

it('applies the rack, and reports a model that is no valid label', async () => {
  await cluster.addNode('w-1');
  const labels = { rack: '${machine.rack}', model: '${machine.attributes.model}' };
  const result = await apply(
    [{ name: 'w-1', rack: 'r7', attributes: { model: 'PowerEdge R750 (2U)' } }],
    [rule('r', { labels })],
  );
  expect(result).toMatchObject({
    status: 3,
    stdout: expect.stringContaining('"PowerEdge R750 (2U)" is not a valid label value'),
  });
  expect(await cluster.labels('w-1')).toEqual({ rack: 'r7' });
});

it('says what an admission policy denied and what was applied, and does not loop', async () => {
  const group = '/apis/admissionregistration.k8s.io/v1';
  const resourceRules = [
    { apiGroups: [''], apiVersions: ['v1'], operations: ['UPDATE'], resources: ['nodes'] },
  ];
  const validations = [
    {
      expression: "!has(object.spec.taints) || object.spec.taints.all(t, t.key != 'banned')",
      message: 'no such taint here',
    },
  ];
  await cluster.call('POST', `${group}/validatingadmissionpolicies`, {
    metadata: { name: 'ban' },
    spec: { matchConstraints: { resourceRules }, validations },
  });
  await cluster.call('POST', `${group}/validatingadmissionpolicybindings`, {
    metadata: { name: 'ban' },
    spec: { policyName: 'ban', validationActions: ['Deny'] },
  });
  await cluster.addNode('w-1');
  const banned = { key: 'banned', effect: 'NoSchedule' };
  await eventually(() =>
    expect(
      cluster.call('PATCH', '/api/v1/nodes/w-1?dryRun=All', { spec: { taints: [banned] } }),
    ).rejects.toThrow(),
  );

  const { status, stdout } = await apply(
    [{ name: 'w-1' }],
    [rule('r', { labels: { a: '1' }, taints: [banned, TEAM] })],
  );
  expect(status).toBe(1);
  expect(stdout).toMatch(
    /no such taint here; applied: label a, taint team:NoSchedule; not applied: taint banned:NoSchedule/,
  );
  expect([await cluster.labels('w-1'), await taints('w-1')]).toEqual([{ a: '1' }, ['team']]);
  expect(
    writes({ requests: nodeRequests(proxy) }).filter(({ path }) => !path.includes('dryRun')),
  ).toHaveLength(2);
});

describe('plan', () => {
  beforeEach(async () => {
    await cluster.addNode('w-1', { labels: { adopted: 'x', taken: 'theirs' } });
    await apply([{ name: 'w-1' }], [rule('r', { labels: { changed: '1', removed: '' } })]);
  });
  const next = [rule('r', { labels: { added: 'x', changed: '2', adopted: 'x', taken: 'ours' } })];
  const machines = [{ name: 'w-1' }, { name: 'w-9' }];

  it('tells the five kinds of change apart, and writes nothing', async () => {
    const { status, stdout } = await run('plan', machines, next);
    expect([status, writes(proxy)]).toEqual([1, []]);
    expect(stdout.split('\n')).toEqual([
      'cluster edge',
      '  w-1',
      '    + add       label added = "x"  # rule r (config.yaml:1)',
      '    ~ change    label changed = "1" -> "2"  # rule r (config.yaml:1)',
      '    = adopt     label adopted = "x"  # rule r (config.yaml:1)',
      '    ! overwrite label taken = "theirs" -> "ours"  # rule r (config.yaml:1)',
      '    - remove    label removed  # no rule sets it',
      '  1 machine has no node yet: w-9',
      '',
      '1 of 1 node to change (1 add, 1 change, 1 adopt, 1 overwrite, 1 remove).',
      '',
    ]);
    const coloured = await spawnNodesync(['plan', '--kubeconfig', kubeconfig, '-i', file(W1)], {
      FORCE_COLOR: '1',
    });
    expect(coloured.stdout).toContain('\x1b[32m+ add');
  });

  it('exits 0 after apply, and explain names the record, rule and time', async () => {
    await apply(machines, next);
    expect((await run('plan', machines, next)).status).toBe(0);
    const [node] = (await run('explain w-1', machines, next, '-o', 'json')).json.nodes;
    expect(node).toMatchObject({ machine: 'default/w-1', owner: 'cli' });
    const taken = node.values.find(({ key }) => key === 'taken');
    expect(taken).toMatchObject({
      value: 'ours',
      live: 'ours',
      found: 'theirs',
      rule: 'rule r (config.yaml:1)',
    });
    expect(Date.now() - Date.parse(taken.since)).toBeLessThan(120_000);
  });

  it('changes nothing in observe mode, and leaves conflicts alone when told to skip', async () => {
    expect((await apply(machines, [fleet({ mode: 'observe' }), ...next])).status).toBe(0);
    expect(writes(proxy)).toEqual([]);
    await apply(machines, [fleet({ onConflict: 'skip' }), ...next]);
    expect(await cluster.labels('w-1')).toMatchObject({ added: 'x', taken: 'theirs' });
  });

  it('release puts the node back as it was found, and --keep drops only the record', async () => {
    await apply(machines, next);
    expect((await nodesync(['release', 'w-1', '--kubeconfig', kubeconfig])).status).toBe(0);
    const { labels, annotations } = (await cluster.node('w-1')).metadata;
    expect([labels, annotations]).toEqual([{ adopted: 'x', taken: 'theirs' }, undefined]);

    await apply(machines, next);
    await nodesync(['release', '--keep', '--kubeconfig', kubeconfig]);
    const { metadata } = await cluster.node('w-1');
    expect([metadata.labels.taken, metadata.annotations]).toEqual(['ours', undefined]);
  });
});

describe('--prune', () => {
  const machines = names(10).map((name) => ({ name, roles: ['gpu'] }));
  const labelled = async () => (await cluster.nodes()).filter(({ metadata }) => metadata.labels).length;
  beforeEach(async () => {
    await Promise.all(machines.map(({ name }) => cluster.addNode(name)));
    await apply(machines);
  });

  it('deletes only when asked, only from its own source, and never for a bad record', async () => {
    await apply(machines.slice(1));
    await apply([], [], '--prune', '--source', 'other');
    expect(
      (await apply([{ name: 'n0', roles: { not: 'a list' } }, ...machines.slice(1)], [], '--prune')).status,
    ).toBe(3);
    expect(await labelled()).toBe(10);
    await apply(machines.slice(1), [], '--prune');
    expect(await labelled()).toBe(9);
  });

  it('holds an emptied file until it is approved', async () => {
    expect((await run('plan', [], [], '--prune', '-o', 'json')).json.clusters[0].hold).toMatchObject({
      nodes: 10,
      cause: expect.stringContaining('10 of 10'),
    });
    expect([(await apply([], [], '--prune')).status, await labelled()]).toEqual([1, 10]);
    expect([(await apply([], [], '--prune', '--approve')).status, await labelled()]).toEqual([0, 0]);
  });

  it('removes nothing when the listing breaks off', async () => {
    const page = { metadata: { continue: 'next' }, items: [await cluster.node('n0')] };
    proxy.intercept = ({ path }) =>
      path.includes('continue=') ? { status: 500, body: 'etcd is down' } : { status: 200, body: page };
    expect(await apply(machines.slice(1), [], '--prune')).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(/^Read .*\nerror: cluster edge: etcd is down \(500\)\n$/),
    });
    expect(writes(proxy)).toEqual([]);
  });
});

it('does not hand a node to another machine because that has its address', async () => {
  await cluster.addNode('w-1', { status: { addresses: [{ type: 'InternalIP', address: '192.0.2.7' }] } });
  await apply(W1);
  const newcomer = [{ name: 'new-box', roles: ['web'], addresses: ['192.0.2.7'] }];
  expect(await apply(newcomer)).toMatchObject({
    status: 1,
    stdout: expect.stringContaining('default/w-1 and default/new-box both match this node'),
  });
  expect((await apply([{ ...W1[0], id: 'srv-1' }])).status).toBe(0);
  expect(await cluster.labels('w-1')).toEqual({ [role('gpu')]: '' });
  expect(await run('apply --prune', newcomer)).toMatchObject({
    status: 1,
    stdout: expect.stringContaining('by address only'),
  });
  expect(await cluster.labels('w-1')).toEqual({ [role('gpu')]: '' });
  await run('apply --prune --approve', newcomer);
  expect(await cluster.labels('w-1')).toEqual({ [role('web')]: '' });
});

it('exits 3 when it explains an invalid value', async () => {
  await cluster.addNode('w-1');
  const documents = [rule('r', { labels: { a: '${machine.rack}' } })];
  expect((await run('explain w-1', [{ name: 'w-1', rack: 'no spaces' }], documents)).status).toBe(3);
});

it("keeps a node's values when a NetBox export lacks their column, and names the format", async () => {
  await cluster.addNode('w-1');
  const devices = [
    device(1, 'w-1', { rack: rack('R7', 'cage-4'), custom_fields: { bmc_password: 'do-not-copy' } }),
  ];
  const rules = [rule('r', { labels: { rack: '${machine.rack}' } })];
  expect((await apply(exportOf(devices), rules)).stderr).toContain(
    'as a NetBox export of devices (--format netbox)',
  );
  const labels = { [role('worker')]: '', rack: 'R7' };
  expect(await cluster.labels('w-1')).toEqual(labels);

  const cut = exportOf(devices, (title) => title !== 'Rack');
  expect(await apply(cut, rules, '--prune')).toMatchObject({
    status: 3,
    stderr: expect.stringContaining('w-1 is left as it is: its label rack depends on rack'),
  });
  expect(await cluster.labels('w-1')).toEqual(labels);

  const { json, stdout, stderr } = await run('explain w-1 -o json --format csv', exportOf(devices), rules);
  expect([json.nodes[0].record.rack, stdout + stderr]).toEqual([
    'R7 (cage-4)',
    expect.not.stringContaining('do-not-copy'),
  ]);
});

it('puts the labels and taints of an Ansible inventory on the node', async () => {
  await cluster.addNode('w-1');
  const hostvars = { 'w-1': { node_labels: ['disk=nvme'], node_taints: ['db=true:NoSchedule'] } };
  const first = await apply({ _meta: { hostvars } }, [rule('r', { copyLabels: ['*'] })]);
  expect(first.stderr).toContain('the taints of 1 machine reach no node, since no rule has copyTaints');
  await apply({ _meta: { hostvars } }, [rule('r', { copyLabels: ['*'], copyTaints: ['*'] })]);
  expect([await cluster.labels('w-1'), await taints('w-1')]).toEqual([{ disk: 'nvme' }, ['db']]);
});
