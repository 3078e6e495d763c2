// What some events would do to a deployment, and whether they have.
import { sumBy } from 'es-toolkit';
import pMap from 'p-map';
import type { Deployment } from '../aws/deployment.ts';
import { holdsOf } from '../fleet/rollback.ts';
import { isAway } from '../fleet/waves.ts';
import { resolveEvent } from '../inventory/order.ts';
import { clusterSettings } from '../model/api/config.ts';
import { machineIdOf, type MachineEvent } from '../model/api/event.ts';
import { machineKey, sourceOf } from '../model/api/machine.ts';
import { machineOf, type ClusterEntry, type MachineRecord } from '../model/stored/items.ts';
import type { ClusterReport } from '../model/stored/status.ts';
import { clusterOf, type ClusterCopies } from '../store/inventory-store.ts';
import { canonicalJson } from '../util/hash.ts';
import { getOrAdd, groupBy } from '../util/lists.ts';
import { plural } from '../util/text.ts';
import { awaitPasses, requestPasses } from './control.ts';
import { poll } from './poll.ts';
import type { Landing } from './waves.ts';

/** One source's events, and its stored records by id. */
export type Sending = readonly [MachineEvent[], Map<string, MachineRecord>];

/** By cluster: its copies as the events that win would leave them. */
export function editsOf(
  sendings: Sending[],
  resolveAlias: (name: string) => string,
  now: number,
): Map<string, ClusterCopies> {
  const edits = new Map<string, ClusterCopies>();
  const edit = (record: MachineRecord | undefined, key: string, machine: MachineRecord['machine']): void => {
    for (const cluster of clusterOf(record).map(resolveAlias))
      getOrAdd(edits, cluster, (): ClusterCopies => new Map()).set(key, {
        machine,
        event: '',
        at: now,
        import: null,
      });
  };
  for (const [events, records] of sendings) {
    for (const event of events) {
      const [id, stored] = [machineIdOf(event), records.get(machineIdOf(event))];
      const resolution = resolveEvent({ event, id: '', sentAt: now, place: 0 }, stored, now);
      const record = resolution.verdict === 'newer' ? resolution.record : stored;
      edit(stored, machineKey(event.source, id), null);
      edit(record, machineKey(event.source, id), record?.machine ?? null);
    }
  }
  return edits;
}

export interface Ending extends Pick<Landing, 'outcome' | 'why'> {
  /** Once it has landed: how many machines of its clusters have no node. */
  awaited?: number;
}

/** Waits until these copies are stored and on their nodes, drains included, or until that takes a person. */
export async function followEdits(
  deployment: Deployment,
  edits: Map<string, ClusterCopies>,
  {
    timeout,
    onProgress,
  }: { timeout: number; onProgress: (what: string, done: number, total: number) => void },
): Promise<Ending> {
  const { clusters, rules, clock } = deployment;
  const giveUpAt = clock.now() + timeout;
  const total = sumBy([...edits.values()], ({ size }) => size);
  const countUnstored = async (): Promise<number> => {
    const left = await unstored(deployment, edits);
    onProgress('records stored', total - left, total);
    return left;
  };
  const left = await poll(clock, timeout, countUnstored, (count) => count === 0);
  if (left > 0)
    return {
      outcome: 'timeout',
      why: `${plural(left, 'record is', 'records are')} not stored as sent; see \`nodesync redrive\``,
    };

  const names = [...edits.keys()];
  const late = await awaitPasses(deployment, await requestPasses(deployment, names), {
    timeout: giveUpAt - clock.now(),
  });
  if (late.length > 0) return { outcome: 'timeout', why: `no pass has ended in ${late.join(', ')}` };
  const look = async (): Promise<Ending> => {
    if ((await rules.fleet()).paused) return { outcome: 'unreachable', why: 'the fleet is paused' };
    const all = await pMap(
      edits,
      async ([name, copies]) => endingIn(deployment, await clusters.get(name), copies),
      { concurrency: 16 },
    );
    const open = all.filter(({ outcome }) => outcome !== 'landed');
    if (!open[0]) return { outcome: 'landed', awaited: sumBy(all, ({ awaited = 0 }) => awaited) };
    const stuck = open.find(({ outcome }) => outcome !== 'timeout');
    if (!stuck) onProgress(open[0].why ?? '', all.length - open.length, all.length);
    return stuck ?? open[0];
  };
  return poll(clock, giveUpAt - clock.now(), look, ({ outcome }) => outcome !== 'timeout');
}

