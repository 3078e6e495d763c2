import type { InventoryRecord } from '../model/api/machine.ts';
import type { Node } from '../model/k8s/node.ts';
import { assign, type Scope } from './match/assign.ts';
import { machineKeyOf, weigh, type ClusterPlan, type GuardState } from './plan-cluster.ts';
import { fastPathKey } from './match/node-index.ts';
import type { Proposal } from './guard/limits.ts';
import { planNode, type NodePlan, type PlanContext } from './diff/node.ts';

export interface Amendment {
  plans: NodePlan[];
  /** Must be counted before it is written. */
  admitted: Proposal[];
}

/** What has changed since a plan was made. */
export interface News {
  /** The newer records. A machine that has left has none. */
  records: (InventoryRecord | undefined)[];
  /** All of the cluster's, by name. */
  nodes: ReadonlyMap<string, Node>;
  guard: GuardState;
}

/** New plans for a few machines. Undefined if their records could alter anything else in the cluster's plan. */
export function amend(
  plan: ClusterPlan,
  { records, nodes, guard }: News,
  scope: Scope,
  context: PlanContext,
): Amendment | undefined {
  const planOf = new Map(plan.nodes.map((one) => [machineKeyOf(one), one]));
  const cautious = records.flatMap((record) => {
    const before = record && planOf.get(record.key);
    const node = before && nodes.get(before.node.name);
    if (!node || before.decision.pointer !== undefined) return [];
    const after = planNode(node, { assignment: assign(node, record, scope), mayDisrupt: false }, context);
    const conclusion = fastPathKey(before, context);
    return conclusion && conclusion === fastPathKey(after, context) ? [after] : [];
  });
  if (cautious.length < records.length) return undefined;

  const verdict = weigh(cautious, [...nodes.values()], guard, context);
  if ([plan.guard, verdict].some(({ held, deferred }) => held.length + deferred.length > 0)) return undefined;
  const cleared = new Set([...verdict.admitted, ...verdict.approved].map(({ node }) => node));
  return {
    plans: cautious.map(({ node, decision }) =>
      planNode(node, { ...decision, mayDisrupt: cleared.has(node.name) }, context),
    ),
    admitted: verdict.admitted,
  };
}
