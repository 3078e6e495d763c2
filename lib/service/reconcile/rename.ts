import type { Deployment } from '../../aws/deployment.ts';
import { unique } from '../../util/lists.ts';
import type { ClusterEntry } from '../../model/stored/items.ts';

/** A renamed cluster keeps its pauses, skips and placements. Returns whether its entry must be read again. */
export async function inheritFromAliases(
  { clusters, placements }: Deployment,
  { name, control }: ClusterEntry,
  aliases: string[],
): Promise<boolean> {
  const fresh = aliases.filter((alias) => !control.inherited.includes(alias));
  for (const alias of fresh) {
    // A decision that the new name has already made stands.
    for (const [pool, { value }] of await placements.decisions(alias))
      await placements.save(name, pool, value);
    const { control: earlier } = await clusters.get(alias);
    await clusters.request(name, ({ paused, rollout, inherited }) => ({
      paused: paused || earlier.paused,
      rollout: {
        paused: rollout.paused || earlier.rollout.paused,
        retries: Math.max(rollout.retries, earlier.rollout.retries),
        skip: unique([...rollout.skip, ...earlier.rollout.skip]),
      },
      inherited: [...inherited, alias],
    }));
  }
  return fresh.length > 0;
}
