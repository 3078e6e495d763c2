import fc from 'fast-check';
import { expect, it } from 'vitest';
import { draftCluster, planCluster } from '../../../lib/plan/plan-cluster.ts';
import { asRelease1Hold } from '../../../lib/plan/report/holds.ts';
import { configOf, names, rule } from '../../support/documents.ts';
import { NOW, NO_PODS, pass, snapshotOf, wireNode } from '../../support/planning.ts';

const CONFIG = configOf(rule('r', { labels: { rack: '${machine.rack}' } }));
const TAINT = { taints: [{ key: 't', effect: 'NoExecute' }] };

/** As release 1 stored it: one fingerprint for each node. */
function approvalOf({ guard: { holds } }) {
  const { fingerprints, ids } = asRelease1Hold(holds[0]);
  return { approval: { value: { fingerprints, ids } } };
}

/** A synced cluster. `change` gives the first machines other fields, or with null deletes them. */
function synced(size, fieldsOf = () => ({})) {
  const nodes = names(size).map((name) => wireNode(name));
  const machines = names(size).map((name, index) => ({ name, rack: 'r1', ...fieldsOf(index) }));
  pass(nodes, machines, CONFIG);
  const change = (count, fields, guard?) =>
    pass(
      nodes,
      machines.flatMap((one, index) => (index >= count ? [one] : fields ? [{ ...one, ...fields }] : [])),
      CONFIG,
      { guard },
    );
  return { nodes, machines, change };
}

it.each([
  [3, 3, 0],
  [10, 3, 0],
  [10, 4, 4],
  [100, 20, 0],
  [100, 21, 21],
  [100, 100, 100],
])('of %i nodes, a change to %i holds %i', (size, count, held) => {
  for (const fields of [{ rack: 'r2' }, { rack: null }, null]) {
    const plan = synced(size).change(count, fields);
    expect([plan.held.length, plan.written.length]).toEqual([held, count - held]);
  }
});

it('holds the loss of a label by every node that has it, and lets others go on', () => {
  const gpus = () => synced(100, (index) => ({ roles: index < 5 ? ['gpu'] : [] }));
  expect(gpus().change(4, { roles: [] }).written).toHaveLength(4);

  const { nodes, machines } = gpus();
  const plan = pass(
    nodes,
    machines.map((one) => ({ ...one, roles: [], rack: one.name === 'n50' ? 'r2' : 'r1' })),
    CONFIG,
  );
  expect(plan.guard.holds[0].cause).toContain('every node that has the label "node-role.kubernetes.io/gpu"');
  expect([plan.held.length, plan.written]).toEqual([5, ['n50']]);
});

it('lets harmless changes flow on the very nodes that are held', () => {
  const { nodes, change } = synced(10);
  expect(change(10, { rack: 'r2', roles: ['new'] }).held).toHaveLength(10);
  expect(nodes[0].metadata.labels).toEqual({ rack: 'r1', 'node-role.kubernetes.io/new': '' });
});

it.each([
  [TAINT, 10],
  [{ cordon: true }, 10],
  [{ taints: [{ key: 't', effect: 'PreferNoSchedule' }], annotations: { a: 'b' }, labels: { c: 'd' } }, 0],
])('a new rule %j on an old fleet holds %i', (spec, held) => {
  const plan = pass(
    names(10).map((name) => wireNode(name)),
    names(10).map((name) => ({ name })),
    configOf(rule('r', spec)),
  );
  expect(plan.held).toHaveLength(held);
});

it("does not count a newly joined node's first sync", () => {
  const nodes = names(10).map((name) => wireNode(name, { age: 60_000 }));
  const plan = pass(
    nodes,
    names(10).map((name) => ({ name })),
    configOf(rule('r', TAINT)),
  );
  expect([plan.written.length, plan.guard.admitted]).toEqual([10, []]);
});

it('releases exactly what was approved', () => {
  const { change } = synced(20);
  const approved = approvalOf(change(10, { rack: 'r2' }));
  expect(change(10, { rack: 'r3' }, approved).written).toEqual([]);
  expect(change(20, { rack: 'r2' }, approved).written).toEqual(names(10));
});

it('keeps an approval when a later event changes something else on one of its nodes', () => {
  const { nodes, machines } = synced(20, () => ({ roles: ['old'] }));
  const moved = machines.map((one) => ({ ...one, rack: 'r2' }));
  const guard = approvalOf(pass(nodes, moved, CONFIG));
  const plan = pass(
    nodes,
    moved.map((one, index) => (index < 4 ? { ...one, roles: [] } : one)),
    CONFIG,
    { guard },
  );
  expect(plan.written).toHaveLength(20);
  expect(plan.guard.admitted.map(({ lost }) => lost[0])).toEqual(
    Array(4).fill('node-role.kubernetes.io/old'),
  );
});

it('waits with a source that is half imported, and is not lifted by growth', () => {
  expect(synced(100).change(2, null, { importing: new Set(['default/n0', 'default/n1']) }).written).toEqual(
    [],
  );
  const { holds } = synced(20).change(10, null).guard;
  expect(synced(100).change(10, null, { holds }).held).toHaveLength(10);
});

it('keeps to the limit however a change is split into events', () => {
  fc.assert(
    fc.property(
      fc.integer({ min: 4, max: 60 }),
      fc.array(fc.integer({ min: 1, max: 5 }), { minLength: 1, maxLength: 20 }),
      (size, steps) => {
        const { nodes, change } = synced(size);
        const recent = [];
        let count = 0;
        for (const step of steps)
          recent.push(
            ...change((count += step), null, { recent }).guard.admitted.map((one) => ({ ...one, at: NOW })),
          );
        const stripped = nodes.filter(({ metadata }) => !metadata.labels.rack).length;
        const limit = Math.max(3, size / 5);
        expect(stripped).toBeLessThanOrEqual(limit);
        if (count <= limit) expect(stripped).toBe(count);
      },
    ),
    { numRuns: 40 },
  );
});

it('looks at each node a few times, not once for every label that is lost', () => {
  const { nodes, machines } = synced(2000, (index) => ({ rack: `r${index >> 3}` }));
  const renamed = machines.map((one, index) => (index < 376 ? { ...one, rack: `new-${one.rack}` } : one));
  const snapshot = snapshotOf(nodes, renamed, CONFIG);
  const draft = draftCluster(snapshot);
  let looks = 0;
  for (const { settings } of snapshot.nodes)
    settings.get = (id) => (looks++, Map.prototype.get.call(settings, id));
  expect(planCluster(draft, NO_PODS).guard.holds[0].held).toHaveLength(376);
  expect(looks).toBeLessThan(10 * nodes.length);
});
