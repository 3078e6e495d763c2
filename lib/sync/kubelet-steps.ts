// The parts of a rollout that need more than the Nodes: ConfigMaps and pods.
import pMap from 'p-map';
import type { KubeletConfig } from '../rules/kubelet.ts';
import type { KubeApi } from '../kubernetes/api.ts';
import { ClusterError, RequestError } from '../kubernetes/errors.ts';
import { collectKubeletConfigs, publishKubeletConfig } from '../kubernetes/kubelet-configs.ts';
import { evict, podsOn } from '../kubernetes/pods.ts';
import { SECOND, milliseconds } from '../util/duration.ts';
import type { Pointer } from '../model/stored/kubelet-annotations.ts';
import type { Node } from '../model/k8s/node.ts';
import { CORDON } from '../model/stored/ownership.ts';
import { error } from '../util/problem.ts';
import { someOf } from '../util/text.ts';
import type { ClusterPlan } from '../plan/plan-cluster.ts';
import { progressOf } from '../plan/rollout/progress.ts';
import { planNode, type NodePlan, type PlanContext } from '../plan/diff/node.ts';
import { strandedPods } from '../plan/disruption/pods.ts';
import { isRevert, type NodeRolloutState } from '../plan/rollout/node-state.ts';

/** A cluster that was joined for labels only refuses these requests, and its labels must flow regardless. */
const isRefusal = (thrown: unknown): thrown is Error =>
  thrown instanceof RequestError || (thrown instanceof ClusterError && thrown.fault === 'forbidden');

/** Hand-outs that a slow or rate-limited cluster leaves no time for go with the next pass. */
const TIME_TO_PREPARE = 10 * SECOND;

/** Publishes what is about to be handed out, and moves drains on. Returns the plans with their final pointers. */
export async function prepareRollout(
  api: KubeApi,
  { nodes, rollout }: ClusterPlan,
  context: PlanContext,
): Promise<NodePlan[]> {
  if (context.readOnly || rollout.states.size === 0) return nodes;
  const endsAt = Date.now() + TIME_TO_PREPARE;
  const published = new Map<string, Promise<void>>();
  const publish = ({ revision, fields }: KubeletConfig): Promise<void> => {
    const once = published.get(revision) ?? publishKubeletConfig(api, revision, fields, context.owner);
    published.set(revision, once);
    return once;
  };

  const prepare = async (plan: NodePlan): Promise<NodePlan> => {
    const [rolloutState, handed] = [rollout.states.get(plan.node.name), plan.decision.pointer];
    const withPointer = (pointer: typeof handed): NodePlan =>
      pointer === handed ? plan : planNode(plan.node, { ...plan.decision, pointer }, context);
    if (!rolloutState || handed === null) return plan;
    if (Date.now() > endsAt) return withPointer(undefined);
    try {
      return withPointer(
        handed
          ? await handOut(api, plan, handed, rolloutState, publish)
          : await drain(api, plan, rolloutState, context),
      );
    } catch (thrown) {
      if (!isRefusal(thrown)) throw thrown;
      const without = withPointer(undefined);
      return {
        ...without,
        problems: [...without.problems, error('denied', `kubelet configuration: ${thrown.message}`)],
      };
    }
  };
  return pMap(nodes, prepare, { concurrency: Math.min(context.cluster.api.concurrency, 8) });
}

async function handOut(
  api: KubeApi,
  plan: NodePlan,
  pointer: Pointer,
  rolloutState: NodeRolloutState,
  publish: (config: KubeletConfig) => Promise<void>,
): Promise<Pointer> {
  const { assignment } = plan.decision;
  if (assignment.role === 'matched' && typeof assignment.intent.kubelet === 'object')
    await publish(assignment.intent.kubelet);
  // A way back must not wait for a drain, and mostly needs no restart.
  if (isRevert(rolloutState)) return pointer;
  const stranded = strandedPods(await podsOn(api, plan.node.name), plan);
  return stranded.length > 0 ? { ...pointer, drain: 'started' } : pointer;
}

/** One step: ask for the cordon, evict, or give the verdict. Returns the pointer if it changes. */
async function drain(
  api: KubeApi,
  { decision }: NodePlan,
  rolloutState: NodeRolloutState,
  { cluster, now }: PlanContext,
): Promise<Pointer | undefined> {
  const { node, phase } = rolloutState;
  const { pointer } = node;
  const at = new Date(now).toISOString();
  if (pointer?.drain === 'started' && phase === 'skipped')
    return { ...pointer, at, drain: 'failed', reason: 'the node was skipped' };
  // A node that has lost its target half-way finishes what it began, rather than stay cordoned.
  const isLeftOver = phase === 'unchanged' && ['matched', 'orphaned'].includes(decision.assignment.role);
  const goesOn =
    phase === 'draining' || (isLeftOver && progressOf(node, cluster.rollout, now).state === 'draining');
  if (!pointer || !goesOn) return undefined;
  if (!pointer.drain) return { ...pointer, at, drain: 'started' };

  const obstacles = node.settings.has(CORDON)
    ? await evictAll(api, node)
    : ['the node could not be cordoned'];
  if (obstacles.length === 0) return { ...pointer, at, drain: 'done' };
  rolloutState.detail = `waiting for ${someOf(obstacles, 3)}`;
  const { drainTimeout } = cluster.rollout;
  if (now < Date.parse(pointer.at) + milliseconds(drainTimeout)) return undefined;
  return {
    ...pointer,
    at,
    drain: 'failed',
    reason: `not drained within ${drainTimeout}: ${someOf(obstacles, 3)}`,
  };
}

/** Returns the pods that are still there, those that may not go first. */
async function evictAll(api: KubeApi, node: Node): Promise<string[]> {
  const pods = (await podsOn(api, node.name)).filter(({ staysOnNode }) => !staysOnNode);
  const refusals = await pMap(pods, async (pod) => (pod.terminating ? undefined : evict(api, pod)), {
    concurrency: 8,
  });
  const names = pods.map(({ namespace, name }) => `pod ${namespace}/${name}`);
  const blocked = names.flatMap((name, index) => (refusals[index] ? [`${name} (${refusals[index]})`] : []));
  return [...blocked, ...names.filter((_, index) => !refusals[index])];
}

/** Deletes the revisions that no node points to or could roll back to. */
export async function collectRevisions(api: KubeApi, nodes: Node[], owner: string): Promise<void> {
  if (nodes.some(({ unreadable }) => unreadable.length > 0)) return;
  const inUse = nodes.flatMap(({ pointer, report }) =>
    [pointer?.revision ?? [], report?.current ?? []].flat(),
  );
  await collectKubeletConfigs(api, inUse, owner).catch((thrown: unknown) => {
    if (!isRefusal(thrown)) throw thrown;
  });
}
