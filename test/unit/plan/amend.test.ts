import { expect, it } from 'vitest';
import { nodeSchema } from '../../../lib/model/k8s/node.ts';
import { amend } from '../../../lib/plan/plan-known-nodes.ts';
import { configOf, names, rule } from '../../support/documents.ts';
import { member, pass, wireNode } from '../../support/planning.ts';

const config = configOf(
  rule('racks', { labels: { rack: '${machine.rack}' } }),
  rule('big', { match: { roles: ['big'] }, kubelet: { maxPods: 200 } }),
);
const inRack = (rack, name, more = {}) => member({ name, rack, ...more });

/** Twenty synced nodes, of which the guard lets four be disrupted. */
function amendWith(members, guard = {}) {
  const wire = names(20).map((name) => wireNode(name));
  const plan = pass(
    wire,
    names(20).map((name) => inRack('r1', name)),
    config,
  );
  const nodes = new Map(wire.map((node) => [node.metadata.name, nodeSchema.parse(node)]));
  return amend(plan, { members, nodes, guard: { ...plan.guardState, ...guard } }, plan.scope, plan.context);
}

it('plans only the machines that changed, and has their disruptions counted', () => {
  expect(amendWith([inRack('r2', 'n3')])).toMatchObject({
    plans: [{ node: { name: 'n3' }, changes: [{ id: 'label:rack', before: 'r1', after: 'r2' }] }],
    admitted: [{ node: 'n3' }],
  });
});

it.each([
  ['a machine that has left', [undefined]],
  ['a new machine', [inRack('r1', 'other')]],
  ['a record that may match another node', [inRack('r1', 'n4', { id: 'n3' })]],
  ['another kubelet configuration', [inRack('r1', 'n3', { roles: ['big'] })]],
  ['a change that is too large', names(5).map((name) => inRack('r2', name))],
  ['one change too many', [inRack('r2', 'n9')], { recent: names(4).map((node) => ({ node, lost: [] })) }],
  ['half an import', [inRack('r2', 'n3')], { importing: new Set(['default']) }],
])('leaves %s to a plan of the whole cluster', (_what, members, guard?) => {
  expect(amendWith(members, guard)).toBeUndefined();
});
