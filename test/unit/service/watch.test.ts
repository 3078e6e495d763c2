// Joins, drift and departures, as the watch and the passes serve them together.
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { ClusterError } from '../../../lib/kubernetes/errors.ts';
import { cluster, deletion, names, role, rule, upsert } from '../../support/documents.ts';
import { MINUTE, SECOND, Simulation } from '../../support/simulation/simulation.ts';
import { synced } from '../../support/simulation/synced.ts';

const STARTUP = { key: 'nodesync.io/unsynced', effect: 'NoSchedule' };
const POOLS = rule('pools', {
  match: { nodeSelector: { matchExpressions: [{ key: 'pool', operator: 'Exists' }] } },
  labels: { [role('${node.labels.pool}')]: '' },
});
const GPU = rule('gpu', {
  match: { nodeSelector: { pool: 'gpu' } },
  taints: [{ key: 'gpu', effect: 'NoSchedule' }],
});
const at = (address) => ({ addresses: [{ type: 'InternalIP', address }] });

/** In sync and watched, with no sweep due for a long while. */
async function watched(size, ...documents) {
  const world = await synced(size, {
    documents: [cluster('fra', { sweepInterval: '9m' }), POOLS, GPU, ...documents],
  });
  const { sim, fra } = world;
  sim.watches = true;
  await sim.advance(MINUTE);
  const isSweepNear = async () =>
    (await sim.deployment.clusters.get('fra')).status.dueAt < sim.clock.now() + 7 * MINUTE;
  while (await isSweepNear()) await sim.advance(MINUTE);
  fra.requests.length = 0;
  return world;
}

const nodeRequests = ({ requests }) =>
  requests.filter((one) => / \/api\/v1\/nodes/.test(one) && !/^WATCH|limit=1/.test(one));

describe('within a minute, and with no listing', () => {
  it('a Node without a machine gets its role and its taint, and loses its startup taint, in one read and one write', async () => {
    const { sim, fra } = await watched(10);
    fra.addNode('new', { age: 0, labels: { pool: 'gpu' }, taints: [STARTUP], status: at('192.0.2.1') });
    await sim.advance(3 * MINUTE);
    expect([fra.labels('new'), fra.nodes.get('new').spec.taints.map(({ key }) => key)]).toEqual([
      { pool: 'gpu', [role('gpu')]: '' },
      ['gpu'],
    ]);
    expect(nodeRequests(fra)).toEqual(['GET /api/v1/nodes/new', 'PATCH /api/v1/nodes/new']);
    expect(await sim.status('fra')).toMatchObject({
      nodes: 11,
      ready: 11,
      inSync: 11,
      pending: 0,
      attention: [],
    });
  });

  it('a Node that registers again, a label that is edited and one that a rule reads are put right', async () => {
    const { sim, fra } = await watched(10);
    fra.deleteNode('n0');
    fra.addNode('n0', { age: 0 });
    fra.edit('n1', { metadata: { labels: { rack: 'oops' } } });
    fra.edit('n2', { metadata: { labels: { pool: 'web' } } });
    fra.deleteNode('n3');
    await sim.advance(MINUTE);
    expect(names(3).map(fra.labels)).toEqual([
      { rack: 'r1' },
      { rack: 'r1' },
      { rack: 'r1', pool: 'web', [role('web')]: '' },
    ]);
    expect([fra.listings(), sim.metric('DriftRepaired').reduce((a, b) => a + b)]).toEqual([0, 1]);
    expect(await sim.status('fra')).toMatchObject({
      nodes: 9,
      inSync: 9,
      awaited: 1,
      attention: [{ node: 'n3', code: 'awaited' }],
    });
  });
});

it("an awaited machine's Node is served by the next follow-up, and one that never joins costs no listing", async () => {
  const { sim, fra } = await watched(10);
  await sim.send(
    ['late', 'never'].map((name) =>
      upsert({ name, cluster: 'fra', rack: 'r2', addresses: [name === 'late' ? '192.0.2.9' : '192.0.2.8'] }),
    ),
  );
  await sim.advance(25 * SECOND);
  fra.addNode('ip-9', { age: 0, status: at('192.0.2.9') });
  await sim.advance(10 * SECOND);
  expect(fra.labels('ip-9')).toEqual({ rack: 'r2' });
  await sim.advance(5 * MINUTE);
  expect([fra.listings(), (await sim.status('fra')).awaited]).toEqual([0, 1]);
});

it('a record that comes just after its Node is served at once', async () => {
  const { sim, fra } = await watched(10);
  fra.addNode('new', { age: 0, taints: [STARTUP], status: at('192.0.2.9') });
  await sim.send(upsert({ name: 'new', cluster: 'fra', rack: 'r2' }));
  expect([fra.labels('new'), fra.tainted(), fra.listings()]).toEqual([{ rack: 'r2' }, [], 0]);
});

