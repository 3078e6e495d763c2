import { uniq } from 'es-toolkit';
import pMap from 'p-map';
import { heldKeysOf, holdsOf } from '../../fleet/rollback.ts';
import { getNode } from '../../kubernetes/nodes.ts';
import { recordOf } from '../../plan/diff/node.ts';
import { holdersFromCounts } from '../../plan/guard/label-holders.ts';
import { HELD } from '../../plan/match/node-index.ts';
import { isOutdated } from '../../plan/report/schedule.ts';
import type { Summary } from '../../plan/report/summary.ts';
import type { PartialView } from '../../plan/snapshot.ts';
import { recordsAmong, type PendingChange } from '../../store/inventory-store.ts';
import { isReadOnly, type StoredCluster } from '../../sync/load-from-table.ts';
import { milliseconds } from '../../util/duration.ts';
import type { Pass } from './pass.ts';

/** Whether the last full pass still holds, and the events are too few to make a listing cheaper. */
export function mayUseFastPath(cluster: StoredCluster, events: PendingChange[]): boolean {
  const { counts } = cluster.status;
  const { requestsPerSecond = Infinity } = cluster.rulebook.cluster.api;
  const isFew = events.length <= Math.min(Math.max(50, counts.nodes / 20), 5 * requestsPerSecond);
  return isFew && counts.outOfSync === 0 && !isOutdated(cluster, cluster.fleet) && !isReadOnly(cluster);
}

/** Serves events with one read and one write of each node. Returns false if any needs a full pass. */
export async function syncKnownNodes(pass: Pass, events: PendingChange[]): Promise<boolean> {
  const { inventory, clusters, guard, clock } = pass.invocation;
  const { name, names, status, rulebook } = pass.cluster;
  const changed = uniq(events.map(({ key }) => key));
  const readAt = clock.now();
  const [copies, index, counts] = await Promise.all([
    inventory.copies(names, changed),
    clusters.index(name, changed),
    guard.labelCounts(name),
  ]);
  const nodeNames = recordsAmong(copies).flatMap(({ key }) => index.get(key)?.[0] ?? []);
  const nodes = (await pMap(nodeNames, (node) => getNode(pass.api, node))).filter(
    (node) => node !== undefined,
  );

  // The counts know nothing of later losses, so they hold only while the guard's window has all of those.
  const areCountsGood = (status.sweptAt ?? 0) >= readAt - milliseconds(rulebook.cluster.guard.window);
  const partial: PartialView = {
    changed,
    index,
    lacksNodes: true,
    holders: areCountsGood ? holdersFromCounts(status.counts.nodes, counts.all) : undefined,
    openHolders: holdersFromCounts(status.counts.nodes, counts.open),
    heldKeys: heldKeysOf(status),
  };
  const served = servedMachines(await pass.sync({ copies, readAt, index, nodes, partial }, events));
  await Promise.all([
    inventory.clearPending(events.filter(({ key }) => served.has(key))),
    pass.emitNodeEvents(),
  ]);
  // The event may have put a held node right, or given a stranded workload another node.
  const mayClearHold =
    changed.some((key) => index.get(key)?.[1].startsWith(HELD)) ||
    holdsOf(status).some(({ strands }) => strands);
  return served.size === changed.length && !mayClearHold;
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
