// Stores what a full pass found, and does the chores that need the whole cluster in view.
import { hintMessages } from '../../inventory/sources/ec2/hints.ts';
import { nodeKey } from '../../model/stored/items.ts';
import type { ClusterReport } from '../../model/stored/status.ts';
import { machineKeyOf } from '../../plan/diff/node.ts';
import { countLabels } from '../../plan/guard/label-holders.ts';
import { isOpen } from '../../plan/guard/pod-scope.ts';
import { heldNodes } from '../../plan/guard/state.ts';
import { indexOf } from '../../plan/match/node-index.ts';
import { directoryOf } from '../../plan/report/directory.ts';
import { heldInFull, holdsToKeep } from '../../plan/report/holds.ts';
import { noticesOf } from '../../plan/report/notices.ts';
import { buildClusterReport, buildStatus } from '../../plan/report/status.ts';
import { latestNode, type NodeSummary, type Summary } from '../../plan/report/summary.ts';
import { kubeletFailure, troubleOf } from '../../sync/change-log.ts';
import { collectConfigMaps } from '../../sync/collect-configs.ts';
import { HOUR, MINUTE } from '../../util/duration.ts';
import { canonicalJson } from '../../util/hash.ts';
import { announceIn } from './announce.ts';
import type { Pass } from './pass.ts';
import type { WholeClusterResult } from './whole-cluster.ts';

/** Returns the status to store, and the follow-up wake-ups to send, in seconds from now. */
export async function saveResults(
  pass: Pass,
  { summary, copies, index }: WholeClusterResult,
  startedAt: number,
): Promise<ReturnType<typeof buildStatus>> {
  const { invocation, cluster } = pass;
  const { clusters, guard, history, clock } = invocation;
  const { context } = summary.plan.snapshot;
  const [{ report: earlier, watch, counts }, directory] = await Promise.all([
    clusters.lastResults(cluster.name),
    clusters.directory(cluster.name),
  ]);
  const { status, delays } = buildStatus(summary, cluster, {
    startedAt,
    endedAt: clock.now(),
    eventAt: (key) => copies.get(key)?.at ?? 0,
    fleet: cluster.fleet,
    watch,
  });
  const report = { ...earlier, ...buildClusterReport(summary, cluster.control) };
  // An event for a node that is not in the index brings a full pass.
  const known = summary.nodes
    .filter(({ state, plan }) => state === 'inSync' || (state === 'held' && !plan.isFirstSync))
    .map(({ plan }) => plan);
  const nodes = summary.nodes.map(latestNode);
  const troubled = newlyTroubled(summary, earlier);
  const newHolds = holdsToKeep(summary.plan).filter(({ isNew }) => isNew);

  await announceIn(
    invocation,
    cluster,
    noticesOf(cluster.name, { status: cluster.status, report: earlier }, { status, report }),
  );
  await Promise.all([
    clusters.saveIndex(cluster.name, index, indexOf(known, context, heldNodes(summary.plan.guard))),
    clusters.saveDirectory(cluster.name, directory, directoryOf(summary)),
    clusters.saveLabelCounts(cluster.name, counts, {
      all: countLabels(nodes),
      open: countLabels(nodes.filter((node) => isOpen(node))),
    }),
    (status.hold ?? cluster.status.hold) &&
      guard.saveHeld(cluster.name, heldInFull(holdsToKeep(summary.plan))),
    canonicalJson(earlier) !== canonicalJson(report) && clusters.saveReport(cluster.name, report),
    pass.emitNodeEvents(troubled, newHolds),
    history.add(
      cluster.name,
      troubled.flatMap((one) => kubeletFailure(one, cluster.ruleRevision, clock.now())),
    ),
    summary.finished && askAboutInstances(pass, summary),
    summary.finished &&
      Object.keys({ ...cluster.status.kubelet, ...summary.kubelet }).length > 0 &&
      collectConfigMaps(pass.api, summary),
  ]);
  const { hasUnsentEvents } = cluster.status;
  const dueAt = hasUnsentEvents ? Math.min(status.dueAt, clock.now() + MINUTE / 2) : status.dueAt;
  return { status: { ...status, dueAt, hasUnsentEvents, violations: report.violations.length }, delays };
}

/**
 * Clears the events and the approval that need no further pass. Call it only once the status is stored, since
 * that is what brings the next pass, and what remembers that a part of a hold was approved.
 */
export async function clearWhatIsDone(
  { invocation, cluster }: Pass,
  { summary, events }: WholeClusterResult,
): Promise<void> {
  const { guard, context } = summary.plan.snapshot;
  const unwritten = summary.nodes.filter(
    ({ state, deferredFor }) => (state === 'outOfSync' || deferredFor) && !context.readOnly,
  );
  const keys = new Set(unwritten.flatMap(({ plan }) => [machineKeyOf(plan), nodeKey(plan.node.name)]));
  await invocation.inventory.clearPending(events.filter(({ key }) => !keys.has(key)));
  const isQueued = ({ plan }: NodeSummary): boolean =>
    plan.decision.approvedBy !== undefined && summary.plan.maintenance.waiting.has(plan.node.name);
  // A rollout that has not begun is judged again at each pass.
  const isToBegin =
    summary.plan.resizes?.changes.length && summary.pointersDue === 0 && summary.kubelet.waiting;
  const isCarriedOut = summary.finished && !context.readOnly && unwritten.length === 0;
  if (typeof guard.approval === 'object' && isCarriedOut && !isToBegin && !summary.nodes.some(isQueued))
    await invocation.guard.consumeApproval(cluster.name, guard.approval.seq);
}

function newlyTroubled({ nodes }: Summary, earlier: ClusterReport): NodeSummary[] {
  const known = new Set(
    earlier.attention.filter(({ severity }) => severity === 'error').map(({ node }) => node),
  );
  return nodes.filter((summary) => !known.has(summary.plan.node.name) && troubleOf(summary) !== '');
}

/** A new AWS node without a record may mean that EC2's event got lost. */
export async function askAboutInstances({ invocation, cluster }: Pass, { plan }: Summary): Promise<void> {
  if (!cluster.rulebook.config.sources.some(({ spec }) => spec.type === 'ec2')) return;
  const providerIds = plan.nodes
    .filter(({ decision }) => ['unmanaged', 'selected'].includes(decision.assignment.role))
    .filter(
      ({ node }) => cluster.status.sweptAt === undefined || invocation.clock.now() - node.createdAt < HOUR,
    )
    .map(({ node }) => node.providerId);
  await invocation.queues.sendEvents(hintMessages(providerIds).map((body) => ({ body })));
}
