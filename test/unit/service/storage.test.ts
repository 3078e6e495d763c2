// What is in the table may be newer than this release, or damaged.
import { describe, expect, it } from 'vitest';
import { fromItem, toItem } from '../../../lib/store/item.ts';
import * as z from 'zod';
import { cluster, names, rule } from '../../support/documents.ts';
import { MINUTE, Simulation } from '../../support/simulation/simulation.ts';
import { synced } from '../../support/simulation/synced.ts';

const read = async ({ items }, ...key) => fromItem(await items.get(key), z.any());
async function rewrite(sim, key, change) {
  const { value, seq } = await read(sim, ...key);
  await sim.items.put(toItem(key, change(value), seq));
}

it('keeps the fields and values of a newer release when it rewrites an item or an annotation', async () => {
  const { sim, fra, event, pushAlso } = await synced(2);
  const source = sim.items
    .keys()
    .find((key) => /^source#.* n0$/.test(key))
    .split(' ');
  const keys = [['control', 'fra'], ['status', 'fra'], ['fleet', 'state'], ['cluster#fra', 'report'], source];
  for (const key of keys) await rewrite(sim, key, (value) => ({ ...value, newer: 1 }));
  await rewrite(sim, ['control', 'fra'], (value) => ({ ...value, rollout: { ...value.rollout, newer: 2 } }));
  await rewrite(sim, ['status', 'fra'], (value) => ({ ...value, kubelet: { 'newer-phase': 1 } }));
  const owned = JSON.stringify({ ...fra.annotation('n0', 'owned'), newer: 1 });
  fra.edit('n0', { metadata: { annotations: { 'nodesync.io/owned': owned } } });
  expect((await sim.status('fra')).kubelet.phases).toEqual({ 'newer-phase': 1 });

  fra.addNode('stranger');
  await sim.fullPass('fra', ({ rollout }) => ({ rollout: { ...rollout, retries: 1 } }));
  await sim.send(event(0, { roles: ['new'] }));
  await pushAlso(cluster('fra'));
  for (const key of keys) expect((await read(sim, ...key)).value.newer, key.join()).toBe(1);
  expect([
    (await read(sim, 'control', 'fra')).value.rollout.newer,
    fra.annotation('n0', 'owned'),
  ]).toMatchObject([2, { newer: 1, revision: 1 }]);
});

describe.each([
  ['is damaged', { data: { S: '{"cut' } }],
  ['has format 2', { v: { N: '2' } }],
])('an item that %s', (message, damage) => {
  it.each([
    ['status', 'ams'],
    ['control', 'ams'],
    ['links', 'ams'],
    ['cluster#ams', 'report'],
    ['members#ams', 'default/x'],
    ['pending#ams', 'default/x'],
  ])('in %s %s stops that cluster alone, and status names it', async (...key) => {
    const { sim, fra, pushAlso } = await synced(1);
    await sim.items.put({ ...toItem(key, {}, 1), ...damage });
    await pushAlso(rule('more', { labels: { more: 'yes' } }));
    fra.edit('n0', { metadata: { labels: { rack: null } } });
    await sim.advance(6 * MINUTE);
    expect(fra.labels('n0')).toEqual({ rack: 'r1', more: 'yes' });
    expect((await sim.fleet()).clusters.map(({ conditions }) => conditions)).toMatchObject([
      [{ type: 'PassFailing', message: expect.stringContaining(`${key.join(' ')} ${message}`) }],
      [],
    ]);
  });

  it('among the imports stops no cluster', async () => {
    const { sim, fra, machines } = await synced(2);
    await sim.items.put({ ...toItem(['imports', '2026-03-04T12:00:00.000Z#x'], {}, 1), ...damage });
    await sim.sendFile(machines.map((one) => ({ ...one, rack: 'r2' })));
    expect(fra.withLabel('rack', 'r2')).toEqual(names(2));
  });
});

it('replaces damaged label counts, and writes good ones only when they change', async () => {
  const { sim } = await synced(2);
  await sim.items.put({ ...toItem(['cluster#fra', 'census'], [], 1), data: { S: '[["cut' } });
  const written = [];
  sim.items.onPut = ([, sk]) => sk.endsWith('census') && written.push(sk);
  for (let pass = 0; pass < 2; pass++) await sim.fullPass('fra');
  expect([written, await sim.conditions('fra')]).toEqual([['census'], []]);
});

it('does not let a sweep undo a join that came after its listing', async () => {
  const { clusters } = (await Simulation.start('fra')).deployment;
  const { binding: seen } = await clusters.get('fra');
  const joined = { connection: { type: 'secret', id: 's' }, rivals: [], source: 'join', since: 1 };
  await clusters.saveBinding('fra', joined);
  await clusters.saveBinding('fra', undefined, { read: seen });
  expect((await clusters.get('fra')).binding).toEqual(joined);
  await clusters.saveBinding('fra', undefined, { read: joined });
  expect((await clusters.get('fra')).binding).toBeUndefined();
});
