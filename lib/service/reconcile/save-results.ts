// Records what a full pass found, for `status`, the guard and the passes to come.
import { instanceOfProviderId } from '../../inventory/sources/ec2/hints.ts';
import { HOUR, MINUTE } from '../../util/duration.ts';
import { unique } from '../../util/lists.ts';
import type { ClusterReport, ClusterStatus, Hold } from '../../model/stored/status.ts';
import { countLabels } from '../../plan/guard/label-holders.ts';
import { machineKeyOf } from '../../plan/plan-cluster.ts';
import { fastPathKey, type NodeIndex } from '../../plan/match/node-index.ts';
import { describeHeld } from '../../plan/report/describe.ts';
import { holdId } from '../../plan/guard/limits.ts';
import { schedule } from '../../plan/report/schedule.ts';
import { attentionList, summarize, type Summary } from '../../plan/report/summary.ts';
import { findViolations } from '../../placement/violations.ts';
import type { FullResult } from './full-pass.ts';
import { troubleOf } from '../../sync/change-log.ts';
import { collectRevisions } from '../../sync/kubelet-steps.ts';
import type { Pass } from './pass.ts';
import { publishPlacement } from './placement.ts';

const MOST_ATTENTION = 300;
const MOST_VIOLATIONS = 200;

export interface Conclusion {
  status: ClusterStatus;
  /** Follow-ups to send, in seconds from now. */
  delays: number[];
  /** To be called once the status is stored, since that is what brings the next pass. */
  clearMarks: () => Promise<void>;
}

export async function conclude(pass: Pass, result: FullResult): Promise<Conclusion> {
  const { invocation, entry, revision } = pass.input;
  const { plan, finished } = result;
  const context = { ...result.context, now: Date.now() };
  const summary = summarize(plan, result.outcomes, context);
  const hold = holdOf(result, entry.status.hold);
  const report = reportOf(result, summary, hold);

  const earlier = await invocation.clusters.report(entry.name);
  const [isPublished] = await Promise.all([
    result.placement.size === 0 || publishPlacement(invocation, entry.name),
    invocation.clusters.saveIndex(entry.name, result.matches, matchesOf(summary, result)),
    invocation.guard.saveLabelCounts(entry.name, countLabels(result.nodes)),
    JSON.stringify(earlier) !== JSON.stringify(report) && invocation.clusters.saveReport(entry.name, report),
    pass.announce(newlyTroubled(summary, earlier)),
    finished && tidyUp(pass, result, summary),
  ]);

  const { delays, ...timing } = schedule(
    plan,
    summary,
    arrivalsOf(pass, result, summary),
    entry.status.followUpsUntil,
    context,
  );
  const status: ClusterStatus = {
    ...entry.status,
    ...timing,
    ...(finished && { sweptAt: pass.input.readAt, revision, answered: entry.control.requests }),
    ...(!isPublished && { dueAt: Math.min(timing.dueAt, context.now + MINUTE / 2) }),
    unfinished: !finished,
    failure: undefined,
    counts: summary.counts,
    kubelet: summary.kubelet,
    rolloutBlocked: plan.rollout.blocked,
    failedCanaries: plan.rollout.failedCanaries,
    deferredSince: plan.guard.deferred.length > 0 ? (entry.status.deferredSince ?? context.now) : undefined,
    hold,
    violations: report.violations.length,
  };
  const unwritten = new Set(
    summary.nodes
      .filter(({ state }) => state === 'outOfSync' && !context.readOnly)
      .map((one) => machineKeyOf(one.plan)),
  );
  return {
    status,
    delays,
    clearMarks: () =>
      invocation.inventory.clearPending(result.marks.filter(({ key }) => !unwritten.has(key))),
  };
}

function holdOf({ plan, context }: FullResult, standing: Hold | undefined): Hold | undefined {
  const { held, cause = '', deferred } = plan.guard;
  if (held.length === 0) return deferred.length > 0 ? standing : undefined;
  // Nothing would be written anyway, so there is nothing to raise an alarm about.
  if (context.readOnly && !standing) return undefined;
  const [since, clusterSize] = [standing?.since ?? context.now, standing?.clusterSize ?? plan.nodes.length];
  return { id: holdId(held), since, clusterSize, nodes: held.length, cause, changes: describeHeld(held) };
}

