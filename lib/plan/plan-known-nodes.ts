// The fast path: plans the nodes of a few events without the rest of the cluster.
// For each node it gives what the plan of the whole cluster would, or leaves the node out.
import { groupBy } from '../util/lists.ts';
import { isError } from '../util/problem.ts';
import { planNode, revise } from './diff/node.ts';
import { NO_MAINTENANCE, concernsMaintenance } from './disruption/maintenance.ts';
import { evaluateGuard } from './guard/guard.ts';
import { alwaysFlows, changesToJudge, needsAllNodes, type GuardedChange } from './guard/guarded-change.ts';
import { NOTHING_GUARDED, type PodView } from './guard/state.ts';
import { assign, assignMatched } from './match/assign.ts';
import { couldMatch } from './match/match.ts';
import { kubeletPartOf } from './match/node-directory.ts';
import { HELD, fastPathKey, type NodeIndex } from './match/node-index.ts';
import { NO_ROLLOUT } from './rollout/rollout.ts';
import type { ClusterPlan, Draft, PartialView, Snapshot } from './snapshot.ts';

export function draftKnownNodes(snapshot: Snapshot, { index, rematched }: PartialView): Draft {
  return rematched ? draftRematched(snapshot, rematched) : draftIndexed(snapshot, index);
}

/** Keeps the nodes where nothing was amiss or is now, and whose part in the rollout stays the same. */
function draftRematched(
  snapshot: Snapshot,
  { matching, directory }: NonNullable<PartialView['rematched']>,
): Draft {
  const { context } = snapshot;
  const nodes = snapshot.nodes.flatMap((node) => {
    const before = directory.get(node.name);
    const plan = planNode(node, { assignment: assignMatched(node, matching, context) }, context);
    const isPlain = (!before || before.state) && !plan.problems.some(isError) && !concernsMaintenance(plan);
    return isPlain && kubeletPartOf(plan, context) === before?.kubelet ? [plan] : [];
  });
  return { snapshot, nodes, awaited: matching.awaited, matching };
}

/** Keeps the machines whose change cannot alter a match, a placement, the rollout or the status. */
function draftIndexed(snapshot: Snapshot, index: NodeIndex): Draft {
  const { context } = snapshot;
  const byName = new Map(snapshot.nodes.map((node) => [node.name, node]));
  const nodes = snapshot.records.flatMap((record) => {
    const [name = '', key = ''] = index.get(record.key) ?? [];
    const node = byName.get(name);
    if (!node || !couldMatch(record.machine, node) || (node.ownership?.machine || record.key) !== record.key)
      return [];
    const plan = planNode(node, { assignment: assign(node, record, context) }, context);
    return fastPathKey(plan, context) === key.replace(HELD, '') && !concernsMaintenance(plan) ? [plan] : [];
  });
  return { snapshot, nodes, awaited: [] };
}

/**
 * Lets disruptive changes through only if the guard passes them all, since holding is for the whole cluster's plan.
 * What belongs to a standing hold stays out of the write.
 */
export function planKnownNodes(draft: Draft, partial: PartialView, pods: PodView): ClusterPlan {
  const { context } = draft.snapshot;
  const { changes, ofHolds } = changesToJudge(draft.nodes, partial.heldKeys);
  const { holders } = partial;
  const judged =
    holders && isJudgeable(draft, changes, partial, pods)
      ? evaluateGuard(draft, changes, holders, pods)
      : undefined;
  const guard = judged?.holds.length === 0 && judged.deferred.size === 0 ? judged : undefined;

  const waiting = groupBy(ofHolds, ({ node }) => node);
  const changing = new Set(changes.map(({ node }) => node));
  const nodes = draft.nodes.flatMap((plan) => {
    const { name } = plan.node;
    const held = waiting.get(name)?.map(({ id }) => id);
    if (held)
      return guard && changing.has(name)
        ? [revise(plan, { ...guard.decisions.get(name), held: new Set(held) }, context)]
        : [];
    if (guard) return [revise(plan, guard.decisions.get(name), context)];
    // Once pods have been read, they may speak against a harmless change too.
    return plan.withheld.length === 0 && !(pods.model && changing.has(name)) ? [plan] : [];
  });
  return {
    ...draft,
    nodes,
    guard: guard ?? NOTHING_GUARDED,
    maintenance: NO_MAINTENANCE,
    rollout: NO_ROLLOUT,
    configMaps: [],
    drains: [],
  };
}

/** Without the other nodes, nobody can tell where a pod could go. */
function isJudgeable(
  draft: Draft,
  changes: GuardedChange[],
  partial: PartialView,
  { model }: PodView,
): boolean {
  const risky = changes.filter((change) => !alwaysFlows(change));
  if (!risky.some(({ disruptive }) => disruptive)) return true;
  if (draft.nodes.length < partial.changed.length) return false;
  return !partial.lacksNodes || !(risky.some(needsAllNodes) || model?.touchesWorkloads(risky));
}
