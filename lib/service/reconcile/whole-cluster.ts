import { recordOf } from '../../plan/diff/node.ts';
import { holdersAmong } from '../../plan/guard/label-holders.ts';
import { indexOf, type NodeIndex } from '../../plan/match/node-index.ts';
import type { Summary } from '../../plan/report/summary.ts';
import type { ClusterPlan } from '../../plan/snapshot.ts';
import { recordsAmong, type ClusterCopies, type PendingChange } from '../../store/inventory-store.ts';
import type { Execution } from '../../sync/execute.ts';
import type { Subjects } from '../../sync/load-from-table.ts';
import { SECOND } from '../../util/duration.ts';
import { ChangePoller } from './change-poller.ts';
import { ClusterCache } from './cluster-cache.ts';
import { servedMachines } from './known-nodes.ts';
import { Pass } from './pass.ts';
import { decidePlacement } from './placement.ts';

export interface WholeClusterResult {
  summary: Summary;
  copies: ClusterCopies;
  /** The events that the summary's plan has seen. */
  events: PendingChange[];
  /** As the pass before left it. */
  index: NodeIndex;
}

/** A rollout's budget is counted only on a listing that is younger than this. */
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
    const cache = await ClusterCache.read(pass, poller);
    const hooks: Partial<Execution> = {
      shouldStop,
      onOutcome: (outcome) => cache.update(outcome),
      newEvents: {
        areWaiting: () => poller.hasNewEvents,
        serve: (plan) => serveNewEvents(pass, cache, plan, shouldStop),
      },
    };
    for (;;) {
      await cache.readNewEvents();
      await decidePlacement(invocation, cluster.rulebook, () => recordsAmong(cache.copies));
      const seen = poller.taken;
      const summary = await pass.sync(cache.subjects(), seen, { ...hooks, failed: cache.failed });
      if (summary.finished || shouldStop())
        return { summary, events: seen, copies: cache.copies, index: cache.index };
      if (summary.plan.rollout.states.size > 0) await cache.listAgainAfter(FRESH_LISTING);
    }
  });
}

/** Takes the fast path for events that arrive while a plan is being written. Returns their nodes if it served all. */
async function serveNewEvents(
  pass: Pass,
  cache: ClusterCache,
  plan: ClusterPlan,
  shouldStop: () => boolean,
): Promise<string[] | undefined> {
  const events = await cache.readNewEvents();
  const changed = new Set(events.map(({ key }) => key));
  const busy = new Set(plan.drains.map(({ node }) => node.name));
  const known = plan.nodes.filter(
    (one) =>
      changed.has(recordOf(one)?.key ?? '') && one.decision.pointer === undefined && !busy.has(one.node.name),
  );
  const index = indexOf(known, plan.snapshot.context);
  const all = cache.subjects();
  if (plan.guard.held.length + plan.guard.deferred.length > 0) return undefined;
  const subjects: Subjects = {
    ...all,
    copies: new Map([...all.copies].filter(([key]) => changed.has(key))),
    partial: { changed: [...changed], index, holders: holdersAmong(all.nodes), holds: [] },
  };
  const served = servedMachines(
    await pass.sync(subjects, events, { shouldStop, onOutcome: (one) => cache.update(one) }),
  );
  return served.size === changed.size ? [...served.values()] : undefined;
}
