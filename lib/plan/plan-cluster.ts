// Plans a cluster whose nodes have all been read.
import type { Node } from '../model/k8s/node.ts';
import { compareText } from '../util/hash.ts';
import { planNode, revise, type Assignment } from './diff/node.ts';
import { evaluateGuard } from './guard/guard.ts';
import { guardedChanges } from './guard/guarded-change.ts';
import { holdersAmong } from './guard/label-holders.ts';
import { heldNodes, type PodView } from './guard/state.ts';
import { assignMatched, matchMachines } from './match/assign.ts';
import { asRolloutNode } from './rollout/node-state.ts';
import { planRollout } from './rollout/rollout.ts';
import type { ClusterPlan, Draft, Snapshot } from './snapshot.ts';

/** Matches machines with nodes, runs the rules, and compares the result with each node. */
export function draftCluster(snapshot: Snapshot): Draft {
  const { context, records, nodes, assignments } = snapshot;
  const matching = matchMachines(assignments ? [] : records, nodes, context.rulebook);
  const assignmentOf = (node: Node): Assignment =>
    assignments?.get(node.uid) ?? assignMatched(node, matching, context);
  const plans = nodes
    .toSorted((a, b) => compareText(a.name, b.name))
    .map((node) => planNode(node, { assignment: assignmentOf(node) }, context));
  return { snapshot, nodes: plans, awaited: matching.awaited, matching };
}

/** Lets through what the guard passes, and chooses the next nodes of the kubelet rollout. */
export function planCluster(draft: Draft, pods: PodView): ClusterPlan {
  const { snapshot } = draft;
  const { context } = snapshot;
  const guard = evaluateGuard(draft, guardedChanges(draft.nodes), holdersAmong(snapshot.nodes), pods);
  const stopped = new Set([...heldNodes(guard), ...guard.deferred.keys()]);
  const rollout = planRollout(
    draft.nodes.map((plan) => asRolloutNode(plan, stopped.has(plan.node.name), context)),
    context.cluster.rollout,
    { ...snapshot.rollout, paused: snapshot.rollout.paused || context.readOnly },
    context.now,
  );
  const nodes = draft.nodes.map((plan) => {
    const pointer = context.readOnly ? undefined : rollout.pointers.get(plan.node.name);
    return revise(
      plan,
      { ...guard.decisions.get(plan.node.name), ...(pointer !== undefined && { pointer }) },
      context,
    );
  });
  return { ...draft, nodes, guard, rollout, configMaps: [], drains: [] };
}
