import { publishDecision } from '../../aws/event-bus.ts';
import { domainsOf } from '../../store/placement-store.ts';
import type { Rulebook } from '../../rules/intent.ts';
import type { Machine } from '../../model/api/machine.ts';
import { messageOf } from '../../util/problem.ts';
import { placePools, poolsOf, type Placement } from '../../placement/placement.ts';
import type { Invocation } from '../invocation.ts';

/** Places a cluster's pools, stores each new decision once, and publishes those that have not been. */
export async function decidePlacement(
  invocation: Invocation,
  { config, cluster }: Rulebook,
  machines: Machine[],
): Promise<Placement> {
  const { placements } = invocation;
  const pools = poolsOf(config, cluster);
  if (pools.length === 0) return new Map();

  for (;;) {
    const stored = await placements.decisions(cluster.name);
    const placement = placePools(cluster, pools, machines, domainsOf(stored));
    const fresh = [...placement.values()].filter(
      ({ name, failureDomain }) =>
        failureDomain !== null && failureDomain !== stored.get(name)?.value.failureDomain,
    );
    if (fresh.length === 0) return placement;

    for (const { name, failureDomain } of fresh) {
      const replaces = stored.get(name);
      const decision = {
        failureDomain: failureDomain ?? '',
        previous: replaces?.value.failureDomain,
        at: Date.now(),
        published: false,
      };
      // Somebody else's decision stands, and the rest must be worked out around it.
      if (!(await placements.save(cluster.name, name, decision, replaces))) break;
    }
  }
}

/** A crash between the two steps publishes a decision twice, never not at all. Returns whether all are out. */
export async function publishPlacement(
  { placements, settings, telemetry }: Invocation,
  cluster: string,
): Promise<boolean> {
  try {
    for (const [pool, stored] of await placements.decisions(cluster)) {
      if (stored.value.published || !settings.eventBus) continue;
      await publishDecision(settings.eventBus, { deployment: settings.name, cluster, pool }, stored.value);
      await placements.save(cluster, pool, { ...stored.value, published: true }, stored);
    }
    return true;
  } catch (thrown) {
    telemetry.log.error('placement not published', { cluster, cause: messageOf(thrown) });
    return false;
  }
}
