// What operators ask of a deployment.
import pMap from 'p-map';
import type { Deployment } from '../aws/deployment.ts';
import { logPush } from '../fleet/rollback.ts';
import { withRevision } from '../fleet/waves.ts';
import { aliasResolver, type Config } from '../model/api/config.ts';
import type { ClusterEntry, Control, FleetState } from '../model/stored/items.ts';
import { InputError } from '../util/problem.ts';
import { didYouMean, quote } from '../util/text.ts';

/** The cluster with this name or alias, or without one, every cluster. */
export async function chooseClusters(
  { clusters, rules }: Deployment,
  nameOrAlias: string | undefined,
): Promise<ClusterEntry[]> {
  const all = await clusters.all();
  if (nameOrAlias === undefined) return all;
  const name = aliasResolver(await rules.current())(nameOrAlias);
  const chosen = all.filter((cluster) => cluster.name === name);
  if (chosen.length > 0) return chosen;
  throw new InputError(
    `the deployment knows no cluster ${quote(name)}${didYouMean(
      name,
      all.map((cluster) => cluster.name),
    )}`,
  );
}

/** Changes the clusters' controls and asks each for a full pass. Returns the number of each request. */
export async function requestPasses(
  { clusters, queues }: Deployment,
  names: string[],
  change?: (control: Control) => Partial<Control>,
): Promise<Map<string, number>> {
  const requests = new Map<string, number>();
  const request = async (name: string): Promise<unknown> =>
    requests.set(name, await clusters.request(name, change));
  // One cluster's unreadable control must not keep a pause from the others.
  await pMap(names, request, { concurrency: 16, stopOnError: false }).finally(() =>
    queues.wake([...requests.keys()]),
  );
  return requests;
}

/** Waits until each cluster has answered its request, with a pass or a failure. Returns those that have not. */
export async function awaitPasses(
  { clusters, clock }: Deployment,
  requests: Map<string, number>,
  { timeout, onProgress }: { timeout: number; onProgress?: (done: number, total: number) => void },
): Promise<string[]> {
  const giveUpAt = clock.now() + timeout;
  for (let pause = 50; ; pause = Math.min(pause * 1.5, 1000)) {
    await clock.sleep(pause);
    const open = (await clusters.all()).filter(
      ({ name, status }) => (status.error ?? status.failure ?? status).answered < (requests.get(name) ?? 0),
    );
    onProgress?.(requests.size - open.length, requests.size);
    if (open.length === 0 || clock.now() > giveUpAt) return open.map(({ name }) => name);
  }
}

export interface Pushed {
  before: FleetState;
  after: FleetState;
  /** For a rollback: the pass that each cluster was asked for. */
  requests: Map<string, number>;
}

/** Puts a configuration in force, or goes back to an earlier revision. */
export async function push(
  deployment: Deployment,
  what: Config | number,
  skipsWaves: boolean,
): Promise<Pushed> {
  const { rules, clusters, queues, clock } = deployment;
  const isRollback = typeof what === 'number';
  const revision = isRollback ? what : await rules.add(what);
  const [config, known] = await Promise.all([rules.config(revision), clusters.all()]);
  let before = await rules.fleet();
  const updated = await rules.updateFleet((fleet) => {
    const now = clock.now();
    before = fleet;
    return {
      ...withRevision(fleet, known, { revision, config, skipsWaves, now }),
      ...logPush(fleet, revision, isRollback, now),
    };
  });
  const after = updated ?? before;
  const pinned = new Set(after.pins.map(([name]) => name));
  const names = known
    .filter(({ name, isUnreadable }) => !pinned.has(name) && !isUnreadable)
    .map(({ name }) => name);
  // A cluster that is on this revision already may hold what the rollback now lets through.
  if (isRollback) return { before, after, requests: await requestPasses(deployment, names) };
  await queues.wake(names);
  return { before, after, requests: new Map() };
}
