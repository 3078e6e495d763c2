import { heldKeysOf, holdsOf } from '../../fleet/rollback.ts';
import { readWorkloads } from '../../kubernetes/workloads.ts';
import { recordOf } from '../../plan/diff/node.ts';
import { holdersAmong } from '../../plan/guard/label-holders.ts';
import { MOST_NODES_READ_SINGLY } from '../../plan/guard/pod-scope.ts';
import { indexOf, type NodeIndex } from '../../plan/match/node-index.ts';
import { summarizeHold } from '../../plan/report/holds.ts';
import { MOST_STEPS, type Summary } from '../../plan/report/summary.ts';
import type { ClusterPlan, PartialView } from '../../plan/snapshot.ts';
import { recordsAmong, type ClusterCopies, type PendingChange } from '../../store/inventory-store.ts';
import type { Execution } from '../../sync/execute.ts';
import type { Subjects } from '../../sync/load-from-table.ts';
import type { ReadAhead } from '../../sync/sync.ts';
import { SECOND } from '../../util/duration.ts';
import { ChangePoller } from './change-poller.ts';
import { ClusterCache } from './cluster-cache.ts';
import { mayUseFastPath, servedMachines, syncKnownNodes } from './known-nodes.ts';
import type { Pass } from './pass.ts';
import { decidePlacement } from './placement.ts';

export interface WholeClusterResult {
  summary: Summary;
  copies: ClusterCopies;
  /** The events that the summary's plan has seen. */
  events: PendingChange[];
  /** As the pass before left it. */
  index: NodeIndex;
}

/** The budget is counted only on a listing that is younger than this. */
const FRESH_LISTING = 5 * SECOND;

/**
 * Lists the cluster, then plans and writes until a plan has been carried out with no event in between.
 * The events must have been read already, so that each stands for a record that the pass will see.
 */
export function syncWholeCluster(pass: Pass, events: PendingChange[]): Promise<WholeClusterResult> {
  const { invocation, cluster } = pass;
  const poller = new ChangePoller(pass, events);
  const shouldStop = (): boolean => poller.shouldAbort || invocation.clock.now() > invocation.deadline;
  return poller.during(async () => {
    const cache = await readWhileServing(pass, poller);
    const hooks: Partial<Execution> = {
      shouldStop,
      onOutcome: (outcome) => cache.update(outcome),
      newEvents: {
        areWaiting: () => poller.hasNewEvents,
        async serve(plan) {
          const fresh = await cache.readNewEvents();
          return serveEvents(pass, cache, shouldStop, fresh, viewOf(plan, fresh));
        },
      },
    };
    let ahead = cluster.status.hold && (await serveAheadOfHold(pass, cache, poller, shouldStop));
    for (let steps = 0; ; ahead = undefined) {
      await cache.readNewEvents();
      await decidePlacement(invocation, cluster.rulebook, () => recordsAmong(cache.copies));
      const seen = poller.taken;
      const summary = await pass.sync({ ...cache.subjects(), ...ahead }, seen, {
        ...hooks,
        failed: cache.failed,
      });
      const goesOn = !summary.finished || (summary.movesOn && ++steps < MOST_STEPS);
      if (!goesOn || shouldStop()) return { summary, events: seen, copies: cache.copies, index: cache.index };
      if (summary.plan.rollout.states.size + summary.maintenance.length > 0)
        await cache.listAgainAfter(FRESH_LISTING);
    }
  });
}

/** An operator's request is for the plan that follows, and changes nothing about the events before it. */
function mayServeAhead({ cluster }: Pass, poller: ChangePoller): boolean {
  const control = { ...cluster.control, requests: cluster.status.answered };
  return mayUseFastPath({ ...cluster, control }, poller.taken.length);
}

/** A large cluster takes seconds to list, and events take the fast path meanwhile. */
async function readWhileServing(pass: Pass, poller: ChangePoller): Promise<ClusterCache> {
  const reading = ClusterCache.read(pass, poller);
  const tried = new Set<PendingChange>();
  await poller.serveDuring(reading, async () => {
    poller.take();
    const events = poller.taken.filter((event) => !tried.has(event));
    for (const event of events) tried.add(event);
    if (!mayServeAhead(pass, poller)) return false;
    await syncKnownNodes(pass, events);
    return true;
  });
  const cache = await reading;
  await cache.catchUp([...tried]);
  return cache;
}

/**
 * Judging a large hold again takes a listing of every pod, for which no repair must wait. So the listing is made
 * before the plan, and events are served meanwhile.
 */
async function serveAheadOfHold(
  pass: Pass,
  cache: ClusterCache,
  poller: ChangePoller,
  shouldStop: () => boolean,
): Promise<ReadAhead | undefined> {
  const { status, rulebook } = pass.cluster;
  const serve = async (events: PendingChange[]): Promise<boolean> => {
    if (!mayServeAhead(pass, poller)) return false;
    const view = { index: cache.index, heldKeys: heldKeysOf(status) };
    if (events.length > 0) await serveEvents(pass, cache, shouldStop, events, view);
    return true;
  };
  const isLarge = holdsOf(status).some(({ nodes }) => nodes > MOST_NODES_READ_SINGLY);
  if (!(await serve(poller.taken)) || !isLarge || !rulebook.cluster.guard.impact) return undefined;

  const allWorkloads = readWorkloads(pass.api, 'all');
  await poller.serveDuring(allWorkloads, async () => serve(await cache.readNewEvents()));
  return { allWorkloads };
}

/**
 * Takes the fast path for some events, with all of the nodes at hand. Returns their nodes if it served them all.
 * `index` and `heldKeys` come from the latest plan of the whole cluster.
 */
async function serveEvents(
  pass: Pass,
  cache: ClusterCache,
  shouldStop: () => boolean,
  events: PendingChange[],
  view: Pick<PartialView, 'index' | 'heldKeys'>,
): Promise<string[] | undefined> {
  const changed = new Set(events.map(({ key }) => key));
  const all = cache.subjects();
  const subjects: Subjects = {
    ...all,
    copies: new Map([...all.copies].filter(([key]) => changed.has(key))),
    partial: { ...view, changed: [...changed], holders: holdersAmong(all.nodes) },
  };
  const served = servedMachines(
    await pass.sync(subjects, events, { shouldStop, onOutcome: (outcome) => cache.update(outcome) }),
  );
  return served.size === changed.size ? [...served.values()] : undefined;
}

/** What the fast path needs to know of a plan that is being written. Nodes that it is draining or restarting are left out. */
function viewOf(plan: ClusterPlan, events: PendingChange[]): Pick<PartialView, 'index' | 'heldKeys'> {
  const changed = new Set(events.map(({ key }) => key));
  const draining = new Set(plan.drains.map(({ node }) => node.name));
  const known = plan.nodes.filter(
    (one) =>
      changed.has(recordOf(one)?.key ?? '') &&
      one.decision.pointer === undefined &&
      !draining.has(one.node.name),
  );
  const heldKeys = plan.guard.holds.flatMap((hold) => summarizeHold(hold).keys ?? []);
  return { index: indexOf(known, plan.snapshot.context), heldKeys };
}
