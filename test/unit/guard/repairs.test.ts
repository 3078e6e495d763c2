import { once } from 'es-toolkit';
import { describe, expect, it } from 'vitest';
import { names, rule, upsert } from '../../support/documents.ts';
import { HOUR, MINUTE } from '../../support/simulation/simulation.ts';
import { RULES, synced } from '../../support/simulation/synced.ts';

const TYPOS = [
  ['label', rule('typo', { labels: { tier: 'glod' } }), (fra) => fra.withLabel('tier')],
  ['taint', rule('typo', { taints: [{ key: 'glod', effect: 'NoSchedule' }] }), (fra) => fra.tainted()],
];

describe('push --revision', () => {
  async function withTypo(typo, site?) {
    site ??= await synced(20);
    await site.pushAlso(typo);
    if ((await site.holds()).length > 0) await site.sim.approve('fra');
    return site;
  }

  it.each(TYPOS)(
    'takes back a mistyped %s at once, and that uses up no limit',
    async (_what, typo, marked) => {
      const { sim, fra, event, holds } = await withTypo(typo);
      expect(marked(fra)).toHaveLength(20);
      await sim.rollBack(1);
      expect([marked(fra), await holds()]).toEqual([[], []]);
      await sim.send(event(0, { rack: 'r2' }));
      expect(fra.labels('n0').rack).toBe('r2');
    },
  );

  it.each(TYPOS)(
    'releases the removal of a mistyped %s that an ordinary push has left held',
    async (_what, typo, marked) => {
      const { sim, fra, pushAlso, holds } = await withTypo(typo);
      await pushAlso();
      expect(await holds()).toMatchObject([{ nodes: 20 }]);
      await sim.rollBack(1);
      expect([marked(fra), await holds()]).toEqual([[], []]);
    },
  );

  it('takes back the part that an unfinished pass had written', async () => {
    const { sim, fra, pushAlso, holds } = await synced(200);
    const stop = once(async () => {
      await sim.deployment.rules.updateFleet((state) => ({ ...state, paused: true }));
      await sim.clock.advance(1000);
      sim.reconciles = false;
    });
    fra.intercept = () => (fra.patches().length >= 100 ? stop() : undefined);
    await pushAlso(TYPOS[0][1]);
    expect([(await sim.status('fra')).revision, fra.withLabel('tier').length > 40]).toEqual([1, true]);
    await sim.deployment.rules.updateFleet((state) => ({ ...state, paused: false }));
    sim.reconciles = true;
    await sim.rollBack(1);
    expect([fra.withLabel('tier'), await holds()]).toEqual([[], []]);
  });

  it('is held when it would itself strand pods, until they are gone', async () => {
    const { sim, fra, holds } = await withTypo(TYPOS[0][1]);
    fra.addPods('ReplicaSet/web', ['n1'], { nodeSelector: { tier: 'glod' } });
    await sim.rollBack(1);
    expect([fra.withLabel('tier').length, await holds()]).toMatchObject([
      20,
      [{ nodes: 20, revisions: [1], cause: expect.stringContaining('with no node') }],
    ]);
    fra.pods = [];
    await sim.advance(2 * MINUTE);
    expect([fra.withLabel('tier'), await holds()]).toEqual([[], []]);
  });

  it('is an ordinary change when that revision is over a day old, however often it is asked for', async () => {
    const { sim, fra, holds } = await withTypo(TYPOS[0][1]);
    await sim.clock.advance(25 * HOUR);
    await sim.rollBack(1);
    await sim.fullPass('fra');
    await sim.rollBack(1);
    expect([fra.withLabel('tier').length, await holds()]).toMatchObject([20, [{ nodes: 20 }]]);
  });

  it('does not bring in what was held under that revision', async () => {
    const { sim, fra, pushAlso, holds } = await synced(20);
    await pushAlso(TYPOS[1][1]);
    await pushAlso();
    await sim.rollBack(2);
    expect([fra.tainted(), await holds()]).toMatchObject([[], [{ nodes: 20 }]]);
  });

  it("does not take an inventory's accident along", async () => {
    const { sim, fra, machines, holds } = await withTypo(TYPOS[0][1]);
    await sim.sendFile(machines.map((one) => ({ ...one, rack: 'oops' })));
    await sim.rollBack(1);
    expect([fra.withLabel('tier'), fra.withLabel('rack', 'oops'), await holds()]).toMatchObject([
      [],
      [],
      [{ nodes: 20 }],
    ]);
  });

  it('covers nothing that comes after it has been carried out', async () => {
    const { sim, fra, machines, holds } = await synced(20);
    await sim.push(RULES[0]);
    await sim.rollBack(1);
    await sim.sendFile(machines.map((one) => ({ ...one, state: 'failed' })));
    expect([fra.cordoned(), await holds()]).toMatchObject([[], [{ nodes: 20 }]]);
  });
});

