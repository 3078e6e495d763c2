import { expect, it } from 'vitest';
import { holdersAmong } from '../../../lib/plan/guard/label-holders.ts';
import { indexOf } from '../../../lib/plan/match/node-index.ts';
import { draftKnownNodes, planKnownNodes } from '../../../lib/plan/plan-known-nodes.ts';
import { configOf, names, rule } from '../../support/documents.ts';
import { NOW, NO_PODS, record, pass, snapshotOf, wireNode } from '../../support/planning.ts';

const config = configOf(
  rule('racks', { labels: { rack: '${machine.rack}' } }),
  rule('big', { match: { roles: ['big'] }, kubelet: { maxPods: 200 } }),
);
const inRack = (rack, name, more = {}) => record({ name, rack, ...more });

/** Twenty synced nodes, of which the guard lets four be disrupted. */
function planFor(records, guard = {}) {
  const wire = names(20).map((name) => wireNode(name));
  const plan = pass(
    wire,
    names(20).map((name) => inRack('r1', name)),
    config,
  );
  const snapshot = snapshotOf(wire, records.filter(Boolean), config, { guard });
  const changed = records.map((one) => one?.key ?? 'default/n0');
  const partial = {
    changed,
    index: indexOf(plan.nodes, snapshot.context),
    holders: holdersAmong(snapshot.nodes),
    heldKeys: [],
  };
  return planKnownNodes(draftKnownNodes(snapshot, partial), partial, NO_PODS);
}

it('plans only the machines that changed, and has their disruptions counted', () => {
  expect(planFor([inRack('r2', 'n3')])).toMatchObject({
    nodes: [{ node: { name: 'n3' }, changes: [{ id: 'label:rack', before: 'r1', after: 'r2' }] }],
    guard: { admitted: [{ node: 'n3' }] },
  });
});

it.each([
  ['a machine that has left', [undefined]],
  ['a new machine', [inRack('r1', 'other')]],
  ['a record that may match another node', [inRack('r1', 'n4', { id: 'n3' })]],
  ['another kubelet configuration', [inRack('r1', 'n3', { roles: ['big'] })]],
  ['a change that is too large', names(5).map((name) => inRack('r2', name))],
  [
    'one change too many',
    [inRack('r2', 'n9')],
    { recent: names(4).map((node) => ({ node, lost: [], at: NOW })) },
  ],
  ['half an import', [inRack('r2', 'n3')], { importing: new Set(['default/n3']) }],
])('leaves %s to a plan of the whole cluster', (_what, records, guard?) => {
  expect(planFor(records, guard)).toMatchObject({ nodes: [], guard: { admitted: [] } });
});
