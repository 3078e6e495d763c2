// The result of `plan`, `apply` and `release`, in the shape that `-o json` prints.
import { leavesOf } from '../../rules/rule.ts';
import { readKubeletConfig } from '../../kubernetes/kubelet-configs.ts';
import { canonicalJson } from '../../util/hash.ts';
import type { KubeletFields } from '../../model/stored/kubelet-annotations.ts';
import { groupBy, unique } from '../../util/lists.ts';
import { keyOf, kindOf, type Kind } from '../../model/stored/ownership.ts';
import { isError, type Problem } from '../../util/problem.ts';
import type { Counts, Hold, KubeletPhase } from '../../model/stored/status.ts';
import type { Action, Change } from '../../plan/diff/changes.ts';
import { machineKeyOf } from '../../plan/plan-cluster.ts';
import { describeHeld } from '../../plan/report/describe.ts';
import type { Outcome } from '../../plan/report/outcome.ts';
import { placeOf } from '../../placement/placement.ts';
import { concernsOf, type NodeSummary } from '../../plan/report/summary.ts';
import type { Applied } from '../../operations/apply.ts';

export interface ChangeLine {
  action: Action;
  kind: Kind | 'kubelet';
  key: string;
  before?: string;
  after?: string;
  reason: string;
  /** Why it is not carried out. */
  withheld?: 'held' | 'denied' | 'observing' | 'not written';
}

export interface NodeDiff {
  name: string;
  machine?: string;
  changes: ChangeLine[];
  kubelet?: { phase: KubeletPhase; from: string | null; to: string | null; changes: ChangeLine[] };
  problems: Problem[];
}

export interface ClusterDiff {
  name: string;
  /** False when the nodes are inferred from the rules in force. */
  live: boolean;
  mode: 'enforce' | 'observe';
  counts: Counts;
  nodes: NodeDiff[];
  awaited: string[];
  hold?: Pick<Hold, 'nodes' | 'cause' | 'changes'>;
  rolloutBlocked?: string;
}

const lineOf = (
  { id, action, before, after, reason }: Change,
  withheld?: ChangeLine['withheld'],
): ChangeLine => ({
  action,
  kind: kindOf(id),
  key: keyOf(id),
  before,
  after,
  reason,
  withheld,
});

/** `written` is absent for a plan, of which nothing was carried out. */
export async function diffOf(applied: Omit<Applied, 'written'> & Partial<Applied>): Promise<ClusterDiff> {
  const { survey, plan, summary, written } = applied;
  const { cluster, readOnly } = survey.context;
  const writes = groupBy(written ?? [], (outcome) => outcome.plan.node.name);
  const kubeletBefore = kubeletReader(applied);

  const nodes: NodeDiff[] = [];
  for (const one of summary.nodes) {
    const { name } = one.plan.node;
    const own = written && (writes.get(name) ?? []);
    const [changes, kubelet] = [
      linesOf(one, own, readOnly),
      await kubeletDiff(one, own ?? [], kubeletBefore),
    ];
    const problems = concernsOf(one).filter(
      (concern): concern is Problem => concern.severity !== 'info' && concern.code !== 'held',
    );
    if (changes.length > 0 || kubelet || problems.length > 0)
      nodes.push({ name, machine: machineKeyOf(one.plan), changes, kubelet, problems });
  }
  const invalid = invalidAwaited(survey);
  nodes.push(...invalid);
  const counts = { ...summary.counts, invalid: summary.counts.invalid + invalid.length };
  const { held, cause = '' } = plan.guard;
  return {
    name: cluster.name,
    live: survey.api !== undefined,
    mode: cluster.mode,
    counts,
    nodes,
    awaited: plan.awaited.map(({ machine }) => machine.name),
    hold: held.length > 0 ? { nodes: held.length, cause, changes: describeHeld(held) } : undefined,
    rolloutBlocked: applied.gaveUp ?? (readOnly ? undefined : plan.rollout.blocked),
  };
}

/** A machine's values are invalid whether or not its node has joined. */
function invalidAwaited({ assigned, scope }: Applied['survey']): NodeDiff[] {
  return assigned.awaited.flatMap((record) => {
    const { problems } = scope.rulebook.intentFor(record, placeOf(record.machine, scope.placement));
    return problems.some(isError)
      ? [{ name: record.machine.name, machine: record.key, changes: [], problems }]
      : [];
  });
}

function linesOf(
  { plan, outcome }: NodeSummary,
  writes: Outcome[] | undefined,
  readOnly: boolean,
): ChangeLine[] {
  const done = writes ? writes.flatMap((write) => write.plan.changes) : plan.changes;
  const undone = writes && outcome?.result !== 'written' ? plan.changes : [];
  const why = ({ id }: Change): ChangeLine['withheld'] => {
    if (readOnly) return 'observing';
    return plan.decision.denied?.has(id) ? 'denied' : 'held';
  };
  return [
    ...done.map((change) => lineOf(change)),
    ...undone.map((change) => lineOf(change, 'not written')),
    ...plan.withheld.map((change) => lineOf(change, why(change))),
  ];
}

type KubeletReader = (node: string, revision: string | null) => Promise<KubeletFields>;

function kubeletReader({ survey: { api, assigned } }: Pick<Applied, 'survey'>): KubeletReader {
  const inferred = new Map(
    api ? [] : assigned.nodes.map(({ node, kubeletBefore }) => [node.name, kubeletBefore]),
  );
  const read = new Map<string, KubeletFields | undefined>();
  return async (node, revision) => {
    if (!api || revision === null) return inferred.get(node) ?? {};
    // Without the old file, every field shows as added.
    if (!read.has(revision))
      read.set(revision, await readKubeletConfig(api, revision).catch(() => undefined));
    return read.get(revision) ?? {};
  };
}

async function kubeletDiff(
  { plan, rolloutState }: NodeSummary,
  writes: Outcome[],
  readBefore: KubeletReader,
): Promise<NodeDiff['kubelet']> {
  const wasHanded = writes.some((write) => write.plan.decision.pointer);
  if (!rolloutState || (!wasHanded && ['current', 'unchanged'].includes(rolloutState.phase)))
    return undefined;
  const first = writes[0]?.plan.node ?? plan.node;
  const { assignment } = plan.decision;
  const wanted =
    assignment.role === 'matched' && typeof assignment.intent.kubelet === 'object'
      ? assignment.intent.kubelet.values
      : [];
  const from = first.report?.current ?? null;
  const before = new Map(
    leavesOf(await readBefore(first.name, from)).map(({ path, value }) => [
      path.join('.'),
      canonicalJson(value),
    ]),
  );
  const after = new Map(
    wanted.map(({ path, value, rule }) => [path.join('.'), { text: canonicalJson(value), rule }]),
  );

  const changes = unique([...before.keys(), ...after.keys()])
    .sort()
    .flatMap((key): ChangeLine[] => {
      const [was, now] = [before.get(key), after.get(key)];
      if (was === now?.text) return [];
      const action = now && was === undefined ? 'add' : now ? 'change' : 'remove';
      return [
        {
          action,
          kind: 'kubelet',
          key,
          before: was,
          after: now?.text,
          reason: now?.rule ?? 'no rule sets it',
        },
      ];
    });
  // A plan hands nothing out, so the node that would be next is waiting like the others.
  const phase =
    plan.decision.pointer && !wasHanded && rolloutState.phase === 'updating' ? 'waiting' : rolloutState.phase;
  return { phase, from, to: rolloutState.target?.revision ?? null, changes };
}
