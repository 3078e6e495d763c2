// A deployment's state, in the shape that `nodesync status -o json` prints.
import pMap from 'p-map';
import { countDeadLetters } from '../aws/dead-letters.ts';
import type { Deployment } from '../aws/deployment.ts';
import { clusterSettings, type Config } from '../model/api/config.ts';
import { connectionId } from '../model/api/connection.ts';
import { isoTime } from '../util/duration.ts';
import { isStale } from '../fleet/source-state.ts';
import { isPulled } from '../model/api/source.ts';
import type { Attention, ClusterStatus, Condition, Counts, Hold, Violation } from '../model/stored/status.ts';
import type { ClusterEntry, FleetState } from '../model/stored/items.ts';
import { chooseClusters } from './control.ts';

type Dated<T> = Omit<T, 'since'> & { since: string };

export interface ClusterView extends Counts {
  name: string;
  /** Null until the first pass. */
  reachable: boolean | null;
  /** False while no cluster source lists it. */
  known: boolean;
  connection: string | null;
  version: string | null;
  mode: 'enforce' | 'observe' | 'paused';
  wave: number;
  revision: number | null;
  /** Events that are stored and not yet applied. */
  pending: number;
  kubelet: {
    upToDate: number;
    needsRollout: number;
    failed: number;
    phases: ClusterStatus['kubelet'];
    blocked: string | null;
    paused: boolean;
    skip: string[];
  };
  lastSweep: string | null;
  credentialsExpire: string | null;
  hold: Dated<Hold> | null;
  conditions: Dated<Condition>[];
  violations: Violation[];
  attention: Attention[];
  attentionOmitted: number;
}

export interface FleetView {
  revision: number;
  paused: boolean;
  lastTick: string | null;
  /** Why the next wave has not started. */
  nextWaveWaitsFor: string | null;
  /** Messages in the dead-letter queue. */
  setAside: number;
  clusterSourceErrors: string[];
  sources: {
    name: string;
    lastRead: string | null;
    stale: boolean;
    machines: number | null;
    error: string | null;
    rejected: string[];
  }[];
  clusters: ClusterView[];
}

const timeOrNull = (time: number | undefined): string | null => (time === undefined ? null : isoTime(time));
const dated = <T extends { since: number }>(item: T): Dated<T> => ({ ...item, since: isoTime(item.since) });

export async function fleetStatus(deployment: Deployment, only: string | undefined): Promise<FleetView> {
  const [fleet, tick, entries] = await Promise.all([
    deployment.rules.fleet(),
    deployment.clusters.lastTick(),
    chooseClusters(deployment, only),
  ]);
  const config = await deployment.rules.config(fleet.revision);
  const sources = await pMap(
    config.sources.filter(({ spec }) => isPulled(spec)),
    async ({ name, spec }) => {
      const state = await deployment.sources.state(name);
      const { readAt, machines = null, error = null, rejected } = state;
      return {
        name,
        lastRead: timeOrNull(readAt),
        stale: isStale(spec, state, Date.now()),
        machines,
        error,
        rejected,
      };
    },
  );
  return {
    revision: fleet.revision,
    paused: fleet.paused,
    lastTick: timeOrNull(tick?.at),
    nextWaveWaitsFor: fleet.pins.length > 0 ? (tick?.waitingFor ?? 'the next tick') : null,
    setAside: await countDeadLetters(deployment),
    clusterSourceErrors: tick?.errors ?? [],
    sources,
    clusters: await pMap(entries, (entry) => clusterView(deployment, entry, fleet, config), {
      concurrency: 16,
    }),
  };
}

async function clusterView(
  { clusters, inventory }: Deployment,
  { name, status, control, binding }: ClusterEntry,
  fleet: FleetState,
  config: Config,
): Promise<ClusterView> {
  const { mode, wave, aliases } = clusterSettings(config, name);
  const [report, marks] = await Promise.all([clusters.report(name), inventory.pending([name, ...aliases])]);
  const { current = 0, failed = 0, unchanged, ...toCome } = status.kubelet;
  return {
    name,
    reachable: status.failure ? false : status.version === undefined ? null : true,
    known: binding !== undefined,
    connection: binding?.connection ? connectionId(binding.connection) : null,
    version: status.version ?? null,
    mode: fleet.paused || control.paused ? 'paused' : mode,
    wave,
    revision: status.revision ?? null,
    ...status.counts,
    pending: marks.length,
    kubelet: {
      upToDate: current,
      needsRollout: Object.values(toCome).reduce((a, b) => a + b, 0),
      failed,
      phases: status.kubelet,
      blocked: status.rolloutBlocked ?? null,
      paused: control.rollout.paused,
      skip: control.rollout.skip,
    },
    lastSweep: timeOrNull(status.sweptAt),
    credentialsExpire: timeOrNull(status.credentialsExpireAt),
    hold: status.hold ? dated(status.hold) : null,
    conditions: status.conditions.map(dated),
    violations: report.violations,
    attention: report.attention,
    attentionOmitted: report.attentionOmitted,
  };
}
