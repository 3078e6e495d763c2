import { createInterface } from 'node:readline';
import { describe, expect, it } from 'vitest';
import { kubeconfigText } from '../../lib/clusters/kubeconfig-text.ts';
import { configFolder, file, nodesync } from '../support/cli.ts';
import { cluster, deletion, fleet as fleetDocument, role, rule, upsert } from '../support/documents.ts';
import { eventually } from '../support/eventually.ts';
import { useFleet } from '../support/fleet.ts';
import { nodeRequests, writes } from '../support/proxy.ts';

const { clusters, deploy } = useFleet(['fra', 'ams']);
const inFra = (roles, more = {}, name = 'w-1') => upsert({ name, cluster: 'fra', roles }, more);
const roles = (...all) => Object.fromEntries(all.map((name) => [role(name), '']));
const settled = (d, name = 'fra') => eventually(async () => expect((await d.status(name)).pending).toBe(0));
const ingested = (d, count) =>
  eventually(() => expect(d.logs.filter(({ message }) => message === 'event')).toHaveLength(count));

it('shows roles that are added and removed, and a second pass writes nothing', async () => {
  const [{ fra }, d] = [clusters, await deploy()];
  await fra.addNode('w-1', { labels: { other: 'x' } });
  await d.send(inFra(['worker', 'gpu']));
  await fra.hasLabels('w-1', { other: 'x', ...roles('worker', 'gpu') });
  await d.send({ Type: 'Notification', MessageId: 'from-sns', Message: JSON.stringify(inFra(['worker'])) });
  await fra.hasLabels('w-1', { other: 'x', ...roles('worker') });

  await d.sweep();
  expect(d.logs).toContainEqual(
    expect.objectContaining({ message: 'node changed', node: 'w-1', event: 'from-sns' }),
  );
  fra.proxy.requests.length = 0;
  await d.sweep();
  expect([nodeRequests(fra.proxy).length, writes(fra.proxy)]).toEqual([1, []]);
  expect(d.metric('EventLag')).toHaveLength(2);
});

it('serves an event for a known node with two Node requests, however it was matched', async () => {
  const [{ fra }, d] = [clusters, await deploy()];
  await fra.addNode('ip-7', { status: { addresses: [{ type: 'InternalIP', address: '192.0.2.7' }] } });
  await d.push(fleetDocument({ sweepInterval: '10000h' }));
  const event = (name) => upsert({ name: 'w-1', cluster: 'fra', addresses: ['192.0.2.7'], roles: [name] });
  await d.send(event('old'));
  await fra.hasLabels('ip-7', roles('old'));
  await settled(d);

  fra.proxy.requests.length = 0;
  await d.send(event('new'));
  await fra.hasLabels('ip-7', roles('new'));
  await settled(d);
  expect(nodeRequests(fra.proxy).map(({ method, path }) => `${method} ${path.split('?')[0]}`)).toEqual([
    'GET /api/v1/nodes/ip-7',
    'PATCH /api/v1/nodes/ip-7',
  ]);
});

it('lets the newest event win through moves and deletes, whatever comes late', async () => {
  const [{ fra, ams }, d] = [clusters, await deploy()];
  await Promise.all([fra.addNode('w-1'), ams.addNode('w-1')]);
  await d.send(inFra(['a'], { version: 1 }));
  await fra.hasLabels('w-1', roles('a'));
  await d.send(upsert({ name: 'w-1', cluster: 'ams', roles: ['b'] }, { version: 3 }));
  await d.send(inFra(['late'], { version: 2 }));
  await ams.hasLabels('w-1', roles('b'));
  await fra.hasLabels('w-1', {});

  await d.send(deletion('w-1', { version: 4 }));
  await ams.hasLabels('w-1', {});
  await d.send([inFra(['a'], { version: 1 }), inFra(['tie'], { version: 4 })]);
  await ingested(d, 6);
  await d.sweep();
  expect([await fra.labels('w-1'), await ams.labels('w-1')]).toEqual([{}, {}]);
});

