import type { PendingChange } from '../../store/inventory-store.ts';
import type { Connections, OpenCluster } from '../../clusters/connections.ts';
import { Rulebook } from '../../rules/intent.ts';
import { ClusterError } from '../../kubernetes/errors.ts';
import { clusterUid, serverVersion } from '../../kubernetes/identity.ts';
import { clusterSettings, type ClusterSettings, type Config } from '../../model/api/config.ts';
import { SECOND } from '../../util/duration.ts';
import type { ClusterStatus } from '../../model/stored/status.ts';
import type { ClusterEntry, FleetState, Wake } from '../../model/stored/items.ts';
import { someOf } from '../../util/text.ts';
import { conditionsOf } from '../../plan/report/conditions.ts';
import { backOff, isBackingOff, isDue, isOutdated, nextSweep } from '../../plan/report/schedule.ts';
import { revisionOf } from '../../fleet/waves.ts';
import { checkCluster } from './check.ts';
import { conclude } from './save-results.ts';
import { FullPass } from './full-pass.ts';
import type { Invocation } from '../invocation.ts';
import { Pass } from './pass.ts';
import { decidePlacement, publishPlacement } from './placement.ts';
import { quickPass } from './quick-pass.ts';
import { inheritFromAliases } from './rename.ts';

/** Lambda ends a chain of about 16 invocations, and a follow-up takes two. After this many, the tick takes over. */
const MOST_HOPS = 5;

/** Looks at one cluster and does whatever is due there. A cluster's failure is recorded, never thrown. */
export async function reconcile(wake: Wake, invocation: Invocation, connections: Connections): Promise<void> {
  const readAt = Date.now();
  const [fleet, entry] = await Promise.all([invocation.rules.fleet(), invocation.clusters.get(wake.cluster)]);
  const newest = await invocation.rules.config(fleet.revision);
  const cluster = clusterSettings(newest, wake.cluster);
  if (cluster.name !== wake.cluster) {
    // It is an alias now. Only the real name's message group may write to the cluster.
    await invocation.clusters.saveStatus(wake.cluster, undefined);
    return invocation.queues.wake([cluster.name], wake.hops + 1);
  }
  if (isBackingOff(entry, readAt)) return;
  if (await inheritFromAliases(invocation, entry, cluster.aliases))
    return invocation.queues.wake([entry.name], wake.hops + 1);

  const visit = new Visit({ wake, invocation, connections, fleet, entry, newest, cluster, readAt });
  try {
    await visit.run();
  } catch (thrown) {
    if (!(thrown instanceof ClusterError)) throw thrown;
    await visit.recordFailure(thrown);
  }
}

interface VisitInput {
  wake: Wake;
  invocation: Invocation;
  connections: Connections;
  fleet: FleetState;
  entry: ClusterEntry;
  /** The newest configuration, and the cluster's settings in it. The cluster's own rules may be older. */
  newest: Config;
  cluster: ClusterSettings;
  readAt: number;
}

class Visit {
  readonly #input: VisitInput;
  readonly #names: string[];

  constructor(input: VisitInput) {
    this.#input = input;
    this.#names = [input.cluster.name, ...input.cluster.aliases];
  }

  async run(): Promise<void> {
    const { invocation, entry, fleet } = this.#input;
    const request = entry.control.checkRequest;
    if (request > (entry.status.failure ?? entry.status).answered) {
      const findings = await checkCluster(() => this.#open(true), (await this.#rulebook()).config);
      await invocation.clusters.saveCheck(entry.name, { request, findings });
    }
    const marks = await invocation.inventory.pending(this.#names);
    const isServed = marks.length === 0 || (await this.#tryQuickly(marks));
    if (isServed && !isDue(entry, fleet, Date.now())) return;
    await this.#fully(marks.length > 0 ? await invocation.inventory.pending(this.#names) : marks);
  }

  async #tryQuickly(marks: PendingChange[]): Promise<boolean> {
    const { entry, fleet, cluster } = this.#input;
    // Beyond this, one listing is cheaper than a read for each node.
    const isFew =
      marks.length <=
      Math.min(Math.max(50, entry.status.counts.nodes / 20), 5 * (cluster.api.requestsPerSecond ?? Infinity));
    if (!isFew || isOutdated(entry, fleet) || entry.status.counts.outOfSync > 0) return false;
    try {
      const pass = await this.#pass(await this.#open(false));
      return !pass.context().readOnly && (await quickPass(pass, marks));
    } catch (thrown) {
      // The full pass reads the credentials afresh, which may be all that it takes.
      if (thrown instanceof ClusterError && !['timeout', 'throttled'].includes(thrown.fault)) return false;
      throw thrown;
    }
  }

  async #fully(marks: PendingChange[]): Promise<void> {
    const { invocation, entry, wake } = this.#input;
    const open = await this.#open(true);
    const [uid, version] = [await clusterUid(open.api), await serverVersion(open.api)];
    await this.#refuseSecondName(uid);

    const pass = await this.#pass(open);
    const { status, delays, clearMarks } = await conclude(pass, await new FullPass(pass, marks).run());
    const mayFollowUp = wake.hops < MOST_HOPS;
    if (mayFollowUp) await invocation.queues.wakeLater(entry.name, delays, wake.hops + 1);
    // Without them the cluster stays due, so that the next wake-up from outside the chain sends them.
    const unsent = !mayFollowUp &&
      delays.length > 0 && { followUpsUntil: entry.status.followUpsUntil, dueAt: Date.now() };
    await this.#save(
      { ...status, ...unsent, uid, version, credentialsExpireAt: open.expiresAt },
      open.warning,
    );
    await clearMarks();
    if (status.unfinished && wake.hops < 2 * MOST_HOPS)
      await invocation.queues.wake([entry.name], wake.hops + 1);
  }

