import type { Deployment } from '../aws/deployment.ts';
import { revisionOf } from '../fleet/waves.ts';
import { clusterSettings, namesOf } from '../model/api/config.ts';
import type { ClusterEntry, FleetState } from '../model/stored/items.ts';
import { placeRecords, poolsOf } from '../placement/placement.ts';
import type { PlanContext } from '../plan/context.ts';
import { importingMachines, mayBeImporting } from '../plan/guard/imports.ts';
import { syncedAmong, type NodeIndex } from '../plan/match/node-index.ts';
import type { Snapshot } from '../plan/snapshot.ts';
import { Rulebook } from '../rules/intent.ts';
import { recordsAmong, type ClusterCopies } from '../store/inventory-store.ts';
import { milliseconds } from '../util/duration.ts';

/** What the table says of a cluster before any of its machines or nodes is read. */
export interface StoredCluster extends ClusterEntry {
  fleet: FleetState;
  ruleRevision: number;
  rulebook: Rulebook;
  /** Its name and its aliases. */
  names: string[];
}

/** A cluster's rules may be older than the newest, which alone decide its names. */
export async function readCluster(
  { rules }: Deployment,
  entry: ClusterEntry,
  fleet: FleetState,
): Promise<StoredCluster> {
  const ruleRevision = revisionOf(fleet, entry.name);
  const newest = clusterSettings(await rules.config(fleet.revision), entry.name);
  const rulebook = new Rulebook(await rules.config(ruleRevision), entry.name, newest);
  return { ...entry, fleet, ruleRevision, rulebook, names: namesOf(rulebook.cluster) };
}

export const isReadOnly = ({ fleet, control, rulebook }: StoredCluster): boolean =>
  fleet.paused || control.paused || rulebook.cluster.mode === 'observe';

/** While a hold stands, its window stands still, so that waiting does not lift it. */
export const windowStart = ({ status, rulebook }: StoredCluster, now: number): number =>
  (status.hold?.since ?? now) - milliseconds(rulebook.cluster.guard.window);

/** The machines and nodes to plan: all of a cluster's, or with `partial`, those of a few events. */
export interface Subjects extends Pick<Snapshot, 'nodes' | 'partial'> {
  copies: ClusterCopies;
  /** A time before the copies were read. */
  readAt: number;
  index: NodeIndex;
}

/** Adds what the table remembers: placements, the guard's window, approvals and open imports. */
export async function loadFromTable(
  deployment: Deployment,
  cluster: StoredCluster,
  { copies, readAt, index, nodes, partial }: Subjects,
): Promise<Snapshot> {
  const { guard, imports, placements, settings, clock } = deployment;
  const { name, names, status, control, rulebook, ruleRevision } = cluster;
  const [recent, approval, openImports, decisions] = await Promise.all([
    guard.disruptions(names, windowStart(cluster, clock.now())),
    guard.approval(name),
    [...copies.values()].some((copy) => mayBeImporting(copy, readAt)) ? imports.openAt(readAt) : undefined,
    poolsOf(rulebook.config, rulebook.cluster).length > 0 ? placements.domains(name) : undefined,
  ]);
  const records = recordsAmong(copies);
  const approved = new Set(approval?.value.fingerprints);
  const context: PlanContext = {
    rulebook,
    cluster: rulebook.cluster,
    // A pool's first placement needs all of its machines.
    placement: placeRecords(rulebook, partial ? [] : records, decisions),
    owner: settings.owner,
    ruleRevision,
    readOnly: isReadOnly(cluster),
    takeOver: control.takeOverRequest > status.answered,
    covers: () => true,
    wasSynced: syncedAmong(index, status.sweptAt),
    now: clock.now(),
  };
  return {
    context,
    records,
    nodes,
    partial,
    guard: {
      recent,
      importing: openImports
        ? importingMachines(copies, openImports, readAt, status.deferredSince)
        : new Set(),
      heldAtSize: status.hold?.clusterSize,
      isApproved: (fingerprint) => approved.has(fingerprint),
      approvedIds: new Set(approval?.value.ids),
      approvedAt: approval?.seq,
    },
    rollout: { ...control.rollout, failedCanaries: status.failedCanaries },
  };
}
