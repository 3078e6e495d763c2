// A revision's way from staging to prod, and back.
import { describe, expect, it } from 'vitest';
import { push } from '../../../lib/operations/push.ts';
import { promote } from '../../../lib/operations/waves.ts';
import { cluster, configOf, fleet, rule } from '../../support/documents.ts';
import { HOUR, MINUTE, Simulation } from '../../support/simulation/simulation.ts';

const WAVES = [cluster('staging', { wave: 0 }), cluster('prod', { wave: 1 })];
const tier = (value) => rule('tier', { labels: { tier: value } });
const logs = (containerLogMaxFiles) => rule('logs', { kubelet: { containerLogMaxFiles } });

/** One node in each cluster, with revision 1 in force. The agents of `agents` do as they are told. */
async function site(waves, agents = []) {
  const sim = await Simulation.start('staging', 'prod');
  const pointer = (name) => sim.clusters[name].annotation(name, 'kubelet-config');
  function answer() {
    for (const name of agents) {
      const { id, revision = null } = pointer(name) ?? {};
      const report = { v: 1, version: '2.0.0', id, state: id ? 'applied' : 'idle', current: revision };
      sim.clusters[name].edit(name, {
        metadata: { annotations: { 'nodesync.io/agent': JSON.stringify(report) } },
      });
    }
  }
  for (const name of ['staging', 'prod']) sim.clusters[name].addNode(name);
  answer();
  const base = [...WAVES, fleet({ waves })];
  await sim.push(...base, tier('a'));
  await sim.sendFile(['staging', 'prod'].map((name) => ({ name, cluster: name })));
  async function pass(time) {
    for (const end = sim.clock.now() + time; sim.clock.now() < end; await sim.advance(MINUTE)) answer();
  }
  return {
    sim,
    base,
    pass,
    pushes: (...documents) => sim.pushInWaves(...base, ...documents),
    promotes: (more = {}) =>
      promote(sim.deployment, { by: 'the operator', ...more }).then(() => pass(2 * MINUTE)),
    tiers: () => ['staging', 'prod'].map((name) => sim.clusters[name].labels(name).tier),
    hasKubeletChange: (name) => Boolean(pointer(name)?.revision),
    waitingFor: async () => (await sim.deployment.clusters.lastTick()).waitingFor,
  };
}

describe('a bake', () => {
  it('keeps the next wave back for its time, and starts again with each push', async () => {
    const { pushes, pass, tiers } = await site({ bake: '30m' });
    await pushes(tier('b'));
    await pass(20 * MINUTE);
    await pushes(tier('c'));
    await pass(29 * MINUTE);
    expect(tiers()).toEqual(['c', 'a']);
    await pass(3 * MINUTE);
    expect(tiers()).toEqual(['c', 'c']);
  });

  it('ends early only by force', async () => {
    const { pushes, promotes, tiers } = await site({ bake: '24h' });
    await pushes(tier('b'));
    await expect(promotes()).rejects.toThrow('wave 1 is not manual, and waits for a bake until');
    await promotes({ force: true });
    expect(tiers()).toEqual(['b', 'b']);
  });
});

describe('a manual wave', () => {
  it('waits for the promotion of the very revision that is on its way', async () => {
    const { pushes, pass, promotes, tiers } = await site({ manual: [1] });
    await pushes(tier('b'));
    await pass(10 * MINUTE);
    await pushes(tier('c'));
    await expect(promotes({ revision: 2 })).rejects.toThrow('revision 3 is on its way, not 2');
    expect(tiers()).toEqual(['c', 'a']);
    await promotes({ revision: 3 });
    expect(tiers()).toEqual(['c', 'c']);
    await expect(promotes()).rejects.toThrow('every wave has revision 3');
  });

  it('does not hand a promotion on to the next push', async () => {
    const { pushes, pass, promotes, tiers } = await site({ manual: [1], bake: '10m' });
    await pushes(tier('b'));
    await promotes();
    await pushes(tier('c'));
    await pass(30 * MINUTE);
    expect(tiers()).toEqual(['c', 'a']);
  });
});

it.each([
  ['the gate', [...WAVES, fleet({})]],
  ['the waves too', []],
  ['the gate and renumbers the wave', [WAVES[0], cluster('prod', { wave: 2 })]],
])(
  'keeps prod behind its gate when the revision drops %s, however often it is pushed',
  async (_, documents) => {
    const { sim, pass, promotes, tiers } = await site({ manual: [1] });
    for (const value of ['b', 'c']) {
      await sim.pushInWaves(...documents, tier(value));
      await pass(5 * MINUTE);
      expect(tiers()).toEqual([value, 'a']);
    }
    await promotes();
    expect(tiers()).toEqual(['c', 'c']);
  },
);

