// The fast path for Nodes that join, leave or are edited, and for machines that are new or gone. Machines are
// matched against the stored directory, so only the Nodes that are concerned are read.
import pMap from 'p-map';
import { getNode } from '../../kubernetes/nodes.ts';
import type { InventoryRecord } from '../../model/api/machine.ts';
import type { Node } from '../../model/k8s/node.ts';
import { ANY_NODE, nodeKey, nodeOfKey, type WatchState } from '../../model/stored/items.ts';
import { poolsOf } from '../../placement/placement.ts';
import { matchMachines } from '../../plan/match/assign.ts';
import type { Matching } from '../../plan/match/match.ts';
import { claimOn, identitiesIn, type NodeDirectory } from '../../plan/match/node-directory.ts';
import { indexOf, type NodeIndex } from '../../plan/match/node-index.ts';
import { amendReport, amendStatus } from '../../plan/report/amend.ts';
import { directoryOf } from '../../plan/report/directory.ts';
import type { Summary } from '../../plan/report/summary.ts';
import { recordsAmong, type ClusterCopies, type PendingChange } from '../../store/inventory-store.ts';
import { canonicalJson } from '../../util/hash.ts';
import { mayUseFastPath, partialView } from './known-nodes.ts';
import type { Pass } from './pass.ts';
import { askAboutInstances } from './save-results.ts';
import { saveAndFollowUp, type WakeUp } from './wake-up.ts';

/** What the table held, and the Nodes that were read since, by name. Undefined stands for one that is gone. */
interface Known {
  copies: ClusterCopies;
  index: NodeIndex;
  directory: NodeDirectory;
  read: Map<string, Node | undefined>;
}

/** Returns false if a full pass is needed. The directory is only as good as the watch that keeps it up to date. */
export async function syncChangedNodes(
  wakeUp: WakeUp,
  pass: Pass,
  events: PendingChange[],
  watch: WatchState,
): Promise<boolean> {
  const { invocation, cluster } = wakeUp;
  const { inventory, clusters, clock } = invocation;
  const { rulebook } = cluster;
  const isPlaced =
    rulebook.cluster.failureDomains.length + poolsOf(rulebook.config, rulebook.cluster).length > 0;
  const needsAll = ({ key }: PendingChange): boolean =>
    key === ANY_NODE || (isPlaced && nodeOfKey(key) === undefined);
  if (events.some(needsAll)) return false;

  const readAt = clock.now();
  const [copies, index, directory, counts] = await Promise.all([
    inventory.copies(cluster.names),
    clusters.index(cluster.name),
    clusters.directory(cluster.name),
    clusters.labelCounts(cluster.name),
  ]);
  if (directory.size !== cluster.status.counts.nodes) return false;
  const known: Known = { copies, index, directory, read: new Map() };
  const matching = await readConcerned(pass, events, recordsAmong(copies), known);
  if (!matching) return false;

  const nodes = [...known.read.values()].filter((node) => node !== undefined);
  const partial = {
    ...partialView(
      cluster,
      nodes.map(({ name }) => nodeKey(name)),
      index,
      counts,
      readAt,
    ),
    rematched: { matching, directory },
  };
  const summary = await pass.sync({ copies, readAt, index, nodes, partial }, events);
  await pass.emitNodeEvents();
  const entries = directoryOf(summary);
  const isServed = ([name, node]: [string, Node | undefined]): boolean => {
    const before = directory.get(name);
    return node
      ? entries.get(name)?.state !== undefined
      : !before || (before.state !== undefined && !before.kubelet);
  };
  if (![...known.read].every(isServed)) return false;

  await save(wakeUp, summary, known, entries, watch);
  await Promise.all([inventory.clearPending(events), askAboutInstances(pass, summary)]);
  return true;
}

/** Reads the marked Nodes, then each whose machine has had an event or is now another. Undefined if they are too many. */
async function readConcerned(
  { api, cluster }: Pass,
  events: PendingChange[],
  records: InventoryRecord[],
  { directory, read }: Known,
): Promise<Matching | undefined> {
  const keys = new Set(events.map(({ key }) => key));
  for (let names = [...keys].flatMap((key) => nodeOfKey(key) ?? []); ;) {
    if (!mayUseFastPath(cluster, read.size + names.length)) return undefined;
    await pMap(names, async (name) => read.set(name, await getNode(api, name)));
    const others = identitiesIn(directory).filter(({ name }) => !read.has(name));
    const present = [...read.values()].filter((node) => node !== undefined);
    const matching = matchMachines(records, [...others, ...present], cluster.rulebook);
    const isConcerned = (name: string): boolean =>
      claimOn(name, matching) !== directory.get(name)?.claim ||
      keys.has(matching.matched.get(name)?.key ?? '');
    names = others.map(({ name }) => name).filter(isConcerned);
    if (names.length === 0) return matching;
  }
}

async function save(
  wakeUp: WakeUp,
  summary: Summary,
  { copies, index, directory, read }: Known,
  entries: NodeDirectory,
  watch: WatchState,
): Promise<void> {
  const { invocation, cluster, startedAt } = wakeUp;
  const { clusters, clock } = invocation;
  const inSync = summary.nodes.filter(({ state }) => state === 'inSync').map(({ plan }) => plan);
  const nextIndex = new Map([
    ...[...index].filter(([, [node]]) => !read.has(node)),
    ...indexOf(inSync, summary.plan.snapshot.context),
  ]);
  const nextDirectory = new Map([...[...directory].filter(([name]) => !read.has(name)), ...entries]);
  const earlier = await clusters.report(cluster.name);
  const report = amendReport(earlier, summary, new Set(read.keys()));
  await Promise.all([
    clusters.saveIndex(cluster.name, index, nextIndex),
    clusters.saveDirectory(cluster.name, directory, nextDirectory),
    canonicalJson(earlier) !== canonicalJson(report) && clusters.saveReport(cluster.name, report),
  ]);
  const facts = {
    startedAt,
    endedAt: clock.now(),
    eventAt: (key: string) => copies.get(key)?.at ?? 0,
    fleet: cluster.fleet,
    watch,
  };
  await saveAndFollowUp(wakeUp, amendStatus(cluster.status, summary, nextDirectory, directory, facts));
}
