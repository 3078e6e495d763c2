// Takes one node through its kubelet change: makes room before the restart, and judges the pods after it.
// The state is in the node's pointer. `drain: started` cordons the node and keeps the agent waiting.
import { admit, allocatableOf } from '../../kubelet/admission.ts';
import type { Node } from '../../model/k8s/node.ts';
import { podName, type Pod } from '../../model/k8s/pod.ts';
import type { Pointer } from '../../model/stored/kubelet-annotations.ts';
import { CORDON } from '../../model/stored/ownership.ts';
import { milliseconds } from '../../util/duration.ts';
import { someOf } from '../../util/text.ts';
import { isManaged, type Decision, type NodePlan } from '../diff/node.ts';
import { podsToLeave } from '../disruption/leaving.ts';
import { fitsNode } from '../impact/impact.ts';
import type { ClusterPlan, Drain } from '../snapshot.ts';
import { isRevert } from './node-state.ts';
import { judgePods, mayHaveLostPods, startWatching, type Evidence } from './pod-health.ts';
import { agentState, isOverdue, pointerId, progressOf } from './progress.ts';

interface Step {
  pointer: Decision['pointer'];
  drain?: Drain;
}

type Stage = 'hand-out' | 'drain' | 'verdict';

function stageOf({ node, decision }: NodePlan, { rollout, snapshot }: ClusterPlan): Stage | undefined {
  const { cluster, now } = snapshot.context;
  const state = rollout.states.get(node.name);
  if (!state || decision.pointer === null || !isManaged(decision.assignment)) return undefined;
  // A way back must not wait for a drain, and mostly needs no restart.
  if (decision.pointer) return isRevert(state) ? undefined : 'hand-out';
  // A node that has lost its target half-way finishes what it began, rather than stay cordoned.
  const goesOn = ['draining', 'unchanged', 'failed'].includes(state.phase);
  if (goesOn && progressOf(node, cluster.rollout, now).state === 'draining') return 'drain';
  return node.pointer?.watching && ['soaking', 'applied'].includes(agentState(node) ?? '')
    ? 'verdict'
    : undefined;
}

export function needsPods(one: NodePlan, plan: ClusterPlan): boolean {
  const stage = stageOf(one, plan);
  return stage === 'drain'
    ? one.node.pointer?.drain !== undefined && one.node.settings.has(CORDON)
    : stage !== undefined;
}

/** The verdict on this node needs the kubelet's Events as well. */
export function needsPodStops(one: NodePlan, pods: Pod[], plan: ClusterPlan): boolean {
  const { pointer } = one.node;
  return pointer !== undefined && stageOf(one, plan) === 'verdict' && mayHaveLostPods(pointer, pods);
}

/** `pods` is undefined if they were not read. */
export function kubeletStep(one: NodePlan, { pods, stops }: Partial<Evidence>, plan: ClusterPlan): Step {
  const [{ node, decision }, stage] = [one, stageOf(one, plan)];
  if (needsPods(one, plan) && !pods) return { pointer: undefined };
  if (decision.pointer) return handOut(one, decision.pointer, stage && pods, plan);
  if (!node.pointer || decision.pointer === null) return { pointer: decision.pointer };
  if (stage === 'drain') return drainStep(node, node.pointer, pods ?? [], plan);
  if (stage === 'verdict') return { pointer: verdict(node, node.pointer, { pods: pods ?? [], stops }, plan) };

  const phase = plan.rollout.states.get(node.name)?.phase;
  if (node.pointer.drain === 'started' && phase === 'skipped')
    return { pointer: { ...touched(node.pointer, plan), drain: 'failed', reason: 'the node was skipped' } };
  // The rules have left the harmful revision, so the node is like any other again.
  return {
    pointer: node.pointer.harmed && phase === 'current' ? { ...node.pointer, harmed: undefined } : undefined,
  };
}

const touched = (pointer: Pointer, { snapshot }: ClusterPlan): Pointer => ({
  ...pointer,
  at: new Date(snapshot.context.now).toISOString(),
});

