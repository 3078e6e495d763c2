// What a full pass leaves in the table for `status`, the sweep and the next pass.
import { uniq } from 'es-toolkit';
import type { ClusterEntry } from '../../model/stored/items.ts';
import type { ClusterReport, ClusterStatus, Hold } from '../../model/stored/status.ts';
import { findViolations } from '../../placement/violations.ts';
import { machineKeyOf, recordOf } from '../diff/node.ts';
import { holdId } from '../guard/limits.ts';
import type { ClusterPlan } from '../snapshot.ts';
import { attentionList } from './attention.ts';
import { describeHeld } from './describe.ts';
import { schedule } from './schedule.ts';
import type { NodeSummary, Summary } from './summary.ts';

const MOST_ATTENTION = 300;
const MOST_VIOLATIONS = 200;

export interface PassTimes {
  /** When the pass read the pending changes. */
  startedAt: number;
  endedAt: number;
  /** When the machine with this key had its last event. */
  eventAt: (machineKey: string) => number;
  /** When the fleet's rules last changed. */
  rulesAt: number;
}

/** The new status, and the follow-up wake-ups to send, in seconds from now. */
export function buildStatus(
  summary: Summary,
  { status, control }: ClusterEntry,
  times: PassTimes,
): { status: ClusterStatus; delays: number[] } {
  const { plan, finished } = summary;
  const { delays, ...timing } = schedule(
    summary,
    awaitedSince(summary, times),
    status.followUpsUntil,
    times.endedAt,
  );
  const next: ClusterStatus = {
    ...status,
    ...timing,
    ...(finished && {
      sweptAt: times.startedAt,
      revision: plan.snapshot.context.ruleRevision,
      answered: control.requests,
    }),
    passEndedAt: times.endedAt,
    unfinished: !finished,
    failure: undefined,
    error: undefined,
    counts: { ...status.counts, ...summary.counts },
    kubelet: summary.kubelet,
    rolloutBlocked: plan.rollout.blocked,
    failedCanaries: plan.rollout.failedCanaries,
    deferredSince: plan.guard.deferred.length > 0 ? (status.deferredSince ?? times.endedAt) : undefined,
    hold: holdOf(plan, status.hold),
  };
  return { status: next, delays };
}

function holdOf(
  { guard, nodes, snapshot: { context } }: ClusterPlan,
  earlier: Hold | undefined,
): Hold | undefined {
  const { held, cause = '', deferred } = guard;
  if (held.length === 0) return deferred.length > 0 ? earlier : undefined;
  // Nothing would be written anyway, so there is nothing to raise an alarm about.
  if (context.readOnly && !earlier) return undefined;
  const { since = context.now, clusterSize = nodes.length } = earlier ?? {};
  return { id: holdId(held), since, clusterSize, nodes: held.length, cause, changes: describeHeld(held) };
}

/** When each missing node or agent began to be awaited. */
function awaitedSince({ plan, nodes }: Summary, { eventAt, rulesAt, endedAt }: PassTimes): number[] {
  const agentless = nodes.filter(({ rolloutState }) => rolloutState?.phase === 'no-agent');
  return [
    ...plan.awaited.map(({ key }) => eventAt(key)),
    ...agentless.map((one) =>
      Math.max(eventAt(machineKeyOf(one.plan) ?? ''), one.plan.node.createdAt, rulesAt),
    ),
  ].map((at) => Math.min(at, endedAt));
}

export function buildClusterReport(summary: Summary, { hold }: ClusterStatus): ClusterReport {
  const { snapshot, guard } = summary.plan;
  const { cluster, placement } = snapshot.context;
  const attention = attentionList(summary);
  const poolMembers = (test: (node: NodeSummary) => boolean): string[] =>
    summary.nodes.filter(test).flatMap(({ plan }) => {
      const machine = recordOf(plan)?.machine;
      return machine && placement.has(machine.pool ?? '') ? [machine.name] : [];
    });
  const machines = snapshot.records.map(({ machine }) => machine);
  return {
    attention: attention.slice(0, MOST_ATTENTION).map(({ node, severity, code, message }) => ({
      node,
      severity,
      code,
      message: message.slice(0, 1000),
    })),
    attentionOmitted: Math.max(0, attention.length - MOST_ATTENTION),
    hold: hold && {
      id: holdId(guard.held),
      fingerprints: guard.held.map(({ fingerprint }) => fingerprint),
      ids: uniq(guard.held.flatMap(({ changes }) => changes.map(({ id }) => id))),
      nodes: guard.held.map(({ node }) => node),
    },
    violations: findViolations(cluster, placement, machines).slice(0, MOST_VIOLATIONS),
    observed: {
      unhealthy: poolMembers(({ plan }) => plan.node.ready === false),
      outdated: poolMembers(
        ({ rolloutState }) =>
          rolloutState !== undefined && !['current', 'unchanged'].includes(rolloutState.phase),
      ),
    },
  };
}