describe('proof of a kubelet change', () => {
  it('is given by a node of an earlier wave that runs it', async () => {
    const { pushes, pass, hasKubeletChange } = await site({ requireKubeletProof: true }, ['staging', 'prod']);
    await pushes(tier('a'), logs(7));
    await pass(15 * MINUTE);
    expect(hasKubeletChange('prod')).toBe(true);
  });

  it('is missing when no earlier node has an agent, until somebody forces it', async () => {
    const { pushes, pass, promotes, hasKubeletChange, waitingFor } = await site(
      { requireKubeletProof: true },
      ['prod'],
    );
    await pushes(tier('a'), logs(7));
    await pass(15 * MINUTE);
    expect([hasKubeletChange('prod'), await waitingFor()]).toEqual([
      false,
      expect.stringContaining('no node of an earlier wave has run the kubelet settings of rule logs'),
    ]);
    await promotes({ force: true });
    expect(hasKubeletChange('prod')).toBe(true);
  });

  it('is only warned of when it is not demanded', async () => {
    const { sim, pushes, pass, hasKubeletChange } = await site({}, ['prod']);
    await pushes(tier('a'), logs(7));
    await pass(5 * MINUTE);
    expect([hasKubeletChange('prod'), (await sim.deployment.rules.fleet()).unproven]).toEqual([
      true,
      expect.stringContaining('rule logs'),
    ]);
  });
});

it('lets a label fix overtake a kubelet change, which neither comes along nor bakes anew', async () => {
  const { sim, base, pushes, pass, tiers, hasKubeletChange } = await site({ bake: '1h' }, [
    'staging',
    'prod',
  ]);
  await pushes(tier('a'), logs(7));
  await pass(HOUR / 2);
  await sim.push(...base, tier('fixed'), logs(7));
  await pass(HOUR / 3);
  expect([tiers(), hasKubeletChange('prod')]).toEqual([['fixed', 'fixed'], false]);
  await pass(HOUR / 3);
  expect([tiers(), hasKubeletChange('prod')]).toEqual([['fixed', 'fixed'], true]);
});

describe('a rollback', () => {
  async function afterBadPush(options) {
    const made = await site({ bake: '24h', manual: [1], requireKubeletProof: true });
    const attempt = (documents, more) =>
      push(made.sim.deployment, configOf(...made.base, ...documents), true, more);
    await made.sim.push(...made.base, tier('bad'));
    await push(made.sim.deployment, 1, true, { by: 'on-call', ...options });
    await made.sim.settle();
    return { ...made, attempt };
  }

  it('skips every gate, and a push that undoes it says so', async () => {
    const { tiers, attempt } = await afterBadPush();
    expect(tiers()).toEqual(['a', 'a']);
    expect((await attempt([tier('bad')])).putBack).toMatchObject([{ revision: 2, to: 1, by: 'on-call' }]);
  });

  it('that blocks refuses the bad change among other edits too, and lets its correction through', async () => {
    const { attempt } = await afterBadPush({ block: true });
    const other = rule('other', { labels: { other: 'yes' } });
    for (const documents of [[tier('bad')], [tier('bad'), other]])
      await expect(attempt(documents)).rejects.toThrow('revision 2, which on-call rolled back to 1');
    expect((await attempt([tier('good'), other])).putBack).toEqual([]);
    expect((await attempt([tier('bad')], { force: true })).after).toMatchObject({
      revision: 2,
      rolledBack: undefined,
    });
  });
});

it('stores nothing in a dry run', async () => {
  const { sim, base } = await site({});
  sim.items.onPut = (key) => expect.unreachable(`wrote ${key}`);
  const { after, changes } = await push(sim.deployment, configOf(...base, tier('b')), false, {
    dryRun: true,
  });
  expect([after.revision, after.pins, changes]).toMatchObject([2, [['prod', 1]], [{ name: 'tier' }]]);
});

describe('an unproven kubelet change stays out of prod', () => {
  async function overtaken() {
    const made = await site({ bake: '24h', manual: [1] }, ['staging', 'prod']);
    await made.pushes(tier('a'), logs(7));
    await made.pass(3 * MINUTE);
    return { ...made, now: (...documents) => made.sim.push(...made.base, ...documents) };
  }

  it.each([
    [
      'a label fix is pushed, and then again with --now',
      async ({ pushes, now }) => {
        await pushes(tier('fixed'), logs(7));
        await now(tier('fixed'), logs(7));
      },
    ],
    [
      'a later kubelet change is reverted in Git',
      async ({ pushes, now }) => {
        await now(tier('fixed'), logs(7));
        await pushes(tier('fixed'), logs(8));
        await pushes(tier('fixed'), logs(7));
      },
    ],
    [
      'a later kubelet change is rolled back',
      async ({ sim, pushes }) => {
        await pushes(tier('fixed'), logs(7));
        await pushes(tier('fixed'), logs(8));
        await sim.rollBack(3);
      },
    ],
  ])('when %s', async (_, steps) => {
    const made = await overtaken();
    await steps(made);
    await made.pass(10 * MINUTE);
    expect([made.tiers(), made.hasKubeletChange('prod')]).toEqual([['fixed', 'fixed'], false]);
    await made.promotes({ force: true });
    expect(made.hasKubeletChange('prod')).toBe(true);
  });
});

