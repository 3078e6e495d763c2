import { describe, expect, it } from 'vitest';
import { countBy } from '../../../lib/util/lists.ts';
import { statusSchema } from '../../../lib/model/stored/status.ts';
import { controlSchema, fleetSchema } from '../../../lib/model/stored/items.ts';
import { bindClusters } from '../../../lib/fleet/bindings.ts';
import { backOff, nextSweep, schedule } from '../../../lib/plan/report/schedule.ts';
import { NOT_EXECUTED } from '../../../lib/plan/report/outcome.ts';
import { summarize } from '../../../lib/plan/report/summary.ts';
import { nextWave, revisionOf, withRevision } from '../../../lib/fleet/waves.ts';
import { cluster, configOf, names } from '../../support/documents.ts';
import { NOW, pass } from '../../support/planning.ts';

describe('waves', () => {
  const config = configOf(cluster('b1', { wave: 1 }), cluster('c2', { wave: 2 }));
  const DOWN = { failure: { fault: 'timeout', message: '', since: 0, answered: 0, retryAt: 0 } };
  const entries = (statuses = {}) =>
    ['a0', 'z0', 'b1', 'c2'].map((name) => ({
      name,
      binding: {},
      control: controlSchema.parse({}),
      status: statusSchema.parse({ revision: 1, ...statuses[name] }),
    }));
  const pushed = (fleet, revision, skipsWaves = false) =>
    withRevision(fleet, entries(), { revision, config, skipsWaves, now: NOW });
  const second = pushed(fleetSchema.parse({ revision: 1 }), 2);
  const revisions = (fleet) => entries().map(({ name }) => revisionOf(fleet, name));

  it('keeps later waves on what they have, through a second push too', () => {
    expect(revisions(second)).toEqual([2, 2, 1, 1]);
    expect(revisions(pushed(second, 3))).toEqual([3, 3, 1, 1]);
  });

  it('skips the waves when asked to or going back, but not when a withdrawn revision returns', () => {
    expect(revisions(pushed(second, 2, true))).toEqual([2, 2, 2, 2]);
    expect(pushed(second, 1).pins).toEqual([]);
    expect(revisions(pushed(pushed(second, 1), 2))).toEqual([2, 2, 1, 1]);
    expect(revisions(pushed(pushed(second, 1, true), 2))).toEqual([2, 2, 1, 1]);
    expect(revisions(pushed(pushed(second, 3, true), 1))).toEqual([1, 1, 1, 1]);
  });

  it.each([
    [{ revision: 2 }, undefined],
    [DOWN, undefined],
    [{}, 'z0 (not synced yet)', false],
    [{ revision: 2, kubelet: { updating: 1 } }, 'z0 (its kubelet rollout is under way)', false],
    [{ revision: 2, kubelet: { failed: 1 }, ...DOWN }, 'z0 (its kubelet rollout failed)', true],
    [{ revision: 2, counts: { failed: 1 } }, 'z0 (it refused a change)', true],
  ])('with one cluster settled and the other %j, waits for %s', (z0, waitingFor, isStuck?) => {
    expect(nextWave(second, entries({ a0: { revision: 2 }, z0 }), config)).toEqual({
      start: waitingFor ? [] : ['b1'],
      waitingFor,
      isStuck,
    });
  });

  it('does not pass over a whole wave', () => {
    expect(nextWave(second, entries({ a0: DOWN, z0: DOWN }), config).waitingFor).toBe(
      'all of wave 0 is unreachable or paused',
    );
  });
});

describe('links', () => {
  const source = { type: 'secrets', prefix: 'p/' };
  const secret = (name, id = name) => ({
    name,
    connection: { type: 'secret', id: `arn:aws:secretsmanager:r:1:secret:${id}-AbCdEf` },
  });
  const binding = (found, present = new Map(), ...documents) =>
    bindClusters([{ source, found }], present, configOf(...documents), NOW);

  it('drops what a listing lacks, but nothing when the listing failed', () => {
    const present = binding([secret('a'), secret('b')]);
    expect([...binding([secret('a')], present).keys()]).toEqual(['a']);
    expect(binding(undefined, present)).toEqual(present);
  });

  it('lets only the incumbent keep a contested name, until a document chooses', () => {
    const both = [secret('a', 'one'), secret('a', 'two')];
    expect(binding(both).get('a')).toMatchObject({
      connection: undefined,
      rivals: [both[0].connection.id, both[1].connection.id],
    });
    expect(binding(both, binding([both[0]])).get('a')).toMatchObject({
      connection: both[0].connection,
      rivals: [both[1].connection.id],
    });
    expect(binding(both, binding([both[0]]), cluster('a', { connection: 'two' })).get('a')).toMatchObject({
      connection: both[1].connection,
      rivals: [],
    });
  });

  it("gives a connection the document's name, and no other", () => {
    expect(
      [
        ...binding(
          [secret('a'), secret('old')],
          undefined,
          cluster('mine', { connection: 'a' }),
          cluster('new', { aliases: ['old'] }),
        ).keys(),
      ].sort(),
    ).toEqual(['mine', 'new']);
  });
});

describe('the schedule', () => {
  const plan = pass([], [], configOf());
  const after = (age, sentUntil = 0) =>
    schedule(
      summarize(plan, NOT_EXECUTED),
      { nodes: [NOW - age], agents: [], isWatched: false },
      sentUntil,
      NOW,
    );

  it('looks for an awaited node every 10 s for two minutes, with one series for a burst of events', () => {
    expect(after(0)).toMatchObject({
      delays: [10, 20, 30, 40, 50, 60, 70, 80, 90, 100, 110, 120],
      dueAt: NOW + 9000,
    });
    expect(after(0, NOW + 113_000)).toMatchObject({ delays: [123], dueAt: NOW + 2000 });
  });

  it('leaves room for a tick within 90 s for an hour', () => {
    expect(after(59 * 60_000)).toMatchObject({ delays: [], dueAt: NOW + 20_000 });
    expect(after(61 * 60_000).dueAt).toBe(nextSweep(plan.snapshot.context.cluster, NOW));
  });

  it('sweeps each cluster once an interval, and a fleet evenly over the ticks', () => {
    const all = names(1000).map((name) => ({ name, sweepInterval: '5m' }));
    for (const one of all)
      expect(nextSweep(one, nextSweep(one, NOW) + 59_000) - nextSweep(one, NOW)).toBe(300_000);
    const perTick = countBy(all, (one) => Math.ceil((nextSweep(one, NOW) - NOW) / 60_000));
    expect([...perTick.keys()].sort()).toEqual([1, 2, 3, 4, 5]);
    expect(Math.max(...perTick.values())).toBeLessThan(250);
  });

  it("spends few attempts on an hour's outage", () => {
    let attempts = 0;
    for (let failingFor = 0; failingFor < 3_600_000; failingFor += backOff(failingFor)) attempts++;
    expect(attempts).toBe(35);
  });
});
