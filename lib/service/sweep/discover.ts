import pMap from 'p-map';
import { isEksClusterGone, listClusters } from '../../clusters/sources.ts';
import { bindClusters, isJoinedEks, sourceId, type SourceListing } from '../../fleet/bindings.ts';
import type { Config } from '../../model/api/config.ts';
import { connectionId, isJoinedSecret, type ClusterSource } from '../../model/api/connection.ts';
import type { ClusterBinding, ClusterEntry } from '../../model/stored/items.ts';
import { canonicalJson } from '../../util/hash.ts';
import { messageOf } from '../../util/problem.ts';
import type { Invocation } from '../invocation.ts';

type Bindings = Map<string, ClusterBinding>;

export const bindingsOf = (known: ClusterEntry[]): Bindings =>
  new Map(known.flatMap(({ name, binding }) => (binding ? [[name, binding] as const] : [])));

/** Links new clusters and lets others go. Returns the errors of the sources that could not be listed, whose clusters stay. */
export async function discover(
  invocation: Invocation,
  known: ClusterEntry[],
  config: Config,
): Promise<string[]> {
  const { settings, clusters, queues, telemetry, clock } = invocation;
  const before = bindingsOf(known);
  const errors: string[] = [];
  const listings = await pMap(settings.clusterSources, async (source): Promise<SourceListing> => {
    try {
      const { found, denied = [] } = await listClusters(source, settings.clusterSources, before);
      if (denied.length > 0)
        telemetry.log.warn('clusters may not be described', { source, clusters: denied });
      return { source, found };
    } catch (thrown) {
      errors.push(`${sourceId(source)}: ${messageOf(thrown)}`);
      telemetry.log.error('cluster source could not be listed', { source, cause: messageOf(thrown) });
      return { source };
    }
  });

  const present = await withoutDeletedClusters(before, listings, settings.clusterSources);
  const after = bindClusters(listings, present, config, clock.now());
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
  reportDropped(invocation, before, after, changed);
  return errors;
}

/** A joined EKS cluster that no source lists has either lost its tag or been deleted, and only EKS can say which. */
async function withoutDeletedClusters(
  bindings: Bindings,
  listings: SourceListing[],
  sources: ClusterSource[],
): Promise<Bindings> {
  const listed = new Set(
    listings.flatMap(({ found = [] }) => found.map((one) => connectionId(one.connection))),
  );
  const present = new Map(bindings);
  const confirm = async ([name, binding]: [string, ClusterBinding]): Promise<void> => {
    const { connection } = binding;
    if (connection?.type !== 'eks' || listed.has(connection.arn) || !isJoinedEks(binding, sources)) return;
    if (await isEksClusterGone(connection)) present.delete(name);
  };
  await pMap(bindings, confirm, { concurrency: 5 });
  return present;
}

/** `cluster leave` removes its link itself, so a joined cluster that the sweep lets go has dropped out. */
function reportDropped(
  { settings, telemetry }: Invocation,
  before: Bindings,
  after: Bindings,
  changed: string[],
): void {
  const remaining = new Set(
    [...after.values()].map(({ connection }) => connection && connectionId(connection)),
  );
  for (const name of changed.filter((one) => !after.has(one))) {
    const binding = before.get(name);
    if (!binding?.connection || remaining.has(connectionId(binding.connection))) continue;
    if (!isJoinedEks(binding, settings.clusterSources) && !isJoinedSecret(binding.connection, settings.name))
      continue;
    telemetry.log.error('joined cluster is gone', {
      cluster: name,
      connection: connectionId(binding.connection),
    });
    telemetry.measure('DroppedClusters', 1);
  }
}
