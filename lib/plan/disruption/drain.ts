// Decides which nodes must be emptied before their kubelet restarts, and the next step of each drain.
// A drain's state is a field of the node's pointer: `started` cordons the node, and `done` lets the agent act.
import type { Pod } from '../../model/k8s/pod.ts';
import type { Pointer } from '../../model/stored/kubelet-annotations.ts';
import { CORDON } from '../../model/stored/ownership.ts';
import type { KubeletConfig } from '../../rules/kubelet.ts';
import { milliseconds } from '../../util/duration.ts';
import { error } from '../../util/problem.ts';
import type { PlanContext } from '../context.ts';
import { intentOf, revise, type Decision, type NodePlan } from '../diff/node.ts';
import { fitsNode } from '../impact/impact.ts';
import { isRevert } from '../rollout/node-state.ts';
import { progressOf } from '../rollout/progress.ts';
import type { ClusterPlan, Drain } from '../snapshot.ts';

/** By node name: its pods, or why the cluster refuses to list them. A node that time did not allow is absent. */
export type PodsByNode = ReadonlyMap<string, Pod[] | Error>;

/** The nodes whose pods `planDrains` needs. */
export function nodesToInspect(plan: ClusterPlan): string[] {
  return plan.nodes
    .filter((one) => needsPods(one, plan) && (one.decision.pointer ?? one.node.settings.has(CORDON)))
    .map(({ node }) => node.name);
}

/** Completes a plan with its drains, its final pointers, and the ConfigMaps that those name. */
export function planDrains(plan: ClusterPlan, podsByNode: PodsByNode): ClusterPlan {
  const { context } = plan.snapshot;
  if (context.readOnly || plan.rollout.states.size === 0) return plan;
  const drains: Drain[] = [];
  const nodes = plan.nodes.map((one) => {
    const pods = podsByNode.get(one.node.name);
    if (pods instanceof Error) return withoutPointer(one, pods, context);
    const { pointer, drain } = one.decision.pointer ? firstStep(one, pods, plan) : nextStep(one, pods, plan);
    if (drain) drains.push(drain);
    return pointer === one.decision.pointer ? one : revise(one, { pointer }, context);
  });
  const configMaps = new Map(nodes.flatMap(configToPublish).map((config) => [config.revision, config]));
  return { ...plan, nodes, drains, configMaps: [...configMaps.values()] };
}

/** A cluster that was joined for labels only refuses a rollout's requests, and its labels must flow regardless. */
export function withoutPointer(plan: NodePlan, refusal: Error, context: PlanContext): NodePlan {
  const rest = revise(plan, { pointer: undefined }, context);
  return {
    ...rest,
    problems: [...rest.problems, error('denied', `kubelet configuration: ${refusal.message}`)],
  };
}

function configToPublish({ node, decision: { assignment, pointer } }: NodePlan): KubeletConfig[] {
  const config = intentOf(assignment)?.kubelet;
  return pointer && pointer.id !== node.pointer?.id && typeof config === 'object' ? [config] : [];
}

interface Step {
  pointer: Decision['pointer'];
  drain?: Drain;
}

function needsPods(one: NodePlan, plan: ClusterPlan): boolean {
  const state = plan.rollout.states.get(one.node.name);
  // A way back must not wait for a drain, and mostly needs no restart.
  if (one.decision.pointer) return state !== undefined && !isRevert(state);
  return isStillDraining(one, plan) && one.node.pointer?.drain !== undefined;
}

function isStillDraining({ node, decision }: NodePlan, { rollout, snapshot }: ClusterPlan): boolean {
  const { cluster, now, readOnly } = snapshot.context;
  const phase = rollout.states.get(node.name)?.phase;
  if (readOnly || decision.pointer !== undefined) return false;
  // A node that has lost its target half-way finishes what it began, rather than stay cordoned.
  const isLeftOver =
    phase === 'unchanged' && ['matched', 'selected', 'orphaned'].includes(decision.assignment.role);
  return phase === 'draining' || (isLeftOver && progressOf(node, cluster.rollout, now).state === 'draining');
}

const podsToEvict = (pods: Pod[]): Pod[] => pods.filter(({ staysOnNode }) => !staysOnNode);

/** A restarted kubelet admits its pods anew, and kills those whose selector its labels no longer meet. */
function firstStep(one: NodePlan, pods: Pod[] | undefined, plan: ClusterPlan): Step {
  const { pointer } = one.decision;
  if (!pointer || !needsPods(one, plan)) return { pointer };
  if (!pods) return { pointer: undefined };
  const settings = new Map(one.node.settings);
  for (const { id, after } of one.changes) {
    if (after === undefined) settings.delete(id);
    else settings.set(id, after);
  }
  if (podsToEvict(pods).every((pod) => fitsNode(pod, { name: one.node.name, settings }))) return { pointer };
  return {
    pointer: { ...pointer, drain: 'started' },
    drain: { node: one.node, pods: podsToEvict(pods), evicts: false },
  };
}

function nextStep(one: NodePlan, pods: Pod[] | undefined, plan: ClusterPlan): Step {
  const { node, decision } = one;
  const { cluster, now } = plan.snapshot.context;
  const { pointer } = node;
  if (!pointer || decision.pointer === null) return { pointer: decision.pointer };
  const moveTo = (drain: Pointer['drain'], reason?: string): Pointer => ({
    ...pointer,
    at: new Date(now).toISOString(),
    drain,
    reason,
  });
  if (pointer.drain === 'started' && plan.rollout.states.get(node.name)?.phase === 'skipped')
    return { pointer: moveTo('failed', 'the node was skipped') };
  if (!isStillDraining(one, plan)) return { pointer: undefined };
  if (!pointer.drain) return { pointer: moveTo('started') };

  const evicts = node.settings.has(CORDON);
  if (evicts && !pods) return { pointer: undefined };
  const drain = { node, pods: podsToEvict(pods ?? []), evicts };
  if (evicts && drain.pods.length === 0) return { pointer: moveTo('done') };
  const { drainTimeout } = cluster.rollout;
  const isOverdue = now >= Date.parse(pointer.at) + milliseconds(drainTimeout);
  const reason = `not drained within ${drainTimeout}${evicts ? '' : ': the node could not be cordoned'}`;
  return { pointer: isOverdue ? moveTo('failed', reason) : undefined, drain };
}
