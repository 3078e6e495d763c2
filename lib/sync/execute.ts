import { partition } from 'es-toolkit';
import pMap from 'p-map';
import type { KubeApi } from '../kubernetes/api.ts';
import { asRefusal } from '../kubernetes/errors.ts';
import { publishKubeletConfig } from '../kubernetes/kubelet-configs.ts';
import type { PlanContext } from '../plan/context.ts';
import { revise, type NodePlan } from '../plan/diff/node.ts';
import { needsWrite } from '../plan/diff/patch.ts';
import { withoutPointer } from '../plan/disruption/drain.ts';
import type { ExecutionResult, Outcome } from '../plan/report/outcome.ts';
import type { ClusterPlan } from '../plan/snapshot.ts';
import type { KubeletConfig } from '../rules/kubelet.ts';
import type { Clock } from '../util/clock.ts';
import { SECOND } from '../util/duration.ts';
import { evictPods } from './evict.ts';
import { writeGainsFirst } from './handovers.ts';
import { writeAll } from './write-all.ts';
import type { Writer } from './write-node.ts';

/** How a caller takes part in carrying out a plan. */
export interface Execution {
  clock: Clock;
  /** Records what the guard must remember. It comes first, so that a crash can only make the guard stricter. */
  beforeWrites: (plan: ClusterPlan) => unknown;
  onOutcome: (outcome: Outcome, total: number) => void;
  /** Asked before each write and each drain. What is in flight is finished. */
  shouldStop?: () => boolean;
  /** Nodes with a higher number are written first. */
  urgency?: (plan: NodePlan) => number;
  /** By node name: earlier failures that are not worth another try. */
  failed?: ReadonlyMap<string, Outcome>;
  newEvents?: NewEvents;
}

/** Events that arrive while a long plan is being written, and go ahead of it. */
export interface NewEvents {
  areWaiting: () => boolean;
  /** Returns the nodes that it has dealt with, or undefined if the events make the plan out of date. */
  serve: (plan: ClusterPlan) => Promise<string[] | undefined>;
}

/** However fast events come, the writes go on for this long before they give way. */
const SHORTEST_STRETCH = SECOND / 4;

/** Carries out a plan's effects. A failure is returned with what was done before it. */
export async function execute(
  plan: ClusterPlan,
  api: KubeApi,
  execution: Execution,
): Promise<ExecutionResult> {
  const { context } = plan.snapshot;
  const outcomes = new Map(execution.failed);
  const waitingFor = new Map<string, string>();
  const drained = new Set(plan.drains.filter(({ evicts }) => evicts).map(({ node }) => node.name));
  const due = plan.nodes.filter((one) => needsWrite(one, context) && !outcomes.has(one.node.name));
  const writer: Writer = {
    api,
    context,
    shouldStop: () => execution.shouldStop?.() ?? false,
    onOutcome(outcome) {
      outcomes.set(outcome.plan.node.name, outcome);
      execution.onOutcome(outcome, due.length);
    },
  };
  const drainThenWrite = async (plans: NodePlan[]): Promise<boolean> => {
    for (const [name, obstacles] of await evictPods(plan.drains, writer)) waitingFor.set(name, obstacles);
    return writeAll(
      plans.map((one) => withDrainFailure(one, waitingFor.get(one.node.name), context)),
      writer,
    );
  };

  try {
    if (!context.readOnly) await execution.beforeWrites(plan);
    const published = await publishConfigMaps(plan, due, api);
    const ready = await writeGainsFirst(published, plan.guard.handovers, outcomes, writer);
    const [draining, others] = partition(ready, ({ node }) => drained.has(node.name));
    // Side by side, so that neither a slow eviction nor a long relabel delays the other.
    const ends = await Promise.allSettled([
      drainThenWrite(draining),
      writeInOrder(others, plan, writer, execution),
    ]);
    for (const end of ends) if (end.status === 'rejected') throw end.reason;
    return { outcomes, waitingFor, finished: ends.every((end) => end.status === 'fulfilled' && end.value) };
  } catch (failure) {
    if (!(failure instanceof Error)) throw failure;
    return { outcomes, waitingFor, finished: false, failure };
  }
}

/** Returns the plans, less the pointers to any ConfigMap that the cluster refused. */
async function publishConfigMaps(
  { configMaps, snapshot }: ClusterPlan,
  plans: NodePlan[],
  api: KubeApi,
): Promise<NodePlan[]> {
  const { context } = snapshot;
  const publish = async ({ revision, fields }: KubeletConfig): Promise<[string, unknown]> => [
    revision,
    await publishKubeletConfig(api, revision, fields, context.owner).catch(asRefusal),
  ];
  const refusals = new Map(await pMap(configMaps, publish, { concurrency: 8 }));
  return plans.map((one) => {
    const refusal = refusals.get(one.decision.pointer?.revision ?? '');
    return refusal instanceof Error ? withoutPointer(one, refusal, context) : one;
  });
}

/** Only the cluster's answers to the evictions can tell why a drain ran out of time. */
function withDrainFailure(plan: NodePlan, obstacles: string | undefined, context: PlanContext): NodePlan {
  const { pointer } = plan.decision;
  if (pointer?.drain !== 'failed' || !obstacles) return plan;
  return revise(plan, { pointer: { ...pointer, reason: `${pointer.reason ?? ''}: ${obstacles}` } }, context);
}

/**
 * Writes new pointers and drains first, because the budget was counted on nodes that will not stay as they are, and then
 * the most urgent nodes. Returns false if it was stopped, or if new events came in between.
 */
async function writeInOrder(
  plans: NodePlan[],
  plan: ClusterPlan,
  writer: Writer,
  { clock, urgency, newEvents }: Execution,
): Promise<boolean> {
  const rank = (one: NodePlan): number =>
    (one.decision.pointer ?? one.decision.maintenance) ? Number.MAX_VALUE : (urgency?.(one) ?? 0);
  const queue = new Map(
    plans
      .map((one) => ({ one, rank: rank(one) }))
      .sort((a, b) => b.rank - a.rank)
      .map(({ one }) => [one.node.name, one]),
  );
  for (let isUpToDate = true; ; isUpToDate = false) {
    const givesWayAt = clock.now() + SHORTEST_STRETCH;
    const isDone = await writeAll([...queue.values()], {
      ...writer,
      shouldStop: () => writer.shouldStop() || (clock.now() > givesWayAt && newEvents?.areWaiting() === true),
      onOutcome(outcome) {
        queue.delete(outcome.plan.node.name);
        writer.onOutcome(outcome);
      },
    });
    if (isDone) return isUpToDate;
    const served = writer.shouldStop() ? undefined : await newEvents?.serve(plan);
    if (!served) return false;
    for (const name of served) queue.delete(name);
  }
}