it('our own writes and heartbeats wake nobody', async () => {
  const { sim, fra, pushAlso } = await watched(10);
  fra.edit('n0', { metadata: { labels: { more: '1' } } });
  await pushAlso(rule('more', { labels: { more: '1' } }));
  await sim.advance(MINUTE);
  await pushAlso(rule('more', { labels: { more: '1', other: '2' } }));
  for (const name of names(10)) fra.setReady(name, true);
  fra.requests.length = 0;
  await sim.advance(2 * MINUTE);
  expect(nodeRequests(fra)).toEqual([]);
});

it.each([
  ['300 Nodes register again', () => undefined],
  ['the version has expired', (fra) => fra.forgetChanges()],
])('when %s, one listing serves them all', async (name, then) => {
  const size = name.startsWith('300') ? 300 : 5;
  const { sim, fra } = await watched(size);
  for (const node of names(size)) {
    fra.deleteNode(node);
    fra.addNode(node, { age: 0, taints: [STARTUP] });
  }
  then(fra);
  await sim.advance(MINUTE);
  expect([fra.withLabel('rack').length, fra.tainted(), fra.listings()]).toEqual([size, [], 1]);
});

it('a cluster that was rebuilt under its name is listed, and watched from its own versions on', async () => {
  const { sim, fra } = await watched(5);
  await sim.deployment.clusters.saveWatchState('fra', { version: '999999' });
  for (const name of ['n0', 'n1']) {
    fra.edit(name, { metadata: { labels: { rack: 'oops' } } });
    await sim.advance(MINUTE);
  }
  expect([fra.withLabel('rack', 'oops'), fra.listings()]).toEqual([[], 1]);
});

it('a condition brings its taint a minute after it changed, and a flapping one brings none', async () => {
  const { sim, fra } = await watched(
    5,
    rule('stuck', {
      match: { nodeSelector: {}, when: 'node.conditions.?Deadlock.orValue("") == "True"' },
      taints: [{ key: 'stuck', effect: 'NoSchedule' }],
    }),
  );
  const report = (name, status) =>
    fra.edit(name, {
      status: {
        conditions: [
          { type: 'Ready', status: 'True' },
          { type: 'Deadlock', status, lastTransitionTime: new Date(sim.clock.now()).toISOString() },
        ],
      },
    });
  await sim.advance(30 * SECOND);
  report('n0', 'True');
  for (const status of ['True', 'False', 'True', 'False', 'True']) {
    report('n1', status);
    await sim.advance(15 * SECOND);
  }
  expect([fra.tainted(), (await sim.status('fra')).attention]).toMatchObject([
    ['n0'],
    [{ node: 'n1', code: 'settling' }],
  ]);
});

it('a label that another controller keeps undoing is left alone after five rounds, until its record changes', async () => {
  const { sim, fra, event } = await watched(10);
  for (let round = 0; round < 8; round++) {
    fra.edit('n0', { metadata: { labels: { rack: 'theirs' } } });
    await sim.watch();
    await sim.settle();
  }
  expect([fra.patches().length, (await sim.status('fra')).attention]).toMatchObject([
    5,
    [{ node: 'n0', code: 'flipping' }],
  ]);
  await sim.send(event(0, { rack: 'r2' }));
  expect(fra.labels('n0')).toEqual({ rack: 'r2' });
});

it('a cordon that flips stops closed', async () => {
  const { sim, fra } = await watched(
    10,
    rule('out', { match: { nodeSelector: { out: 'yes' } }, cordon: true }),
  );
  const cordons = [];
  for (let round = 0; round < 10; round++) {
    fra.edit('n0', { metadata: { labels: { out: round % 2 ? null : 'yes' } } });
    await sim.watch();
    await sim.settle();
    cordons.push(fra.cordoned().length);
  }
  expect(cordons).toEqual([1, 0, 1, 0, 1, 0, 1, 1, 1, 1]);
});

it('without the permission to watch, status says so, and awaited nodes are looked for by listing', async () => {
  const { sim, fra } = await synced(5);
  fra.intercept = ({ method }) => {
    if (method === 'WATCH') throw new ClusterError('fra', 'forbidden', 'cannot watch nodes');
  };
  sim.watches = true;
  await sim.advance(2 * MINUTE);
  await sim.send(upsert({ name: 'late', cluster: 'fra', rack: 'r2' }));
  fra.addNode('late', { age: 0 });
  await sim.advance(10 * SECOND);
  expect([fra.labels('late'), await sim.conditions('fra')]).toEqual([{ rack: 'r2' }, ['NotWatched watch']]);
});

it('a scale-up flows, but a new rule that taints those young nodes is held', async () => {
  const { sim, fra, pushAlso, holds } = await watched(5);
  for (const name of names(20, 'gpu')) fra.addNode(name, { age: 0, labels: { pool: 'gpu' } });
  for (const name of names(20, 'other')) fra.addNode(name, { age: 0 });
  await sim.advance(MINUTE);
  expect([fra.tainted().length, await holds()]).toEqual([20, []]);
  await pushAlso(
    rule('oops', { match: { nodeSelector: {}, when: 'node.name.startsWith("other")' }, cordon: true }),
  );
  expect([fra.cordoned(), await holds()]).toMatchObject([[], [{ nodes: 20 }]]);
});

