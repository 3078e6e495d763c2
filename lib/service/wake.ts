import { uniq } from 'es-toolkit';
import pMap from 'p-map';
import type { Deployment } from '../aws/deployment.ts';
import { MINUTE } from '../util/duration.ts';

/**
 * Wakes clusters for changes that are stored already, unless a wake-up is waiting: a cluster takes one at a time,
 * and each serves every pending change. A pass starts a new round before it reads them, so a round that we still
 * see has its pass ahead of it. The minute limits how long a lost wake-up can stand in for later ones.
 */
export async function wakeUnlessWaiting(
  { clusters, queues, clock }: Deployment,
  names: string[],
): Promise<void> {
  const minute = Math.floor(clock.now() / MINUTE);
  const inRound = async (cluster: string): Promise<{ cluster: string; round: string }> => ({
    cluster,
    round: `${await clusters.round(cluster)} ${minute}`,
  });
  await queues.wakeOnce(await pMap(uniq(names), inRound, { concurrency: 25 }));
}
