import { uniq } from 'es-toolkit';
import pMap from 'p-map';
import { heldKeysOf } from '../../fleet/rollback.ts';
import { getNode } from '../../kubernetes/nodes.ts';
import type { ClusterLabelCounts } from '../../model/stored/guard.ts';
import { nodeOfKey } from '../../model/stored/items.ts';
import { recordOf } from '../../plan/diff/node.ts';
import { holdersFromCounts } from '../../plan/guard/label-holders.ts';
import { HELD, type NodeIndex } from '../../plan/match/node-index.ts';
import { isOutdated } from '../../plan/report/schedule.ts';
import type { Summary } from '../../plan/report/summary.ts';
import type { PartialView } from '../../plan/snapshot.ts';
import { recordsAmong, type PendingChange } from '../../store/inventory-store.ts';
import { isReadOnly, type StoredCluster } from '../../sync/load-from-table.ts';
import { milliseconds } from '../../util/duration.ts';
import type { Pass } from './pass.ts';

/** Whether the last full pass still holds, and the events are too few to make a listing cheaper. */
export function mayUseFastPath(cluster: StoredCluster, events: number): boolean {
  const { counts } = cluster.status;
  const { requestsPerSecond = Infinity } = cluster.rulebook.cluster.api;
  const isFew = events <= Math.min(Math.max(50, counts.nodes / 20), 5 * requestsPerSecond);
  return isFew && counts.outOfSync === 0 && !isOutdated(cluster, cluster.fleet) && !isReadOnly(cluster);
}

/**
 * Serves events with one read and one write of each node. Returns those that concern no machine with a known
 * node, or undefined if any needs a full pass.
 */
export async function syncKnownNodes(
  pass: Pass,
  events: PendingChange[],
): Promise<PendingChange[] | undefined> {
  const { inventory, clusters, clock } = pass.invocation;
  const { name, names } = pass.cluster;
  const changed = uniq(events.map(({ key }) => key)).filter((key) => nodeOfKey(key) === undefined);
  if (changed.length === 0) return events;
  const readAt = clock.now();
  const [copies, index, counts] = await Promise.all([
    inventory.copies(names, changed),
    clusters.index(name, changed),
    clusters.labelCounts(name),
  ]);
  const nodeNames = recordsAmong(copies).flatMap(({ key }) => index.get(key)?.[0] ?? []);
  const nodes = (await pMap(nodeNames, (node) => getNode(pass.api, node))).filter(
    (node) => node !== undefined,
  );

  const partial = partialView(pass.cluster, changed, index, counts, readAt);
  const served = servedMachines(await pass.sync({ copies, readAt, index, nodes, partial }, events));
  await Promise.all([
    inventory.clearPending(events.filter(({ key }) => served.has(key))),
    pass.emitNodeEvents(),
  ]);
  const hadNode = (key: string): boolean => index.has(key) && Boolean(copies.get(key)?.machine);
  // An event may have put a held node right.
  const needsFullPass = (key: string): boolean =>
    index.get(key)?.[1].startsWith(HELD) === true || (hadNode(key) && !served.has(key));
  return changed.some(needsFullPass) ? undefined : events.filter(({ key }) => !served.has(key));
}

export function partialView(
  { status, rulebook }: StoredCluster,
  changed: string[],
  index: NodeIndex,
  counts: ClusterLabelCounts,
  readAt: number,
): PartialView {
  // The counts know nothing of later losses, so they hold only while the guard's window has all of those.
  const areCountsGood = (status.sweptAt ?? 0) >= readAt - milliseconds(rulebook.cluster.guard.window);
  return {
    changed,
    index,
    lacksNodes: true,
    holders: areCountsGood ? holdersFromCounts(status.counts.nodes, counts.all) : undefined,
    openHolders: holdersFromCounts(status.counts.nodes, counts.open),
    heldKeys: heldKeysOf(status),
  };
}

/** The machines whose node is now as it should be, each with that node's name. */
export function servedMachines({ nodes }: Summary): Map<string, string> {
  return new Map(
    nodes.flatMap(({ plan, state, outcome }): [string, string][] => {
      const key = recordOf(plan)?.key;
      return key !== undefined && state === 'inSync' && !outcome?.problem ? [[key, plan.node.name]] : [];
    }),
  );
}