it('repairs drift on a tick, and reports a node whose machine is gone', async () => {
  const [{ fra }, d] = [clusters, await deploy()];
  await d.push(
    fleetDocument({ sweepInterval: '1s' }),
    rule('r', { taints: [{ key: 't', effect: 'NoSchedule' }] }),
  );
  await fra.addNode('w-1');
  await d.send(inFra(['a']));
  await fra.hasLabels('w-1', roles('a'));
  await fra.label('w-1', { [role('a')]: null });
  await eventually(async () => (await d.tick(), expect(await fra.labels('w-1')).toEqual(roles('a'))));
  await eventually(() => expect(d.metric('DriftRepaired')).toContain(1));

  await d.send({ specversion: '1.0', id: 'the-delete', data: deletion('w-1') });
  await fra.hasLabels('w-1', {});
  await eventually(() =>
    expect(d.logs).toContainEqual(expect.objectContaining({ node: 'w-1', event: 'the-delete' })),
  );
  expect((await fra.node('w-1')).spec.taints).toHaveLength(1);
  await eventually(async () =>
    expect((await d.status('fra')).attention).toMatchObject([{ node: 'w-1', code: 'machine-gone' }]),
  );
});

it('shows no version of a joining node without both its startup taint and its labels', async () => {
  const [{ fra }, d] = [clusters, await deploy()];
  const created = await fra.addNode('w-1', {
    taints: [{ key: 'nodesync.io/unsynced', effect: 'NoSchedule' }],
  });
  const query = { watch: 'true', resourceVersion: created.metadata.resourceVersion };
  const watch = await fra.api.stream({ path: '/api/v1/nodes', query }, AbortSignal.timeout(60_000));
  await d.sweep();
  await d.send(inFra(['a']));

  const { value } = await createInterface({ input: watch })[Symbol.asyncIterator]().next();
  watch.destroy();
  const { metadata, spec } = JSON.parse(value).object;
  expect([metadata.labels, spec.taints]).toEqual([roles('a'), undefined]);
});

describe('bad input', () => {
  it('is set aside at once with its reason, blocks nothing, and can be sent again', async () => {
    const [{ fra }, d] = [clusters, await deploy()];
    await fra.addNode('w-1');
    await d.send('not json \u009b31m');
    await d.send(upsert({ name: 'huge', attributes: { blob: 'x'.repeat(500_000) } }));
    await d.send([
      upsert({ name: 'w-2', rols: [] }),
      inFra(['a'], { version: 1 }),
      inFra(['b']),
      inFra(['c'], { time: '2999-01-01T00:00:00Z' }),
    ]);
    await fra.hasLabels('w-1', roles('a'));
    await eventually(() => expect(d.metric('RejectedInput').reduce((a, b) => a + b, 0)).toBe(5));

    expect((await d.cli('status')).stdout).toContain('5 messages set aside');
    const { messages } = (await d.cli('redrive', '-o', 'json')).json;
    const expected = [
      /not usable JSON/,
      /larger than 100000 bytes/,
      /machine.rols: unknown field; did you mean "roles"/,
      /ordered by time/,
      /five minutes ahead/,
    ];
    for (const reason of expected)
      expect(messages).toContainEqual(expect.objectContaining({ reason: expect.stringMatching(reason) }));
    expect(messages.find(({ reason }) => reason.includes('larger')).body).toHaveLength(500_078);
    expect((await d.cli('redrive')).stdout).not.toContain('\u009b');

    // The event that was set aside is older than the forced one, and must stay so.
    expect((await d.cli('send', '-i', file([inFra(['forced']).machine]))).stderr).toContain(
      '--force starts the order anew',
    );
    await d.cli('send', '-i', file([inFra(['forced']).machine]), '--force');
    await fra.hasLabels('w-1', roles('forced'));
    const { id } = messages.find(({ reason }) => reason.includes('ordered by time'));
    expect((await d.cli('redrive', id, '--send', '-o', 'json')).json.sent).toBe(1);
    await eventually(() =>
      expect(d.logs).toContainEqual(expect.objectContaining({ event: id, verdict: 'superseded' })),
    );
    expect((await d.cli('redrive', '--discard', '-o', 'json')).json.discarded).toBe(4);
    expect((await d.cli('redrive')).stdout).toBe('0 messages set aside.\n');
  });

  it('pushes nothing when the configuration has an error', async () => {
    const d = await deploy();
    const result = await d.cli('push', '-c', configFolder([rule('good'), rule('bad', { lables: {} })]));
    expect(result).toMatchObject({
      status: 2,
      stderr: expect.stringContaining('config.yaml:12: spec.lables: unknown field'),
    });
    expect((await d.cli('push', '--list', '-o', 'json')).json).toEqual({ revisions: [] });
  });
});