function handOut(one: NodePlan, bare: Pointer, pods: Pod[] | undefined, plan: ClusterPlan): Step {
  const { node, changes, isStarting } = one;
  const { now } = plan.snapshot.context;
  const isOriginal = !node.pointer && !node.report?.current;
  const pointer = { ...bare, original: isOriginal ? allocatableOf(node) : node.pointer?.original };
  if (!pods) return { pointer };

  const room = plan.resizes?.rooms.get(node.name);
  const fixed = room ? admit(pods, room.most).unfit.filter((pod) => pod.staysOnNode && !pod.terminating) : [];
  if (fixed.length > 0) {
    const reason = `it leaves no room for ${someOf(fixed.map(podName))}, which cannot move`;
    return { pointer: { ...pointer, drain: 'failed', reason } };
  }
  // A restarted kubelet also kills the pods whose selector its labels no longer meet.
  const settings = new Map(node.settings);
  for (const { id, after } of changes) {
    if (after === undefined) settings.delete(id);
    else settings.set(id, after);
  }
  const movable = podsToLeave(pods, node, now);
  const staysAdmitted = movable.every((pod) => fitsNode(pod, { name: node.name, settings }));
  // Even if its pods fit now, the cordon must keep others from taking the room that is about to go.
  const mustBeCordoned = room && (!isStarting || movable.length > 0);
  if (staysAdmitted && !mustBeCordoned)
    return { pointer: { ...pointer, watching: startWatching(node, pods, now) } };
  const started: Pointer = { ...pointer, drain: 'started', room: staysAdmitted ? room?.least : undefined };
  return { pointer: started, drain: drainOf(node, started, pods, false) };
}

function drainOf(node: Node, { room, at }: Pointer, pods: Pod[], evicts: boolean): Drain {
  const leaving = podsToLeave(room ? admit(pods, room).unfit : pods, node, room ? Infinity : Date.parse(at));
  return { node, reason: 'kubelet', pods: leaving, evicts };
}

function drainStep(node: Node, pointer: Pointer, pods: Pod[], plan: ClusterPlan): Step {
  const { cluster, now } = plan.snapshot.context;
  const next = touched(pointer, plan);
  // The agent has asked, and needs the whole node.
  if (!pointer.drain) return { pointer: { ...next, drain: 'started', room: undefined, watching: undefined } };

  const drain = drainOf(node, pointer, pods, node.settings.has(CORDON));
  if (drain.evicts && drain.pods.length === 0) {
    const watching = pointer.harmed ? undefined : startWatching(node, pods, now);
    // `done` tells the agent that the node is empty. If we only made room, it may still ask for that.
    return { pointer: { ...next, drain: pointer.room ? undefined : 'done', watching } };
  }
  const { drainTimeout } = cluster.rollout;
  const hasTimedOut = now >= Date.parse(pointer.at) + milliseconds(drainTimeout);
  const reason = `not drained within ${drainTimeout}${drain.evicts ? '' : ': the node could not be cordoned'}`;
  return { pointer: hasTimedOut ? { ...next, drain: 'failed', reason } : undefined, drain };
}

/** Harm ends the soak early. To the agent, the way back is a change like any other. */
function verdict(node: Node, pointer: Pointer, evidence: Evidence, plan: ClusterPlan): Pointer | undefined {
  const { cluster, now } = plan.snapshot.context;
  const found = judgePods(node, pointer, evidence, {
    now,
    isOverdue: isOverdue(pointer, cluster.rollout, now),
  });
  if (typeof found === 'string')
    return found === 'well' && agentState(node) === 'applied'
      ? { ...pointer, watching: undefined }
      : undefined;
  const { v, revision, basis, canary, soakSeconds, retries, original, watching, at } = touched(pointer, plan);
  return {
    v,
    revision: watching?.previous ?? null,
    id: pointerId(node, now),
    basis: 'revert',
    harmed: { revision, basis, canary, reason: found.harm },
    soakSeconds,
    retries,
    original,
    at,
  };
}