describe("a failed machine's cordon", () => {
  it('goes ahead of an unrelated hold, on a held node too, before any pod elsewhere is read', async () => {
    const { sim, fra, machines, event, holds } = await synced(60);
    await sim.sendFile(machines.map((one, index) => ({ ...one, rack: index < 30 ? 'r2' : 'r1' })));
    const [{ id }] = await holds();
    for (const [index, fields] of [
      [50, {}],
      [3, { rack: 'r2' }],
    ]) {
      fra.requests.length = 0;
      await sim.send(event(index, { ...fields, state: 'failed' }));
      expect(fra.requests.find((one) => /PATCH|pods$/.test(one))).toBe(`PATCH /api/v1/nodes/n${index}`);
    }
    expect([fra.cordoned(), await holds()]).toMatchObject([['n3', 'n50'], [{ id }]]);
  });

  it('goes ahead when other changes have used up the window', async () => {
    const { sim, fra, event } = await synced(20);
    for (const index of [0, 1, 2, 3]) await sim.send(event(index, { rack: 'r2' }));
    await sim.send(event(9, { state: 'failed' }));
    expect(fra.cordoned()).toEqual(['n9']);
  });

  it('does not wait for an import that did not bring it', async () => {
    const { sim, fra, machines, event } = await synced(20);
    await sim.enqueueFile([
      ...machines.map((one) => ({ ...one, rack: 'r2' })),
      ...names(300, 'far').map((name) => ({ name, cluster: 'ams' })),
    ]);
    sim.queues.events.length = 1;
    await sim.settle();
    await sim.send(event(7, { state: 'failed' }));
    expect([fra.cordoned(), fra.withLabel('rack', 'r2')]).toEqual([['n7'], []]);
  });

  it('does not wait for batches that arrive for another cluster', async () => {
    const { sim, fra, event } = await synced(20);
    // A batch whose import is open whenever the cluster looks.
    await sim.deployment.imports.open('default', 1, ['']);
    await sim.enqueue(names(4, 'far').map((name) => upsert({ name, cluster: 'ams' })));
    await sim.send(event(7, { state: 'failed' }));
    expect(fra.cordoned()).toEqual(['n7']);
  });

  it('is held when the whole fleet is marked failed, but for the nodes that are really down', async () => {
    const { sim, fra, machines, holds } = await synced(20);
    for (const name of names(8)) fra.setReady(name, false);
    await sim.sendFile(machines.map((one) => ({ ...one, state: 'failed' })));
    expect([fra.cordoned(), await holds()]).toMatchObject([names(8), [{ nodes: 12 }]]);
  });

  it('stops at the limit when machines are marked failed one by one, and time does not lift that', async () => {
    const { sim, fra, event, holds } = await synced(20);
    for (const index of [0, 1, 2, 3, 4]) await sim.send(event(index, { state: 'failed' }));
    await sim.advance(30 * MINUTE);
    expect([fra.cordoned(), await holds()]).toMatchObject([names(4), [{ nodes: 1 }]]);
  });

  it("is not kept back by another machine's cordon, which is held for its own harm", async () => {
    const { sim, fra, event, holds } = await synced(20, {
      fieldsOf: (index) => ({ rack: index < 2 ? 'small' : 'r1' }),
    });
    fra.addPods('ReplicaSet/web', ['n0'], { nodeSelector: { rack: 'small' } });
    await sim.send([0, 1].map((index) => event(index, { state: 'failed' })));
    await sim.send(event(9, { state: 'failed' }));
    expect([fra.cordoned(), await holds()]).toMatchObject([['n9'], [{ nodes: 2 }]]);
  });

  it('does not wait for the NoExecute taint of its own rule', async () => {
    const both = rule('broken', {
      match: { states: ['broken'] },
      cordon: true,
      taints: [{ key: 'broken', effect: 'NoExecute' }],
    });
    const { sim, fra, event } = await synced(20, { documents: [both] });
    fra.addPods('StatefulSet/db', ['n0', 'n1']);
    await sim.send([0, 1].map((index) => event(index, { state: 'broken' })));
    expect([fra.cordoned(), fra.tainted()]).toEqual([['n0', 'n1'], []]);
  });
});
