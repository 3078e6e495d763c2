import { hasControlPlaneRole } from '../../rules/platform9.ts';
import { SECOND } from '../../util/duration.ts';
import { hashText } from '../../util/hash.ts';
import type { Node } from '../../model/k8s/node.ts';
import { kubeletTarget } from '../plan-cluster.ts';
import type { NodePlan, PlanContext } from '../diff/node.ts';

/** By machine key: the node's name, and what the last full pass concluded. */
export type NodeIndex = Map<string, [node: string, conclusion: string]>;

/** Only nodes that were in sync are among the matches. A Node that was created since is another one. */
export function syncedAmong(matches: NodeIndex, sweptAt = 0): (node: Node) => boolean {
  const names = new Set([...matches.values()].map(([name]) => name));
  // Creation times are cut to the second.
  return ({ name, createdAt }) => names.has(name) && createdAt + SECOND <= sweptAt;
}

/**
 * A hash of everything about a matched node that needs the whole cluster in view: the match, placement, the
 * rollout, and what `status` says. While it stays the same, an event needs only that one node.
 */
export function fastPathKey(
  { node, decision: { assignment }, problems }: NodePlan,
  context: PlanContext,
): string | undefined {
  if (assignment.role !== 'matched') return undefined;
  const { name, providerId, addresses, pool, zone, host, roles } = assignment.record.machine;
  const isPlaced = context.cluster.failureDomains.length > 0;
  const place = isPlaced && [pool, zone, host, hasControlPlaneRole(roles)];
  const kubelet = kubeletTarget(assignment, context)?.revision;
  return hashText(JSON.stringify([node.uid, name, providerId, addresses, place, kubelet, problems]), 10);
}
