import type { ClusterStatus } from '../../model/stored/status.ts';
import { conditionsOf } from '../../plan/report/conditions.ts';
import type { StoredCluster } from '../../sync/load-from-table.ts';
import type { Invocation } from '../invocation.ts';

/** One message of the work queue, with what the table says of its cluster. */
export interface WakeUp {
  invocation: Invocation;
  cluster: StoredCluster;
  /** How many invocations in a row have led to this one. */
  chainDepth: number;
  startedAt: number;
}

/**
 * A pass may queue follow-up passes, up to this many in a row. After that the one-minute schedule continues the
 * work. Lambda's own detection of loops is off, so nothing else would end a chain.
 */
export const MAX_CHAIN_DEPTH = 5;

export function saveStatus(
  { invocation, cluster }: WakeUp,
  status: ClusterStatus,
  credentialWarning?: string,
): Promise<void> {
  const circumstances = { rivals: cluster.binding?.rivals ?? [], credentialWarning };
  const conditions = conditionsOf(status, circumstances, invocation.clock.now());
  return invocation.clusters.saveStatus(cluster.name, { ...status, conditions });
}

/** Stores a pass's status, and sends its follow-up wake-ups. `credentials` is given when they were read afresh. */
export async function saveAndFollowUp(
  wakeUp: WakeUp,
  { status, delays }: { status: ClusterStatus; delays: number[] },
  credentials?: { warning?: string },
): Promise<void> {
  const { invocation, cluster, chainDepth } = wakeUp;
  const mayFollowUp = chainDepth < MAX_CHAIN_DEPTH;
  if (mayFollowUp) await invocation.queues.wakeLater(cluster.name, delays, chainDepth + 1);
  // A chain that is too deep sends no follow-ups. The cluster stays due, so the schedule wakes it and sends them.
  const unsent = !mayFollowUp &&
    delays.length > 0 && { followUpsUntil: cluster.status.followUpsUntil, dueAt: invocation.clock.now() };
  const next = { ...status, ...unsent };
  await (credentials
    ? saveStatus(wakeUp, next, credentials.warning)
    : invocation.clusters.saveStatus(cluster.name, next));
}