it('a Node that joins does not get a taint that is held, and is opened all the same', async () => {
  const { sim, fra, pushAlso, holds } = await watched(10);
  await pushAlso(
    rule('oops', { match: { nodeSelector: {} }, taints: [{ key: 'oops', effect: 'NoExecute' }] }),
  );
  fra.addNode('new', { age: 0, labels: { pool: 'web' }, taints: [STARTUP] });
  await sim.advance(MINUTE);
  expect([fra.tainted(), fra.withLabel(role('web')), await holds()]).toMatchObject([
    [],
    ['new'],
    [{ nodes: 11 }],
  ]);
  await pushAlso();
  expect(await holds()).toEqual([]);
});

it('nodes that recover from an outage lose the taint that it brought, with no approval', async () => {
  const { sim, fra, holds } = await watched(
    10,
    rule('down', {
      match: { when: 'node.conditions.Ready != "True"' },
      taints: [{ key: 'down', effect: 'NoSchedule' }],
    }),
  );
  const taintedAfter = async (isReady) => {
    for (const name of names(5)) fra.setReady(name, isReady);
    await sim.advance(MINUTE);
    return fra.tainted().length;
  };
  expect([await taintedAfter(false), await taintedAfter(true), await holds()]).toEqual([5, 0, []]);
});

it('a node that nothing reaches needs attention for a day, and never where there is no inventory', async () => {
  const { sim, fra } = await synced(1);
  await sim.clock.advance(25 * 3_600_000);
  for (const one of [fra, sim.clusters.ams])
    for (const age of [0, 25 * 3_600_000]) one.addNode(`aged-${age}`, { age });
  await sim.push(POOLS);
  expect([(await sim.status('fra')).attention, (await sim.status('ams')).attention]).toMatchObject([
    [{ node: 'aged-0' }],
    [],
  ]);
});

it('every cluster of a large fleet is watched once, fifty to an invocation', async () => {
  const sim = await Simulation.start(...names(120, 'c'));
  const groups = [];
  const { watch } = sim;
  sim.watch = (some) => (groups.push(some?.length), watch.call(sim, some));
  await sim.watch();
  const watches = Object.values(sim.clusters).map(
    ({ requests }) => requests.filter((one) => one.startsWith('WATCH')).length,
  );
  expect([groups, new Set(watches)]).toEqual([[undefined, 50, 20], new Set([1])]);
});

it('after any joins, edits and events, a full pass finds nothing to write and the same status', async () => {
  const index = fc.nat(5);
  const step = fc.oneof(
    fc.record({
      join: index,
      pool: fc.constantFrom(undefined, 'gpu', 'web'),
      address: fc.nat(2),
      starts: fc.boolean(),
    }),
    fc.record({ leave: index }),
    fc.record({
      edit: index,
      key: fc.constantFrom('rack', 'pool', role('web')),
      value: fc.constantFrom(null, 'web'),
    }),
    fc.record({ upsert: index, address: fc.option(fc.nat(2)), rack: fc.constantFrom('r1', 'r2') }),
    fc.record({ remove: index }),
  );
  let withoutListing = 0;
  await fc.assert(
    fc.asyncProperty(fc.array(step, { minLength: 1, maxLength: 5 }), async (steps) => {
      const { sim, fra } = await synced(3, { documents: [POOLS, GPU] });
      await sim.watch();
      await sim.settle();
      fra.requests.length = 0;
      for (const one of steps) {
        const name = `n${one.join ?? one.leave ?? one.edit ?? one.upsert ?? one.remove}`;
        if (('join' in one || 'leave' in one) && fra.nodes.has(name)) fra.deleteNode(name);
        if ('join' in one)
          fra.addNode(name, {
            age: 0,
            labels: one.pool ? { pool: one.pool } : {},
            taints: one.starts ? [STARTUP] : [],
            status: at(`192.0.2.${one.address}`),
          });
        if ('edit' in one && fra.nodes.has(name))
          fra.edit(name, { metadata: { labels: { [one.key]: one.value } } });
        if ('upsert' in one)
          await sim.send(
            upsert({
              name,
              cluster: 'fra',
              rack: one.rack,
              addresses: one.address === null ? [] : [`192.0.2.${one.address}`],
            }),
          );
        if ('remove' in one) await sim.send(deletion(name));
        await sim.watch();
        await sim.settle();
      }
      withoutListing += Number(fra.listings() === 0);
      const view = async () => {
        const { nodes, ready, inSync, awaited, notInInventory, held, conflicts, pending, attention } =
          await sim.status('fra');
        const lasting = attention.filter(
          ({ code }) => !['address-match', 'machine-gone', 'not-in-inventory'].includes(code),
        );
        return {
          nodes,
          ready,
          inSync,
          awaited,
          notInInventory,
          held,
          conflicts,
          pending,
          attention: lasting.map(({ node, code }) => `${node} ${code}`).sort(),
          patches: fra.patches().length,
        };
      };
      const before = await view();
      await sim.fullPass('fra');
      expect([before, sim.errors()]).toEqual([await view(), []]);
    }),
    { numRuns: Number(process.env.RUNS ?? 60) },
  );
  expect(withoutListing).toBeGreaterThan(30);
});
