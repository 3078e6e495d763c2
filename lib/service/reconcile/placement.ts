import { publishDecision } from '../../aws/event-bus.ts';
import type { InventoryRecord } from '../../model/api/machine.ts';
import { placeRecords, poolsOf } from '../../placement/placement.ts';
import type { Rulebook } from '../../rules/intent.ts';
import { messageOf } from '../../util/problem.ts';
import type { Invocation } from '../invocation.ts';

/** Places a cluster's pools, and stores each new decision once. Returns whether the cluster has any pool. */
export async function decidePlacement(
  { placements, clock }: Invocation,
  rulebook: Rulebook,
  records: () => InventoryRecord[],
): Promise<boolean> {
  const { config, cluster } = rulebook;
  if (poolsOf(config, cluster).length === 0) return false;
  await placements.decide(cluster.name, clock.now(), (decided) => placeRecords(rulebook, records(), decided));
  return true;
}

/** Publishes new decisions, and returns whether all are out. A crash can publish one twice, but never lose it. */
export async function publishPlacement(
  { placements, settings, telemetry }: Invocation,
  cluster: string,
): Promise<boolean> {
  const { eventBus } = settings;
  try {
    for (const [pool, stored] of await placements.decisions(cluster)) {
      if (stored.value.published || !eventBus) continue;
      await publishDecision({ ...settings, eventBus }, { cluster, pool }, stored.value);
      await placements.save(cluster, pool, { ...stored.value, published: true }, stored);
    }
    return true;
  } catch (thrown) {
    telemetry.log.error('placement not published', { cluster, cause: messageOf(thrown) });
    telemetry.measure('PublishFailures', 1);
    return false;
  }
}
