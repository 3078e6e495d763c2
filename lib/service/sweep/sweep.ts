import { sumBy } from 'es-toolkit';
import pMap from 'p-map';
import { listClusters } from '../../clusters/sources.ts';
import { bindClusters, sourceId, type SourceListing } from '../../fleet/bindings.ts';
import { holdsOf } from '../../fleet/rollback.ts';
import { isStale } from '../../fleet/source-state.ts';
import { nextWave, type WaveObstacle } from '../../fleet/waves.ts';
import { clusterSettings, type Config } from '../../model/api/config.ts';
import type { ClusterEntry, FleetState } from '../../model/stored/items.ts';
import { isDue } from '../../plan/report/schedule.ts';
import { SECOND, milliseconds } from '../../util/duration.ts';
import { canonicalJson } from '../../util/hash.ts';
import { messageOf } from '../../util/problem.ts';
import type { Invocation } from '../invocation.ts';
import { pullSource } from './pull.ts';

/** One tick: wakes the clusters that are due, finds new ones, starts the next wave, and reads due sources. */
export async function sweep(invocation: Invocation, { readAllSources = false }): Promise<void> {
  const { rules, clusters, queues, clock } = invocation;
  const [fleet, known] = await Promise.all([rules.fleet(), clusters.all()]);
  const config = await rules.config(fleet.revision);

  // First, so that a slow cluster source delays nothing.
  const now = clock.now();
  const due = known.filter(
    (cluster) =>
      !cluster.isUnreadable && (cluster.binding ? isDue(cluster, fleet, now) : cluster.status.dueAt <= now),
  );
  await queues.wake(due.map(({ name }) => name));
  const obstacle = await startNextWave(invocation, fleet, known, config);
  const errors = await discover(invocation, known, config);
  await clusters.saveTick({ at: clock.now(), errors, ...obstacle });
  await measure(invocation, known, config, errors.length);
  await pMap(config.sources, (source) => pullSource(source, invocation, readAllSources), {
    concurrency: 2,
    stopOnError: false,
  });
}

async function startNextWave(
  { rules, queues, telemetry, clock }: Invocation,
  fleet: FleetState,
  known: ClusterEntry[],
  config: Config,
): Promise<WaveObstacle> {
  const { start, ...obstacle } = nextWave(fleet, known, config);
  if (start.length === 0) return obstacle;
  // A push that came in between has waves of its own.
  const moved = await rules.updateFleet((now) =>
    now.movedAt === fleet.movedAt
      ? { ...now, pins: now.pins.filter(([name]) => !start.includes(name)), movedAt: clock.now() }
      : undefined,
  );
  if (moved) telemetry.log.info('wave started', { revision: fleet.revision, clusters: start });
  await queues.wake(start.filter((name) => known.some((cluster) => cluster.name === name)));
  return {};
}

/** Returns the errors of the sources that could not be listed. Their clusters stay. */
async function discover(
  { settings, clusters, queues, telemetry, clock }: Invocation,
  known: ClusterEntry[],
  config: Config,
): Promise<string[]> {
  const errors: string[] = [];
  const listings = await pMap(settings.clusterSources, async (source): Promise<SourceListing> => {
    try {
      return { source, found: await listClusters(source, settings.clusterSources) };
    } catch (thrown) {
      errors.push(`${sourceId(source)}: ${messageOf(thrown)}`);
      telemetry.log.error('cluster source could not be listed', { source, cause: messageOf(thrown) });
      return { source };
    }
  });

  const before = new Map(known.flatMap(({ name, binding }) => (binding ? [[name, binding] as const] : [])));
  const after = bindClusters(listings, before, config, clock.now());
  const names = new Set([...before.keys(), ...after.keys()]);
  for (const { name, isUnreadable } of known) if (isUnreadable) names.delete(name);
  const changed = [...names].filter(
    (name) => canonicalJson(before.get(name) ?? null) !== canonicalJson(after.get(name) ?? null),
  );
  const save = async (name: string): Promise<void> => {
    await clusters.saveBinding(name, after.get(name), { read: before.get(name) });
    await clusters.request(name);
  };
  await pMap(changed, save, { concurrency: 16 });
  await queues.wake(changed);
  return errors;
}

async function measure(
  { telemetry, sources, clock }: Invocation,
  known: ClusterEntry[],
  config: Config,
  unlisted: number,
): Promise<void> {
  const now = clock.now();
  const bound = known.filter(({ binding, isUnreadable }) => binding ?? isUnreadable);
  const sum = (count: (cluster: ClusterEntry) => number | undefined): number =>
    sumBy(bound, (cluster) => count(cluster) ?? 0);
  telemetry.measure(
    'HeldChanges',
    sum(({ status }) => sumBy(holdsOf(status), ({ nodes }) => nodes)),
  );
  telemetry.measure(
    'UnreachableClusters',
    sum(({ status }) => Number((status.failure ?? status.error) !== undefined)),
  );
  telemetry.measure(
    'HaltedRollouts',
    sum(({ status }) => Math.sign(status.kubelet.failed ?? 0)),
  );
  telemetry.measure(
    'PlacementViolations',
    sum(({ status }) => status.violations),
  );

  const overdue = bound
    .filter(({ status }) => !status.failure)
    .map(
      ({ name, status, binding }) =>
        now -
        (status.sweptAt ?? binding?.since ?? now) -
        milliseconds(clusterSettings(config, name).sweepInterval),
    );
  telemetry.measure('SweepAge', Math.max(0, ...overdue) / SECOND);

  const stale = await pMap(config.sources, async ({ name, spec }) =>
    isStale(spec, await sources.state(name), now),
  );
  telemetry.measure('StaleSources', stale.filter(Boolean).length + unlisted);
  // A long read of a source must not hold these back.
  telemetry.flush();
}
