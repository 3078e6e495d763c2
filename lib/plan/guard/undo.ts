import { memoize } from 'es-toolkit';
import type { Rulebook } from '../../rules/intent.ts';
import type { PlanContext } from '../context.ts';
import { isProvisional } from '../diff/changes.ts';
import { planNode, recordOf, type NodePlan } from '../diff/node.ts';
import { assign } from '../match/assign.ts';
import { joins, type GuardedChange } from './guarded-change.ts';
import type { GuardState } from './state.ts';

/** Whether the node needed no change to this key under those rules, so that leaving them is what calls for one. */
export function cameWithLeaving(
  rulebook: Rulebook,
  context: PlanContext,
): (change: GuardedChange) => boolean {
  const earlier = { ...context, rulebook, cluster: rulebook.cluster, readOnly: true, backsOutOf: undefined };
  const dueThen = memoize((plan: NodePlan) => {
    const { withheld } = planNode(
      plan.node,
      { assignment: assign(plan.node, recordOf(plan), earlier) },
      earlier,
    );
    return new Set(withheld.map(({ id }) => id));
  });
  return ({ plan, id }) => !plan.isFirstSync && !dueThen(plan).has(id);
}

/** Whether a change only takes back an earlier one: a release's or a rollback's, or the removal of something provisional. */
export function undoTest({ rollback }: GuardState, context: PlanContext): (change: GuardedChange) => boolean {
  const leftRules = rollback?.from.map((rulebook) => cameWithLeaving(rulebook, context)) ?? [];
  const wasHeld = joins(rollback?.heldKeys ?? []);
  return (change) =>
    change.cause === 'release' ||
    isProvisional(change.plan.node, change.id, context.now) ||
    (!wasHeld(change) && leftRules.some((test) => test(change)));
}