function reportOf(
  { plan, placement, records, context }: FullResult,
  summary: Summary,
  hold: Hold | undefined,
): ClusterReport {
  const attention = attentionList(summary, plan.awaited);
  const machines = [...records.values()].map(({ machine }) => machine);
  const pooled = (test: (node: Summary['nodes'][number]) => boolean): string[] =>
    summary.nodes.filter(test).flatMap(
      ({
        plan: {
          decision: { assignment },
        },
      }) =>
        assignment.role === 'matched' && placement.has(assignment.record.machine.pool ?? '')
          ? [assignment.record.machine.name]
          : [],
    );
  const { held } = plan.guard;
  return {
    attention: attention.slice(0, MOST_ATTENTION).map(({ node, severity, code, message }) => ({
      node,
      severity,
      code,
      message: message.slice(0, 1000),
    })),
    attentionOmitted: Math.max(0, attention.length - MOST_ATTENTION),
    hold: hold && {
      id: holdId(held),
      fingerprints: held.map(({ fingerprint }) => fingerprint),
      ids: unique(held.flatMap(({ changes }) => changes.map(({ id }) => id))),
      nodes: held.map(({ node }) => node),
    },
    violations: findViolations(context.cluster, placement, machines).slice(0, MOST_VIOLATIONS),
    observed: {
      unhealthy: pooled(({ plan }) => plan.node.ready === false),
      outdated: pooled(
        ({ rolloutState }) =>
          rolloutState !== undefined && !['current', 'unchanged'].includes(rolloutState.phase),
      ),
    },
  };
}

/** Only nodes in good order are remembered, so that an event for any other brings a full pass. */
function matchesOf({ nodes }: Summary, { context }: FullResult): NodeIndex {
  const matches: NodeIndex = new Map();
  for (const { plan, state } of nodes) {
    const conclusion = state === 'inSync' && fastPathKey(plan, context);
    if (conclusion) matches.set(machineKeyOf(plan) ?? '', [plan.node.name, conclusion]);
  }
  return matches;
}

function newlyTroubled({ nodes }: Summary, earlier: ClusterReport): Summary['nodes'] {
  const known = new Set(
    earlier.attention.filter(({ severity }) => severity === 'error').map(({ node }) => node),
  );
  return nodes.filter((summary) => !known.has(summary.plan.node.name) && troubleOf(summary) !== '');
}

/** When each missing node or agent began to be awaited. */
function arrivalsOf(pass: Pass, { plan, records }: FullResult, { nodes }: Summary): number[] {
  const eventAt = (key: string | undefined): number => records.get(key ?? '')?.at ?? 0;
  const agentless = nodes.filter(({ rolloutState }) => rolloutState?.phase === 'no-agent');
  return [
    ...plan.awaited.map(({ key }) => eventAt(key)),
    ...agentless.map((one) =>
      Math.max(eventAt(machineKeyOf(one.plan)), one.plan.node.createdAt, pass.input.fleet.movedAt),
    ),
  ].map((at) => Math.min(at, Date.now()));
}

async function tidyUp(pass: Pass, { approval, context, nodes }: FullResult, summary: Summary): Promise<void> {
  const { invocation, entry, api } = pass.input;
  await askAboutInstances(pass, summary);
  if (context.readOnly) return;
  if (approval && summary.counts.outOfSync === 0) await invocation.guard.spend(approval);
  const hasRevisions = Object.keys({ ...entry.status.kubelet, ...summary.kubelet }).length > 0;
  if (hasRevisions) await collectRevisions(api, nodes, context.owner);
}

/** A new AWS node without a record may mean that EC2's event got lost. */
async function askAboutInstances(
  { input: { invocation, rulebook, entry } }: Pass,
  { nodes }: Summary,
): Promise<void> {
  if (!rulebook.config.sources.some(({ spec }) => spec.type === 'ec2')) return;
  const hints = nodes
    .filter(({ plan }) => plan.decision.assignment.role === 'unmanaged')
    .filter(({ plan }) => entry.status.sweptAt === undefined || Date.now() - plan.node.createdAt < HOUR)
    .flatMap(({ plan }) => instanceOfProviderId(plan.node.providerId) ?? []);
  const asEvent = ({ instanceId, region }: (typeof hints)[number]): string =>
    JSON.stringify({
      'detail-type': 'EC2 Instance State-change Notification',
      region,
      detail: { 'instance-id': instanceId },
    });
  await invocation.queues.sendEvents(hints.map((hint) => ({ body: asEvent(hint) })));
}
