// The engine. Events, sweeps, `plan`, `apply` and `release` all come through `sync`.
import type { KubeApi } from '../kubernetes/api.ts';
import type { Workloads } from '../model/k8s/workloads.ts';
import { nodesToInspect, planDrains } from '../plan/disruption/drain.ts';
import { draftCluster, planCluster } from '../plan/plan-cluster.ts';
import { draftKnownNodes, planKnownNodes } from '../plan/plan-known-nodes.ts';
import { NOT_EXECUTED } from '../plan/report/outcome.ts';
import { summarize, type Summary } from '../plan/report/summary.ts';
import type { ClusterPlan, Snapshot } from '../plan/snapshot.ts';
import { execute, type Execution } from './execute.ts';
import { readImpactModel, readPodStops, readPodsOn, withResizes } from './read-for-plan.ts';

/** Where a cluster's snapshot comes from: a deployment's table, or an inventory file. */
export interface Loader {
  load: () => Promise<Snapshot>;
  /** Absent when the cluster is out of reach, and its nodes are inferred. */
  api?: KubeApi;
}

export interface ReadAhead {
  /** A listing of every pod, made while events were still being served. */
  allWorkloads?: Promise<Workloads>;
}

/** Brings one cluster in line with its inventory and rules. Without `execution` it only looks. */
export async function sync(loader: Loader & ReadAhead, execution?: Execution): Promise<Summary> {
  const snapshot = await loader.load();
  const plan = await makePlan(snapshot, loader, execution);
  const result = loader.api && execution ? await execute(plan, loader.api, execution) : NOT_EXECUTED;
  return summarize(plan, result);
}

/** Each stage of planning is pure. Between them, what the next stage needs is read. */
async function makePlan(
  snapshot: Snapshot,
  { api, allWorkloads }: Loader & ReadAhead,
  execution?: Execution,
): Promise<ClusterPlan> {
  const { partial } = snapshot;
  const draft = partial ? draftKnownNodes(snapshot, partial) : await withResizes(draftCluster(snapshot), api);
  const pods = await readImpactModel(draft, api, allWorkloads);
  const plan = partial ? planKnownNodes(draft, partial, pods) : planCluster(draft, pods);
  const podsByNode = await readPodsOn(nodesToInspect(plan), api, execution?.clock);
  return planDrains(plan, podsByNode, await readPodStops(plan, podsByNode, api));
}