async function unstored({ inventory }: Deployment, edits: Map<string, ClusterCopies>): Promise<number> {
  const all = [...edits.values()].flatMap((copies) => [...copies]);
  // A machine that moves has left one cluster and is in another.
  const wanted = new Map([
    ...all.filter(([, { machine }]) => !machine),
    ...all.filter(([, { machine }]) => machine),
  ]);
  const counts = await pMap(
    groupBy(wanted, ([key]) => sourceOf(key)),
    async ([source, some]) => {
      const records = await inventory.records(source);
      const stored = (key: string): unknown => records.get(key.slice(source.length + 1))?.machine ?? null;
      return some.filter(([key, { machine }]) => canonicalJson(stored(key)) !== canonicalJson(machine))
        .length;
    },
  );
  return sumBy(counts, (count) => count);
}

/** What keeps the nodes of these machines from being written, until a person acts. */
async function obstacleIn(
  { clusters, guard, rules }: Deployment,
  entry: ClusterEntry,
  copies: ClusterCopies,
  { attention }: ClusterReport,
): Promise<Ending | undefined> {
  const { name, status, binding } = entry;
  if (!binding || isAway(entry) || clusterSettings(await rules.current(), name).mode === 'observe')
    return { outcome: 'unreachable', why: `${name} is unknown, unreachable, paused or only observed` };
  const [directory, { holds }] = await Promise.all([clusters.directory(name), guard.held(name, status)]);
  const nodes = new Set(
    [...directory].flatMap(([node, one]) => (copies.has(machineOf(one) ?? '') ? node : [])),
  );
  // A deleted machine has no node, so any hold that no push has caused may be its own.
  const hold = holdsOf(status).find(
    ({ id, revisions }) =>
      !revisions?.length || holds.find((one) => one.id === id)?.changes.some(({ node }) => nodes.has(node)),
  );
  if (hold)
    return {
      outcome: 'held',
      why: `in ${name} a change is held, because ${hold.cause}. If that is intended: nodesync approve ${hold.id}`,
    };
  const paused = attention.find(({ node, code }) => code === 'paused' && nodes.has(node));
  return paused && { outcome: 'unreachable', why: `${paused.node} is left alone: ${paused.message}` };
}

async function endingIn(deployment: Deployment, entry: ClusterEntry, copies: ClusterCopies): Promise<Ending> {
  const { name, status } = entry;
  const [report, pending] = await Promise.all([
    deployment.clusters.report(name),
    deployment.inventory.pending([name]),
  ]);
  const obstacle = await obstacleIn(deployment, entry, copies, report);
  if (obstacle) return obstacle;
  const drains = (report.maintenance ?? []).filter(
    ({ machine = '', phase }) => copies.has(machine) && phase !== 'drained',
  );
  const drain = drains.find(({ phase }) => phase === 'blocked') ?? drains[0];
  if (drain)
    return {
      outcome: drain.phase === 'blocked' ? 'waiting' : 'timeout',
      why: `the drain of ${drain.node} is ${drain.phase}${drain.detail ? `: ${drain.detail}` : ''}`,
    };
  if (status.counts.failed + status.counts.invalid > 0)
    return {
      outcome: 'refused',
      why: `in ${name} some values are invalid or were refused; see \`nodesync status\``,
    };
  const isBusy =
    status.unfinished || status.deferredFor !== undefined || pending.some(({ key }) => copies.has(key));
  return isBusy
    ? { outcome: 'timeout', why: `${name} is not synced yet` }
    : { outcome: 'landed', awaited: status.counts.awaited };
}