it('keeps prod behind its gate when staging has dropped out', async () => {
  const { sim, pushes, pass, tiers } = await site({ manual: [1] });
  sim.listClusters('prod');
  await pass(10 * MINUTE);
  await pushes(tier('b'));
  await pass(5 * MINUTE);
  expect(tiers()).toEqual(['a', 'a']);
});

it('names the fields of a blocked revision that come back with its correction', async () => {
  const { sim, base } = await site({});
  const both = (note) => rule('tier', { labels: { tier: 'bad', note } });
  await sim.push(...base, both('one'));
  await push(sim.deployment, 1, true, { block: true });
  const { partlyBack } = await push(sim.deployment, configOf(...base, both('two')), true);
  expect(partlyBack).toMatchObject([{ rollback: { revision: 2 }, fields: ['labels.tier of NodeRule tier'] }]);
});

describe('a part of a blocked revision', () => {
  const taint = (key) => ({ key, effect: 'PreferNoSchedule' });
  const added = (more = {}) => rule('added', { labels: { a: 'bad' }, taints: [taint('bad')], ...more });
  const other = (value) => rule('other', { labels: { other: value } });

  /** Revision 2 added a rule and changed another. */
  async function blocked() {
    const { sim, base } = await site({});
    await sim.push(...base, tier('b'), added());
    await push(sim.deployment, 1, true, { block: true });
    const attempt = (documents, more?) => push(sim.deployment, configOf(...base, ...documents), true, more);
    return { sim, attempt };
  }

  it.each([
    ['alone', [tier('a'), added()], 'NodeRule added as in revision 2'],
    ['beside an edit of the other', [tier('c'), added()], 'NodeRule added as in revision 2'],
    ['without the other', [tier('b')], 'NodeRule tier as in revision 2'],
    ['with one more label', [tier('a'), added({ labels: { a: 'bad', b: 'x' } })], 'NodeRule added'],
    ['with one more taint', [tier('a'), added({ taints: [taint('x'), taint('bad')] })], 'NodeRule added'],
  ])('is refused when a rule comes back %s', async (_, documents, named) => {
    await expect((await blocked()).attempt(documents)).rejects.toThrow(named);
  });

  it.each([
    ['nothing of it', [tier('a'), other('x')]],
    ['a corrected value', [tier('a'), added({ labels: { a: 'good' } })]],
    ['a corrected taint', [tier('c'), added({ taints: [taint('good')] })]],
    ['a narrower match', [tier('a'), added({ match: { racks: ['r7'] } })]],
  ])('does not stop a push with %s', async (_, documents) => {
    expect((await (await blocked()).attempt(documents)).after.revision).toBe(3);
  });

  it('is refused when it is one entry of a list that has grown since', async () => {
    const { sim, base } = await site({});
    const tainted = (...keys) => rule('tier', { labels: { tier: 'a' }, taints: keys.map(taint) });
    await sim.push(...base, tainted('bad'), other('x'));
    await push(sim.deployment, 1, true, { block: true });
    await expect(sim.push(...base, tainted('bad', 'more'))).rejects.toThrow('NodeRule tier as in revision 2');
  });

  it('that was forced stops no later push or rollback, while the rest stays blocked', async () => {
    const { sim, attempt } = await blocked();
    await attempt([tier('b')], { force: true });
    expect((await attempt([tier('b'), other('x')])).after.revision).toBe(4);
    await expect(attempt([tier('b'), added(), other('x')])).rejects.toThrow('revision 2');
    await attempt([tier('c')]);
    expect((await push(sim.deployment, 3, true)).after.revision).toBe(3);
  });
});

it('does not blame a revision that was rolled back for the removal of something else', async () => {
  const { sim, base } = await site({});
  const other = rule('other', { labels: { other: 'x' } });
  await sim.push(...base, tier('a'), other);
  await sim.push(...base, tier('bad'), other);
  await push(sim.deployment, 2, true);
  expect((await push(sim.deployment, configOf(...base, tier('a')), true)).partlyBack).toEqual([]);
});
