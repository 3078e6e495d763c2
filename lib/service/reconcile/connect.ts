import type { Connections, OpenCluster } from '../../clusters/connections.ts';
import { ClusterError } from '../../kubernetes/errors.ts';
import { clusterSettings } from '../../model/api/config.ts';
import { someOf } from '../../util/text.ts';
import type { WakeUp } from './wake-up.ts';

/** How a cluster is reached is decided by the newest configuration, whichever rules it is still on. */
export async function openCluster(
  { invocation, cluster }: Pick<WakeUp, 'invocation' | 'cluster'>,
  connections: Pick<Connections, 'open'>,
  isFresh: boolean,
): Promise<OpenCluster> {
  const { name, binding, fleet } = cluster;
  if (!binding)
    throw new ClusterError(
      name,
      'unknown',
      'no cluster source lists it; its machines are kept until one does',
    );
  if (!binding.connection) {
    const cause = `${someOf(binding.rivals)} all have this name; choose one with a Cluster's connection`;
    throw new ClusterError(name, 'duplicate', cause);
  }
  const newest = await invocation.rules.config(fleet.revision);
  return connections.open(clusterSettings(newest, name), binding.connection, isFresh);
}

/** Two names for one cluster would mean two passes at once. The first keeps it, unless a `connection` says otherwise. */
export async function refuseSecondName({ invocation, cluster }: WakeUp, uid: string): Promise<void> {
  const newest = await invocation.rules.config(cluster.fleet.revision);
  const isChosen = (name: string): boolean => clusterSettings(newest, name).connection !== undefined;
  const yields = async (holder: string): Promise<boolean> => {
    const { binding, status } = await invocation.clusters.get(holder);
    return !binding || (status.uid ?? uid) !== uid || (isChosen(cluster.name) && !isChosen(holder));
  };
  const holder = await invocation.clusters.claimIdentity(uid, cluster.name, yields);
  if (holder === cluster.name) return;
  const cause = `it is the same cluster as ${holder}; choose a name with a Cluster's connection`;
  throw new ClusterError(cluster.name, 'duplicate', cause);
}
