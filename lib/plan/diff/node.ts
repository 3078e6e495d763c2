import { partition } from 'es-toolkit';
import { autoscalerOf } from '../../kubelet/node-check.ts';
import type { ClusterSettings } from '../../model/api/config.ts';
import type { InventoryRecord } from '../../model/api/machine.ts';
import type { Node } from '../../model/k8s/node.ts';
import type { Pointer } from '../../model/stored/kubelet-annotations.ts';
import { CORDON, kindOf, taintId, type SettingId } from '../../model/stored/ownership.ts';
import type { Intent } from '../../rules/intent.ts';
import type { Wanted } from '../../rules/settings.ts';
import { HOUR, SECOND, milliseconds } from '../../util/duration.ts';
import { error, warning, type Problem } from '../../util/problem.ts';
import type { PlanContext } from '../context.ts';
import { hasApplied, isDraining } from '../rollout/progress.ts';
import {
  DRAIN,
  change,
  changeKey,
  differences,
  keepsPodsOff,
  ownedIds,
  restorations,
  withRestorations,
  type Change,
  type Difference,
} from './changes.ts';
import { withoutFlipping } from './flips.ts';
import { withinSizeLimit } from './size-limit.ts';

/** What a node is to nodesync. */
export type Assignment =
  | {
      role: 'matched';
      record: InventoryRecord;
      intent: Intent;
      failureDomain?: string;
      isTentative?: boolean;
    }
  // No machine, and a rule's `nodeSelector` reaches it or once did.
  | { role: 'selected'; intent: Intent }
  | { role: 'orphaned'; intent?: Intent }
  | { role: 'released' }
  | { role: 'unmanaged' | 'paused' | 'foreign' | 'contested'; problem?: Problem };

/** What was decided for a node with the whole cluster in view. It outlasts a re-read of the node. */
export interface Decision {
  assignment: Assignment;
  /** A new kubelet pointer, or null to drop it. */
  pointer?: Pointer | null;
  /** The `changeKey` of each disruptive change that the guard has passed. No other is written. */
  cleared?: ReadonlySet<string>;
  /** Changes that the guard holds or defers, harmless ones among them. */
  held?: ReadonlySet<SettingId>;
  /** Labels to mark as provisional in the ownership record. */
  provisional?: SettingId[];
  approvedBy?: string;
  /** What is held here is held on the other nodes too, and is no reason to keep the startup taint. */
  opensAnyway?: boolean;
  /** Changes that the cluster's admission control refuses. */
  denied?: ReadonlySet<SettingId>;
}

export interface NodePlan {
  readonly node: Node;
  readonly decision: Decision;
  /** The node has just joined, so it should run nothing that this plan could disturb. */
  readonly isFirstSync: boolean;
  /** It still has its startup taint. */
  readonly isStarting: boolean;
  /** What the next write carries. */
  readonly changes: readonly Change[];
  /** What is due but stays out of the write: held, denied, or only observed. */
  readonly withheld: readonly Change[];
  readonly problems: readonly Problem[];
}

export const recordOf = ({ decision: { assignment } }: NodePlan): InventoryRecord | undefined =>
  assignment.role === 'matched' ? assignment.record : undefined;

export const intentOf = (assignment: Assignment): Intent | undefined =>
  'intent' in assignment ? assignment.intent : undefined;

/** The node's machine, or the one that it had. */
export const machineKeyOf = (plan: NodePlan): string | undefined =>
  recordOf(plan)?.key ?? (plan.node.ownership?.machine || undefined);

/** The node's machine, and the one that it had: deleting one record can give its node to another. */
export const machineKeysOf = (plan: NodePlan): string[] =>
  [recordOf(plan)?.key, plan.node.ownership?.machine].filter((key): key is string => Boolean(key));

export function startupTaints(node: Node, cluster: ClusterSettings): SettingId[] {
  return node.taints
    .filter(({ key }) => key === cluster.startupTaint)
    .map(({ key, effect }) => taintId(key, effect));
}

export const startupDeadline = (node: Node, cluster: ClusterSettings): number =>
  node.createdAt + milliseconds(cluster.startupTimeout);

export function planNode(node: Node, decision: Decision, context: PlanContext): NodePlan {
  const event = decision.assignment.role === 'matched' ? decision.assignment.record.event : undefined;
  const wanted = withoutFlipping({ node, event }, dueChanges(node, decision, context), context);
  const { changes, problems } = withinSizeLimit(node, wanted);
  const isStarting = startupTaints(node, context.cluster).length > 0;
  const isFirstSync =
    (isStarting || context.now - node.createdAt < HOUR) &&
    isUnsynced(node, decision.assignment, isStarting, context);

  // The rollout's own budget covers a drain.
  const due = changes.map((one) => (one.cause === 'drain' ? { ...one, disruptive: false } : one));
  const isWithheld = (one: Change): boolean =>
    context.readOnly ||
    decision.denied?.has(one.id) === true ||
    decision.held?.has(one.id) === true ||
    (one.disruptive && !decision.cleared?.has(changeKey(one)));
  const [withheld, carried] = partition(due, isWithheld);
  const plan = { node, decision, isFirstSync, isStarting, changes: carried, withheld, problems };
  return isStarting ? withoutStartupTaint(plan, context) : plan;
}

