// The last stage of planning. With each node's pods at hand, it takes the next step of its maintenance and of its
// kubelet change. Both empty a node in the same way.
import type { PodStop } from '../../model/k8s/pod-stop.ts';
import type { Pod } from '../../model/k8s/pod.ts';
import { CORDON, type DrainState } from '../../model/stored/ownership.ts';
import type { KubeletConfig } from '../../rules/kubelet.ts';
import { error } from '../../util/problem.ts';
import type { PlanContext } from '../context.ts';
import { intentOf, revise, type NodePlan } from '../diff/node.ts';
import { kubeletStep, needsPods } from '../rollout/steps.ts';
import type { ClusterPlan, Drain } from '../snapshot.ts';
import { maintenanceStep, runningDrain } from './maintenance-step.ts';

/** By node name: its pods, or why the cluster refuses to list them. A node that time did not allow is absent. */
export type PodsByNode = ReadonlyMap<string, Pod[] | Error>;

/** The nodes whose pods `planDrains` needs. While passes follow each other closely, drained ones are left out. */
export function nodesToInspect(plan: ClusterPlan): string[] {
  const { readOnly, maintenance } = plan.snapshot.context;
  if (readOnly) return [];
  const stateOf = (one: NodePlan): DrainState | undefined =>
    one.node.settings.has(CORDON) ? runningDrain(one, plan.snapshot) : undefined;
  const isMoving = plan.nodes.some((one) => needsPods(one, plan) || stateOf(one)?.phase === 'draining');
  const isDue = (one: NodePlan): boolean => {
    const state = stateOf(one);
    const isAskedAnew = state?.request !== maintenance?.get(one.node.name)?.at;
    return state !== undefined && (state.phase !== 'drained' || isAskedAnew || !isMoving);
  };
  return plan.nodes.filter((one) => needsPods(one, plan) || isDue(one)).map(({ node }) => node.name);
}

/** Completes a plan with its drains, its final pointers, and the ConfigMaps that those name. */
export function planDrains(plan: ClusterPlan, podsByNode: PodsByNode, stops?: PodStop[]): ClusterPlan {
  const { context } = plan.snapshot;
  if (context.readOnly) return plan;
  const drains: Drain[] = [];
  const nodes = plan.nodes.map((before) => {
    const pods = podsByNode.get(before.node.name);
    const { maintenance, drain } = maintenanceStep(before, pods, plan.snapshot);
    if (drain) drains.push(drain);
    const one = revise(before, maintenance && { maintenance }, context);
    if (!plan.rollout.states.has(one.node.name)) return one;
    if (pods instanceof Error) return needsPods(one, plan) ? withoutPointer(one, pods, context) : one;
    const step = kubeletStep(one, { pods, stops }, plan);
    if (step.drain && !drain) drains.push(step.drain);
    return step.pointer === one.decision.pointer ? one : revise(one, { pointer: step.pointer }, context);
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
  return typeof config === 'object' &&
    pointer?.revision === config.revision &&
    pointer.id !== node.pointer?.id
    ? [config]
    : [];
}
