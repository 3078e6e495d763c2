import type { Deployment } from '../aws/deployment.ts';
import { domainsOf } from '../store/placement-store.ts';
import { Rulebook } from '../rules/intent.ts';
import type { KubeApi } from '../kubernetes/api.ts';
import { listNodes } from '../kubernetes/nodes.ts';
import { clusterSettings, type Config } from '../model/api/config.ts';
import { milliseconds } from '../util/duration.ts';
import type { InventoryRecord } from '../model/api/machine.ts';
import type { Node } from '../model/k8s/node.ts';
import type { ClusterEntry } from '../model/stored/items.ts';
import { assign, type Scope } from '../plan/match/assign.ts';
import { assignNodes, type Assigned } from '../plan/plan-cluster.ts';
import { syncedAmong } from '../plan/match/node-index.ts';
import { placeOf, placePools, poolsOf } from '../placement/placement.ts';
import { revisionOf } from '../fleet/waves.ts';
import type { Survey } from './load-from-file.ts';

/** A cluster with its stored inventory, under the rules in force or under `proposed` ones. */
export async function surveyStored(
  deployment: Deployment,
  entry: ClusterEntry,
  proposed: Config | undefined,
  api: KubeApi | undefined,
): Promise<Survey> {
  const { rules, inventory, placements, guard, clusters, settings } = deployment;
  const revision = revisionOf(await rules.fleet(), entry.name);
  const inForce = new Rulebook(
    await rules.config(revision),
    entry.name,
    clusterSettings(await rules.current(), entry.name),
  );
  const rulebook = proposed ? new Rulebook(proposed, entry.name) : inForce;
  const { cluster } = rulebook;
  const [matches, records, decisions, recent] = await Promise.all([
    clusters.matches(entry.name),
    inventory.clusterRecords([entry.name, ...cluster.aliases]),
    placements.decisions(entry.name),
    guard.disruptions(
      entry.name,
      (entry.status.hold?.since ?? Date.now()) - milliseconds(cluster.guard.window),
    ),
  ]);
  const scopeOf = (book: Rulebook): Scope => ({
    rulebook: book,
    owner: settings.owner,
    takeOver: false,
    covers: () => true,
    placement: placePools(
      book.cluster,
      poolsOf(book.config, book.cluster),
      records.map(({ machine }) => machine),
      domainsOf(decisions),
    ),
  });

  const scope = scopeOf(rulebook);
  return {
    api,
    scope,
    assigned: api
      ? assignNodes(records, await listNodes(api), scope)
      : inferNodes(records, scopeOf(inForce), scope),
    guard: {
      recent,
      heldAtSize: entry.status.hold?.clusterSize,
      importing: new Set(),
      isApproved: () => false,
    },
    control: { ...entry.control.rollout, failedCanaries: entry.status.failedCanaries },
    context: {
      cluster,
      owner: settings.owner,
      revision,
      readOnly: cluster.mode === 'observe',
      wasSynced: syncedAmong(matches, entry.status.sweptAt),
      now: Date.now(),
    },
  };
}

/** Each machine's node as the rules in force would have left it. */
function inferNodes(records: InventoryRecord[], before: Scope, after: Scope): Assigned {
  const nodes = records.map((record) => {
    const { settings, kubelet } = before.rulebook.intentFor(
      record,
      placeOf(record.machine, before.placement),
    );
    const revision = typeof kubelet === 'object' ? kubelet.revision : null;
    const owned = Object.fromEntries([...settings.keys()].map((id) => [id, 0]));
    const node: Node = {
      name: record.machine.name,
      uid: record.key,
      resourceVersion: '',
      createdAt: 0,
      deleting: false,
      taints: [],
      addresses: [],
      podCidrs: [],
      capacity: {},
      kubeletVersion: '',
      unreadable: [],
      settings: new Map([...settings].map(([id, { value }]) => [id, value])),
      ownership: {
        v: 1,
        owner: before.owner,
        cluster: before.rulebook.cluster.name,
        machine: record.key,
        owned,
      },
      pointer: revision
        ? { v: 1, revision, id: '', soakSeconds: 0, at: new Date(0).toISOString(), basis: '' }
        : undefined,
      report: { v: 1, id: '', state: 'applied', current: revision, version: '' },
    };
    return {
      node,
      assignment: assign(node, record, after),
      kubeletBefore: typeof kubelet === 'object' ? kubelet.fields : {},
    };
  });
  return { nodes, awaited: [] };
}
