// The fast path: plans the nodes of a few events without the rest of the cluster.
// For each node it gives what the plan of the whole cluster would, or leaves the node out.
import { planNode, revise } from './diff/node.ts';
import { NOTHING_GUARDED, evaluateGuard } from './guard/guard.ts';
import { assign } from './match/assign.ts';
import { couldMatch } from './match/match.ts';
import { fastPathKey } from './match/node-index.ts';
import { NO_ROLLOUT } from './rollout/rollout.ts';
import type { ClusterPlan, Draft, PartialView, Snapshot } from './snapshot.ts';

/** Keeps the machines whose change cannot alter a match, a placement, the rollout or the status. */
export function draftKnownNodes(snapshot: Snapshot, { index }: PartialView): Draft {
  const { context } = snapshot;
  const byName = new Map(snapshot.nodes.map((node) => [node.name, node]));
  const nodes = snapshot.records.flatMap((record) => {
    const [name = '', key] = index.get(record.key) ?? [];
    const node = byName.get(name);
    if (!node || !couldMatch(record.machine, node) || (node.ownership?.machine ?? record.key) !== record.key)
      return [];
    const plan = planNode(node, { assignment: assign(node, record, context) }, context);
    return fastPathKey(plan, context) === key ? [plan] : [];
  });
  return { snapshot, nodes, awaited: [] };
}

/** Lets disruptive changes through only if the guard passes them all. Holding is for the whole cluster's plan. */
export function planKnownNodes(draft: Draft, { changed, holders, holds }: PartialView): ClusterPlan {
  const isJudgeable = holders && holds.length === 0 && draft.nodes.length === changed.length;
  const judged = isJudgeable ? evaluateGuard(draft, holders) : NOTHING_GUARDED;
  const guard = judged.held.length + judged.deferred.length === 0 ? judged : NOTHING_GUARDED;
  const nodes = draft.nodes
    .map((plan) => revise(plan, guard.decisions.get(plan.node.name), draft.snapshot.context))
    .filter(({ withheld }) => withheld.length === 0);
  return { ...draft, nodes, guard, rollout: NO_ROLLOUT, configMaps: [], drains: [] };
}
