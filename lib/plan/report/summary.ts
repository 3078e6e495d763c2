import { countBy } from '../../util/lists.ts';
import { isError, type Problem } from '../../util/problem.ts';
import type { Attention, ClusterStatus, Counts } from '../../model/stored/status.ts';
import { printable, someOf } from '../../util/text.ts';
import type { ClusterPlan } from '../plan-cluster.ts';
import { describeChange } from './describe.ts';
import { hasAgent } from '../rollout/progress.ts';
import type { NodePlan, PlanContext } from '../diff/node.ts';
import type { Outcome } from './outcome.ts';
import type { NodeRolloutState } from '../rollout/node-state.ts';

export type NodeState =
  'inSync' | 'outOfSync' | 'held' | 'failed' | 'conflicts' | 'paused' | 'notInInventory';

/** One node after a pass, for counts, `status` and the CLI alike. */
export interface NodeSummary {
  plan: NodePlan;
  outcome?: Outcome;
  rolloutState?: NodeRolloutState;
  state: NodeState;
  problems: Problem[];
}

export interface Summary {
  nodes: NodeSummary[];
  counts: Counts;
  kubelet: ClusterStatus['kubelet'];
}

const INVALID_VALUE_CODES = new Set([
  'invalid-value',
  'invalid-key',
  'invalid-kubelet',
  'expression-failed',
  'tie',
]);

/** The machine's own values are at fault, as opposed to the cluster or another writer. */
export const isInvalidValue = (problem: Problem): boolean =>
  isError(problem) && (INVALID_VALUE_CODES.has(problem.code) || problem.code.startsWith('kubelet'));

export function summarize(
  plan: ClusterPlan,
  outcomes: ReadonlyMap<string, Outcome>,
  { now }: PlanContext,
): Summary {
  const held = new Set(plan.guard.held.map(({ node }) => node));
  const nodes = plan.nodes.flatMap((planned): NodeSummary[] => {
    const { name } = planned.node;
    const outcome = outcomes.get(name);
    if (outcome?.result === 'gone') return [];
    const final = outcome?.plan ?? planned;
    const problems = outcome?.problem ? [...final.problems, outcome.problem] : final.problems;
    const state = stateOf(final, outcome, problems, held.has(name));
    const rolloutState = plan.rollout.states.get(name);
    const isHandedOut = outcome?.result === 'written' && final.decision.pointer !== undefined;
    // Otherwise it would pass for a rollout on the move, and be tried every few seconds.
    if (rolloutState && state === 'failed' && !isHandedOut && plan.rollout.pointers.delete(name)) {
      Object.assign(rolloutState, { phase: 'failed', detail: 'the cluster refused the hand-out' });
    }
    return [{ plan: final, outcome, rolloutState, state, problems }];
  });

  const count = (test: (summary: NodeSummary) => unknown): number => nodes.filter(test).length;
  const inState = (wanted: NodeState): number => count(({ state }) => state === wanted);
  const counts: Counts = {
    nodes: nodes.length,
    ready: count(({ plan }) => plan.node.ready),
    inSync: inState('inSync'),
    outOfSync: inState('outOfSync'),
    awaited: plan.awaited.length,
    notInInventory: inState('notInInventory'),
    held: inState('held'),
    paused: inState('paused'),
    invalid: count(({ problems }) => problems.some(isInvalidValue)),
    conflicts: inState('conflicts'),
    failed: inState('failed'),
    agents: count(({ plan }) => hasAgent(plan.node, now)),
    agentsSilent: count(({ plan }) => plan.node.report && !hasAgent(plan.node, now)),
  };
  const configured = [...plan.rollout.states.values()].filter(
    ({ node, target, phase }) =>
      node.pointer ?? target?.revision ?? !['current', 'unchanged'].includes(phase),
  );
  const departed = plan.rollout.haltedBy.filter((name) => plan.rollout.states.get(name)?.phase !== 'failed');
  const phases = [...configured.map(({ phase }) => phase), ...departed.map(() => 'failed')];
  return { nodes, counts, kubelet: Object.fromEntries(countBy(phases, (phase) => phase)) };
}

function stateOf(
  plan: NodePlan,
  outcome: Outcome | undefined,
  problems: Problem[],
  isHeld: boolean,
): NodeState {
  const { role } = plan.decision.assignment;
  if (problems.some(({ code }) => code === 'denied')) return 'failed';
  if (role === 'foreign' || role === 'contested') return 'conflicts';
  if (role === 'paused') return 'paused';
  if (isHeld) return 'held';
  const isUnwritten = plan.changes.length > 0 && outcome?.result !== 'written';
  if (isUnwritten || plan.withheld.length > 0) return 'outOfSync';
  return role === 'matched' || role === 'released' ? 'inSync' : 'notInInventory';
}

const SEVERITIES = ['error', 'warning', 'info'];

/** The nodes that need a person, the most pressing first. */
export function attentionList({ nodes }: Summary, awaited: ClusterPlan['awaited']): Attention[] {
  const all: Attention[] = [
    ...nodes.flatMap((summary) =>
      concernsOf(summary).map((concern) => ({ node: summary.plan.node.name, ...concern })),
    ),
    ...awaited.map(({ machine }): Attention => ({
      node: machine.name,
      severity: 'info',
      code: 'awaited',
      message: 'no node matches this machine yet',
    })),
  ];
  return all.sort((a, b) => SEVERITIES.indexOf(a.severity) - SEVERITIES.indexOf(b.severity));
}

type Concern = Omit<Attention, 'node'>;

const concern = (severity: Attention['severity'], code: string, message: string): Concern[] => [
  { severity, code, message: printable(message) },
];

export function concernsOf(summary: NodeSummary): Concern[] {
  const fromAgent = summary.plan.node.report?.warnings ?? [];
  return [
    ...summary.problems,
    ...stateConcern(summary),
    ...kubeletConcern(summary),
    ...fromAgent.flatMap((warning) => concern('warning', 'kubelet-agent', warning)),
  ];
}

function stateConcern({ state, plan: { node, decision, changes, withheld } }: NodeSummary): Concern[] {
  switch (state) {
    case 'held':
      return concern('warning', 'held', someOf(withheld.map(describeChange), 3));
    case 'outOfSync':
      return concern('info', 'out-of-sync', someOf([...withheld, ...changes].map(describeChange), 3));
    case 'paused':
      return concern('info', 'paused', 'it is annotated nodesync.io/paused');
    case 'notInInventory':
      return decision.assignment.role === 'orphaned'
        ? concern(
            'warning',
            'machine-gone',
            `its machine ${node.ownership?.machine ?? ''} has left the inventory`,
          )
        : concern('info', 'not-in-inventory', 'no machine matches this node');
    default:
      return [];
  }
}

function kubeletConcern({ rolloutState, plan }: NodeSummary): Concern[] {
  switch (rolloutState?.phase) {
    case 'failed':
      return concern('error', 'kubelet-failed', `kubelet configuration failed: ${rolloutState.detail ?? ''}`);
    case 'left-alone':
      return concern(
        'warning',
        'kubelet-left-alone',
        `${rolloutState.detail ?? ''}, so its kubelet is left as it is`,
      );
    case 'no-agent':
      return concern('warning', 'kubelet-no-agent', 'its kubelet configuration waits for an agent');
    case 'draining':
      return concern('info', 'kubelet-draining', rolloutState.detail ?? 'its drain has started');
    case 'updating':
      return concern(
        'info',
        'kubelet-updating',
        `its agent's state is ${plan.node.report?.state ?? 'unknown'}`,
      );
    default:
      return [];
  }
}
