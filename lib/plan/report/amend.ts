// Brings a cluster's status and report up to date after a few Nodes have joined, changed or left.
import type { NodeEntry } from '../../model/stored/items.ts';
import type { ClusterReport, ClusterStatus } from '../../model/stored/status.ts';
import type { NodeDirectory } from '../match/node-directory.ts';
import { attentionList, bySeverity } from './attention.ts';
import { schedule } from './schedule.ts';
import { awaitedIn, shortList, type PassFacts } from './status.ts';
import type { Summary } from './summary.ts';

/** `directory` has the summary's nodes in it already. */
export function amendStatus(
  status: ClusterStatus,
  summary: Summary,
  directory: NodeDirectory,
  before: NodeDirectory,
  facts: PassFacts,
): { status: ClusterStatus; delays: number[] } {
  const growth = (test: (entry: NodeEntry) => unknown): number =>
    [...directory.values()].filter(test).length - [...before.values()].filter(test).length;
  const { counts } = status;
  const { delays, dueAt, followUpsUntil } = schedule(
    summary,
    awaitedIn(summary, facts),
    status.followUpsUntil,
    facts.endedAt,
  );
  return {
    delays,
    status: {
      ...status,
      followUpsUntil,
      dueAt: Math.min(status.dueAt, dueAt),
      counts: {
        ...counts,
        nodes: directory.size,
        ready: counts.ready + growth(({ ready }) => ready),
        inSync: counts.inSync + growth(({ state }) => state === 'inSync'),
        notInInventory: counts.notInInventory + growth(({ state }) => state === 'notInInventory'),
        awaited: summary.plan.awaited.length,
      },
    },
  };
}

export function amendReport(
  report: ClusterReport,
  summary: Summary,
  names: ReadonlySet<string>,
): ClusterReport {
  const kept = report.attention.filter(({ node, code }) => code !== 'awaited' && !names.has(node));
  const { attention, attentionOmitted } = shortList([...kept, ...attentionList(summary)].sort(bySeverity));
  // Those that the last full pass left out are not known one by one.
  return { ...report, attention, attentionOmitted: Math.max(attentionOmitted, report.attentionOmitted) };
}