it('stores events while paused, by alias too, and catches up on resume', async () => {
  const [{ fra, ams }, d] = [clusters, await deploy()];
  await Promise.all([fra.addNode('w-1'), ams.addNode('w-2')]);
  await d.push(cluster('fra', { aliases: ['frankfurt'] }));
  await d.cli('pause', 'frankfurt');
  await d.send([
    upsert({ name: 'w-1', cluster: 'frankfurt', roles: ['a'] }),
    upsert({ name: 'w-2', cluster: 'ams', roles: ['a'] }),
  ]);
  await ams.hasLabels('w-2', roles('a'));
  await eventually(async () => expect(await d.status('fra')).toMatchObject({ mode: 'paused', outOfSync: 1 }));
  expect(await fra.labels('w-1')).toEqual({});
  await d.cli('resume', 'fra');
  await fra.hasLabels('w-1', roles('a'));
});

it("takes over the CLI's nodes only when asked", async () => {
  const [{ fra }, d] = [clusters, await deploy()];
  await fra.addNode('w-1');
  await d.cli(
    'apply',
    '--kubeconfig',
    file(kubeconfigText([fra.entry()])),
    '-i',
    file([inFra(['cli']).machine]),
  );
  await d.send(inFra(['deployed']));
  await eventually(async () =>
    expect((await d.status('fra')).attention).toMatchObject([{ code: 'other-owner' }]),
  );
  expect((await d.cli('status')).status).toBe(1);
  expect((await d.cli('sweep', 'fra', '--take-over')).status).toBe(0);
  expect(await fra.labels('w-1')).toEqual(roles('deployed'));
});

describe("on a deployment's nodes", () => {
  async function deployed() {
    const [{ fra }, d] = [clusters, await deploy()];
    await Promise.all(['w-1', 'w-2'].map((name) => fra.addNode(name)));
    await d.send([inFra(['a']), inFra(['a'], {}, 'w-2')]);
    for (const name of ['w-1', 'w-2']) await fra.hasLabels(name, roles('a'));
    return { fra, d, access: ['--kubeconfig', file(kubeconfigText([fra.entry()]))] };
  }

  it('a plan of a file shows what the deployment would do, and ends no maintenance', async () => {
    const { d, access } = await deployed();
    await d.cli('maintenance', 'start', 'w-2', '--reason', 'BIOS');
    const inputs = (role) => [
      '-i',
      file([inFra([role]).machine, inFra(['a'], {}, 'w-2').machine]),
      ...access,
    ];
    const { status, stderr, json } = await nodesync(['plan', ...inputs('b'), '-o', 'json']);
    expect([status, stderr]).toEqual([1, expect.stringContaining('The deployment dev manages fra')]);
    expect(json.clusters[0].nodes).toMatchObject([{ name: 'w-1', problems: [] }]);
    expect(json.clusters[0].nodes[0].changes.map(({ action, key }) => `${action} ${key}`).sort()).toEqual([
      `add ${role('b')}`,
      `remove ${role('a')}`,
    ]);
    expect((await nodesync(['plan', ...inputs('a')])).status).toBe(0);
    expect((await nodesync(['plan', ...inputs('a'), '--source', 'other'])).stderr).toContain(
      'its machines come from default; if this file does too, pass --source',
    );
    expect((await nodesync(['explain', 'w-1', ...inputs('b')])).stdout).toMatch(/\/b .*the machine's roles/);
  });

  it('a release is refused while the next sweep would undo it, and lasts when done as it says', async () => {
    const { fra, d, access } = await deployed();
    const release = ['release', 'w-1', '--take-over', ...access];
    for (const more of [[], ['--keep']])
      expect(await d.cli(...release, ...more)).toMatchObject({
        status: 2,
        stdout: '',
        stderr: expect.stringContaining('nodesync pause fra'),
      });
    expect(await fra.labels('w-1')).toEqual(roles('a'));

    await d.cli('pause', 'fra');
    expect((await d.cli(...release)).status).toBe(0);
    await fra.patchNode('w-1', { metadata: { annotations: { 'nodesync.io/paused': 'true' } } });
    await d.cli('resume', 'fra');
    await d.sweep();
    expect([await fra.labels('w-1'), await fra.labels('w-2')]).toEqual([{}, roles('a')]);

    expect(await nodesync(['release', 'w-2', '--take-over', ...access])).toMatchObject({
      status: 0,
      stderr: expect.stringContaining('the deployment dev was not found, and undoes this release if'),
    });
  });
});

it('keeps the versions of saved events that are sent from a file', async () => {
  const [{ fra }, d] = [clusters, await deploy()];
  await fra.addNode('w-1');
  await d.cli('send', '-i', file(inFra(['new'], { version: 9 })));
  await d.cli('send', '-i', file(inFra(['old'], { version: 3 })));
  await ingested(d, 2);
  await d.sweep();
  expect(await fra.labels('w-1')).toEqual(roles('new'));
});