function isUnsynced(node: Node, { role }: Assignment, isStarting: boolean, context: PlanContext): boolean {
  // A rule that is newer than the Node is a change to a running node, however young.
  if (role === 'selected')
    return !node.ownership && (isStarting || node.createdAt + SECOND > (context.rulesSince ?? 0));
  // What the Node's own rules gave it before its record came does not make the machine's first sync a second one.
  return !node.ownership?.machine && (role === 'matched' || !node.ownership) && !context.wasSynced?.(node);
}

/** The same node's plan under a further decision. */
export function revise(plan: NodePlan, more: Partial<Decision> | undefined, context: PlanContext): NodePlan {
  return more && Object.keys(more).length > 0
    ? planNode(plan.node, { ...plan.decision, ...more }, context)
    : plan;
}

function dueChanges(
  node: Node,
  { assignment, pointer }: Decision,
  { cluster, backsOutOf }: PlanContext,
): Difference {
  const draining = isDraining(pointer === undefined ? node.pointer : pointer, node);
  const withDrain = (settings: Intent['settings']): Intent['settings'] =>
    draining && !settings.has(CORDON) ? new Map([...settings, [CORDON, DRAIN]]) : settings;

  switch (assignment.role) {
    case 'matched':
    case 'selected': {
      const { settings, frozen, removed, problems } = assignment.intent;
      const due = differences(node, { settings: withDrain(settings), frozen, removed }, cluster, {
        cause: 'no-rule',
        reason: 'no rule sets it',
      });
      return {
        changes: withRestorations(node, due.changes, assignment.intent, backsOutOf),
        problems: [...problems, ...due.problems, ...unforeseenTaints(node, settings)],
      };
    }
    case 'orphaned': {
      const goes = (id: SettingId): boolean =>
        (id === CORDON && node.ownership?.drain === true) ||
        cluster.onDelete === 'all' ||
        (cluster.onDelete === 'labels' && ['label', 'annotation'].includes(kindOf(id)));
      const { settings, frozen = [], removed, problems = [] } = assignment.intent ?? {};
      const goal = {
        settings: withDrain(settings ?? new Map<SettingId, Wanted>()),
        frozen: new Set([...frozen, ...ownedIds(node).filter((id) => !goes(id))]),
        removed,
      };
      const due = differences(node, goal, cluster, { cause: 'machine-gone', reason: 'its machine is gone' });
      return { changes: due.changes, problems: [...problems, ...due.problems] };
    }
    case 'released': {
      const changes = restorations(node, (id) => draining && id === CORDON);
      if (draining && !node.settings.has(CORDON))
        changes.push(change(node, CORDON, 'add', DRAIN.value, { cause: 'drain', reason: DRAIN.rule }));
      return { changes, problems: [] };
    }
    default:
      return { changes: [], problems: assignment.problem ? [assignment.problem] : [] };
  }
}

function unforeseenTaints(node: Node, settings: Intent['settings']): Problem[] {
  const autoscaler = [...settings.keys()].some((id) => kindOf(id) === 'taint') && autoscalerOf(node);
  if (!autoscaler) return [];
  return [
    warning('autoscaled', `${autoscaler} cannot foresee our taints, and may add nodes that pods cannot use`),
  ];
}

/** Whether the node has all that it should before pods come: its kubelet configuration, and every taint. */
function isFitForPods({ node, decision: { assignment, opensAnyway }, withheld }: NodePlan): boolean {
  const intent = intentOf(assignment);
  if (!intent || (assignment.role === 'orphaned' && !intent.isReached)) return false;
  const { kubelet, frozen } = intent;
  const isConfigured =
    kubelet === 'none' || (typeof kubelet === 'object' && hasApplied(node, kubelet.revision));
  const lacksTaint = [...frozen].some((id) => keepsPodsOff(id) && !node.settings.has(id));
  return isConfigured && !lacksTaint && (withheld.length === 0 || opensAnyway === true);
}

/** Lifts the startup taint in the write that completes the node's first sync, or when the time for that is up. */
function withoutStartupTaint(plan: NodePlan, context: PlanContext): NodePlan {
  const { cluster, readOnly, ignoresUnmanagedNodes, now } = context;
  const { node, decision } = plan;
  const { assignment } = decision;
  const ids = startupTaints(node, cluster).filter((id) => !decision.denied?.has(id));
  if (ids.length === 0 || assignment.role === 'foreign' || assignment.role === 'released') return plan;
  if (ignoresUnmanagedNodes && assignment.role === 'unmanaged') return plan;

  const isSynced = !readOnly && isFitForPods(plan);
  if (!isSynced && now < startupDeadline(node, cluster)) return plan;

  const why = { cause: 'startup', reason: 'startup taint' } as const;
  const lifts = ids.map((id) => ({ ...change(node, id, 'remove', undefined, why), disruptive: false }));
  const message = `not synced within ${cluster.startupTimeout} of joining, so its startup taint is lifted regardless`;
  const problems = isSynced ? plan.problems : [...plan.problems, error('startup-timeout', message)];
  return { ...plan, changes: [...plan.changes, ...lifts], problems };
}
