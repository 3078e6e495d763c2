// The fast path: plans the nodes of a few events without the rest of the cluster.
// For each node it gives what the plan of the whole cluster would, or leaves the node out.
import { planNode, revise } from './diff/node.ts';
import { evaluateGuard } from './guard/guard.ts';
import {
  alwaysFlows,
  guardedChanges,
  isClosing,
  joins,
  leavesLoadBalancers,
} from './guard/guarded-change.ts';
import { NOTHING_GUARDED, type PodView } from './guard/state.ts';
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
export function planKnownNodes(whole: Draft, partial: PartialView, pods: PodView): ClusterPlan {
  const { context } = whole.snapshot;
  const joinsHold = joins(partial.heldKeys);
  const draft = { ...whole, nodes: whole.nodes.filter((plan) => !guardedChanges([plan]).some(joinsHold)) };
  const judged =
    partial.holders && isJudgeable(draft, partial, pods)
      ? evaluateGuard(draft, partial.holders, pods)
      : undefined;
  const guard = judged?.holds.length === 0 && judged.deferred.size === 0 ? judged : undefined;
  const nodes = draft.nodes
    // Pods are read only for a disruptive change, and then they may speak against a harmless one too.
    .filter((plan) => guard ?? (pods.model ? guardedChanges([plan]).length === 0 : true))
    .map((plan) => revise(plan, guard?.decisions.get(plan.node.name), context))
    .filter(({ withheld }) => withheld.length === 0);
  return {
    ...draft,
    nodes,
    guard: guard ?? NOTHING_GUARDED,
    rollout: NO_ROLLOUT,
    configMaps: [],
    drains: [],
  };
}

/** Without the other nodes, nobody can tell where a pod could go, or how many nodes are closed already. */
function isJudgeable(draft: Draft, { changed, lacksNodes }: PartialView, { model }: PodView): boolean {
  const changes = guardedChanges(draft.nodes).filter((change) => !alwaysFlows(change));
  if (!changes.some(({ disruptive }) => disruptive)) return true;
  if (draft.nodes.length < changed.length) return false;
  return (
    !lacksNodes ||
    !(changes.some((one) => isClosing(one) || leavesLoadBalancers(one)) || model?.touchesWorkloads(changes))
  );
}