  /** The message is acknowledged after this: a failed one would lock the cluster's group for minutes. */
  async recordFailure({ fault, message }: ClusterError): Promise<void> {
    const { invocation, entry, wake, readAt } = this.#input;
    const isUnknown = fault === 'unknown';
    const rulebook = await this.#rulebook();
    const records =
      isUnknown || rulebook.config.pools.length > 0
        ? await invocation.inventory.clusterRecords(this.#names)
        : [];
    if (isUnknown && records.length === 0) {
      await invocation.inventory.clearPending(await invocation.inventory.pending(this.#names));
      return invocation.clusters.saveStatus(entry.name, undefined);
    }
    // Provisioners need their decisions before there is a cluster to reach.
    const placement = await decidePlacement(
      invocation,
      rulebook,
      records.map(({ machine }) => machine),
    );
    if (placement.size > 0) await publishPlacement(invocation, entry.name);

    const since = entry.status.failure?.since ?? readAt;
    // Asking again cannot make a cluster known. It waits only to gather a burst of events into one look.
    const gathering = wake.hops === 0 ? backOff(0) : 0;
    const wait = isUnknown ? gathering : backOff(Date.now() - since);
    const failure = { fault, message, since, answered: entry.control.requests, retryAt: Date.now() + wait };
    const unknown = isUnknown && {
      counts: { ...entry.status.counts, awaited: records.length },
      dueAt: nextSweep(rulebook.cluster, Date.now()),
    };
    invocation.telemetry.log.warn('cluster failed', { cluster: entry.name, fault, cause: message });
    await this.#save({ ...entry.status, ...unknown, failure });
    if (wait > 0 && wake.hops < MOST_HOPS)
      await invocation.queues.wakeLater(entry.name, [Math.ceil(wait / SECOND)], wake.hops + 1);
  }

  #save(status: ClusterStatus, credentialWarning?: string): Promise<void> {
    const { invocation, entry } = this.#input;
    const conditions = conditionsOf(
      status,
      { rivals: entry.binding?.rivals ?? [], credentialWarning },
      Date.now(),
    );
    return invocation.clusters.saveStatus(entry.name, { ...status, conditions });
  }

  async #open(isFresh: boolean): Promise<OpenCluster> {
    const { connections, cluster, entry } = this.#input;
    if (!entry.binding)
      throw new ClusterError(
        entry.name,
        'unknown',
        'no cluster source lists it; its machines are kept until one does',
      );
    if (!entry.binding.connection) {
      const cause = `${someOf(entry.binding.rivals)} all have this name; choose one with a Cluster's connection`;
      throw new ClusterError(entry.name, 'duplicate', cause);
    }
    return connections.open(cluster, entry.binding.connection, isFresh);
  }

  async #rulebook(): Promise<Rulebook> {
    const { invocation, fleet, cluster } = this.#input;
    return new Rulebook(
      await invocation.rules.config(revisionOf(fleet, cluster.name)),
      cluster.name,
      cluster,
    );
  }

  async #pass({ api }: OpenCluster): Promise<Pass> {
    const { invocation, entry, fleet, readAt } = this.#input;
    return new Pass({
      invocation,
      entry,
      fleet,
      readAt,
      api,
      revision: revisionOf(fleet, entry.name),
      rulebook: await this.#rulebook(),
    });
  }

  /** Two names for one cluster would mean two passes at once. The first keeps it, unless a `connection` says otherwise. */
  async #refuseSecondName(uid: string): Promise<void> {
    const { invocation, entry, newest, cluster } = this.#input;
    const yields = async (holder: string): Promise<boolean> => {
      const { binding, status } = await invocation.clusters.get(holder);
      const isOverruled =
        cluster.connection !== undefined && clusterSettings(newest, holder).connection === undefined;
      return !binding || (status.uid ?? uid) !== uid || isOverruled;
    };
    const holder = await invocation.clusters.claimIdentity(uid, entry.name, yields);
    if (holder === entry.name) return;
    throw new ClusterError(
      entry.name,
      'duplicate',
      `it is the same cluster as ${holder}; choose a name with a Cluster's connection`,
    );
  }
}
