import { describe, expect, it } from 'vitest';
import { names, upsert } from '../../support/documents.ts';
import { MINUTE, SECOND, Simulation } from '../../support/simulation/simulation.ts';
import { synced } from '../../support/simulation/synced.ts';

it('stores a message that is too large for one invocation in several', async () => {
  const sim = await Simulation.start();
  sim.workingTime.ingest = 2 * SECOND;
  sim.items.onPut = () => void sim.clock.advance(1);
  await sim.enqueue(names(2500).map((name) => upsert({ name, cluster: 'elsewhere' })));
  await sim.ingest();
  expect(await sim.deployment.inventory.pending(['elsewhere'])).toHaveLength(2500);
  const stores = sim.logs.filter(({ verdict }) => verdict === 'newer');
  expect([stores.length, new Set(stores.map(({ invocation }) => invocation)).size > 1]).toEqual([2500, true]);
  expect((await sim.fleet()).imports).toEqual([]);
});

describe('an import', () => {
  const others = (count) => names(count, 'far').map((name) => ({ name, cluster: 'ams' }));

  async function halfSent() {
    const site = await synced(20);
    await site.sim.enqueueFile([{ ...site.machines[0], rack: 'r2' }, ...others(250)]);
    site.sim.queues.events.length = 1;
    await site.sim.settle();
    return site;
  }

  it('that stays open shows in status, and is taken as it is after a short silence', async () => {
    const { sim, fra } = await halfSent();
    expect(await sim.fleet()).toMatchObject({ imports: [{ source: 'default', parts: 3, received: 1 }] });
    expect(await sim.status('fra')).toMatchObject({
      conditions: [{ type: 'Deferred' }],
      attention: [{ node: 'n0', code: 'out-of-sync', message: expect.stringContaining('waits for') }],
    });
    await sim.advance(3 * MINUTE);
    expect(fra.labels('n0').rack).toBe('r1');
    await sim.advance(2 * MINUTE);
    expect([fra.labels('n0').rack, (await sim.fleet()).imports, await sim.conditions('fra')]).toEqual([
      'r2',
      [],
      [],
    ]);
  });

  it('that stays open does not delay a later, complete one', async () => {
    const { sim, fra, machines } = await halfSent();
    await sim.sendFile([{ ...machines[0], rack: 'r2' }, machines[1]]);
    expect(fra.labels('n0').rack).toBe('r2');
  });

  it('is closed by a sender that is interrupted', async () => {
    const { sim } = await synced(0);
    const signal = {
      get aborted() {
        return sim.queues.events.length > 0;
      },
    };
    expect(await sim.enqueueFile(others(5200), { signal })).toBe(5000);
    const [[id]] = await sim.deployment.imports.openAt(sim.clock.now());
    await sim.deployment.imports.finish(
      id,
      sim.queues.events.map(({ message }) => message.part[1]),
    );
    expect((await sim.fleet()).imports).toEqual([]);
  });

  it('in one message defers the records of all of its sources', async () => {
    const { sim, fra } = await synced(0);
    const events = (rack) =>
      names(200).map((name, index) =>
        upsert({ name, cluster: 'fra', rack }, { source: index ? 'second' : 'first' }),
      );
    for (const name of names(200)) fra.addNode(name);
    await sim.send(events('r1'));
    // Time for fewer events than the guard's limit, and a pass before the rest.
    sim.workingTime.ingest = 10;
    sim.items.onPut = () => void sim.clock.advance(1);
    await sim.enqueue(events('r2'));
    await sim.ingest(1);
    await sim.reconcile();
    expect([(await sim.status('fra')).outOfSync, fra.withLabel('rack', 'r2')]).toEqual([8, []]);
  });

  it('reads one item for each of its parts, in whatever order and however often they come', async () => {
    const { deployment, items } = await Simulation.start();
    const id = await deployment.imports.open('default', 2000, ['fra']);
    const parts = [...names(2000, '').reverse().slice(0, -1), '7', '2000', 'junk'];
    items.reads = 0;
    for (const part of parts) expect(await deployment.imports.finish(id, [part])).toEqual([]);
    expect([await deployment.imports.finish(id, ['0']), items.reads]).toEqual([['fra'], parts.length + 1]);
  });
});

describe('an event that is sent later and loses', () => {
  it.each([
    [
      'a version in milliseconds',
      { version: 1798214455519 },
      { version: 1798214460 },
      'has version 1798214455519',
    ],
    ['a time four minutes ahead', { time: '2026-03-04T12:04:00Z' }, {}, 'has time 2026-03-04T12:04:00.000Z'],
  ])('to %s shows in status, until the order is started anew', async (_what, first, second, message) => {
    const { sim, fra } = await synced(0);
    fra.addNode('w-1');
    const event = (state, order) => upsert({ name: 'w-1', cluster: 'fra', state }, order);
    await sim.send(event('active', first));
    await sim.send(event('failed', second));
    expect([fra.cordoned(), (await sim.status('fra')).attention]).toMatchObject([
      [],
      [{ node: 'w-1', code: 'event-ignored', message: expect.stringContaining(message) }],
    ]);
    await sim.send(event('failed', { ...second, force: true }));
    expect([fra.cordoned(), (await sim.status('fra')).attention]).toEqual([['w-1'], []]);
  });

  it('costs one write, however many such events of a machine come together', async () => {
    const { sim } = await synced(0);
    const event = (version) => upsert({ name: 'w-1', cluster: 'fra', rack: `r${version}` }, { version });
    await sim.send(event(9));
    let notes = 0;
    sim.items.onPut = ([pk]) => (notes += Number(pk === 'ignored#fra'));
    await sim.send([1, 2, 3].map(event));
    expect([notes, (await sim.status('fra')).attention[0].message]).toEqual([
      1,
      expect.stringContaining('(version 3) was ignored'),
    ]);
  });
});
