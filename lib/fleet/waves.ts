import { uniq } from 'es-toolkit';
import { clusterSettings, type Config } from '../model/api/config.ts';
import type { ClusterEntry, FleetState } from '../model/stored/items.ts';
import type { ClusterStatus } from '../model/stored/status.ts';
import { groupBy } from '../util/lists.ts';
import { someOf } from '../util/text.ts';
import { holdsOf } from './rollback.ts';

export function revisionOf({ pins, revision }: FleetState, cluster: string): number {
  return pins.find(([name]) => name === cluster)?.[1] ?? revision;
}

export interface Push {
  revision: number;
  config: Config;
  skipsWaves: boolean;
  now: number;
}

/** Points the fleet at a revision, and pins every cluster after the first wave to the one that it has. */
export function withRevision(
  fleet: FleetState,
  clusters: ClusterEntry[],
  { revision, config, skipsWaves, now }: Push,
): FleetState {
  const fallback = fleet.pins.length === 0 ? fleet.revision : fleet.fallback;
  // A revision that has been backed out of is no way back.
  if (revision === fleet.fallback || (skipsWaves && revision < fleet.revision))
    return { ...fleet, revision, pins: [], fallback: undefined, movedAt: now };
  if (revision === fleet.revision) return skipsWaves ? { ...fleet, pins: [], movedAt: now } : fleet;
  if (skipsWaves) return { ...fleet, revision, pins: [], fallback, movedAt: now };

  const waveOf = (name: string): number => clusterSettings(config, name).wave;
  const names = uniq([...clusters, ...config.clusters].map(({ name }) => name));
  const reachable = clusters.filter(({ binding }) => binding).map(({ name }) => name);
  const first = Math.min(...(reachable.length > 0 ? reachable : names).map(waveOf));
  const pins = names
    .filter((name) => waveOf(name) > first)
    .map((name): [string, number] => [name, revisionOf(fleet, name)]);
  return { ...fleet, revision, pins, fallback, movedAt: now };
}

export interface WaveObstacle {
  waitingFor?: string;
  /** It will not pass by itself. */
  isStuck?: boolean;
}

const stuck = (waitingFor: string): WaveObstacle => ({ waitingFor, isStuck: true });

/** The clusters whose turn has come, or what they are waiting for. */
export function nextWave(
  fleet: FleetState,
  clusters: ClusterEntry[],
  config: Config,
): WaveObstacle & { start: string[] } {
  if (fleet.pins.length === 0) return { start: [] };
  if (fleet.paused) return { start: [], ...stuck('the fleet is paused') };
  const waveOf = (name: string): number => clusterSettings(config, name).wave;
  const pinned = fleet.pins.map(([name]) => name);
  const started = clusters.filter(({ name, binding }) => binding && !pinned.includes(name));

  for (const [wave, inWave] of groupBy(started, ({ name }) => waveOf(name))) {
    const isAway = ({ status, control }: ClusterEntry): boolean =>
      (status.failure ?? status.error) !== undefined || control.paused;
    const obstacles = inWave.flatMap((cluster) => {
      const isObserved = clusterSettings(config, cluster.name).mode === 'observe';
      // A cluster that went silent after a failure is no reason to go on.
      const obstacle =
        failureOf(cluster.status, fleet) ??
        (isAway(cluster) ? undefined : unsettled(cluster.status, fleet.revision, isObserved));
      return obstacle ? [{ ...obstacle, waitingFor: `${cluster.name} (${obstacle.waitingFor ?? ''})` }] : [];
    });
    if (obstacles.length > 0) {
      const waitingFor = someOf(obstacles.map((one) => one.waitingFor));
      return { start: [], waitingFor, isStuck: obstacles.some(({ isStuck }) => isStuck) };
    }
    const hasProof = inWave.some(
      (cluster) => !isAway(cluster) || !unsettled(cluster.status, fleet.revision, false),
    );
    if (!hasProof) return { start: [], ...stuck(`all of wave ${wave} is unreachable or paused`) };
  }
  const next = Math.min(...pinned.map(waveOf));
  return { start: pinned.filter((name) => waveOf(name) === next) };
}

function failureOf(status: ClusterStatus, { revision: wanted, pins }: FleetState): WaveObstacle | undefined {
  const { revision, kubelet, counts } = status;
  if (revision !== wanted) return undefined;
  if (kubelet.failed) return stuck('its kubelet rollout failed');
  // A hold matters to later waves only if it was caused by a revision that they have yet to get.
  const isOnItsWay = (cause: number): boolean =>
    cause === wanted || pins.some(([, pinned]) => pinned < cause);
  if (holdsOf(status).some(({ revisions = [wanted] }) => revisions.some(isOnItsWay)))
    return stuck('a change is held');
  return counts.failed > 0 ? stuck('it refused a change') : undefined;
}

function unsettled(
  { revision, unfinished, counts, kubelet }: ClusterStatus,
  wanted: number,
  isObserved: boolean,
): WaveObstacle | undefined {
  if (revision !== wanted || unfinished) return { waitingFor: 'not synced yet' };
  if (isObserved) return undefined;
  if (counts.outOfSync > 0) return { waitingFor: 'not synced yet' };
  if (kubelet['left-alone'] && !kubelet.current) return stuck('no node can try its kubelet configuration');
  return (kubelet.waiting ?? kubelet.updating ?? kubelet.draining)
    ? { waitingFor: 'its kubelet rollout is under way' }
    : undefined;
}
