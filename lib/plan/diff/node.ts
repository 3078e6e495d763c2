import type { Intent, Wanted } from '../../rules/intent.ts';
import { autoscalerOf } from '../../kubelet/node-check.ts';
import type { ClusterSettings } from '../../model/api/config.ts';
import { HOUR, milliseconds } from '../../util/duration.ts';
import type { Pointer } from '../../model/stored/kubelet-annotations.ts';
import type { InventoryRecord } from '../../model/api/machine.ts';
import type { Node } from '../../model/k8s/node.ts';
import { CORDON, kindOf, taintId, type SettingId } from '../../model/stored/ownership.ts';
import { error, warning, type Problem } from '../../util/problem.ts';
import { change, differences, ownedIds, restorations, type Change, type Difference } from './changes.ts';
import { hasApplied, isDraining } from '../rollout/progress.ts';

/** What a node is to nodesync. */
export type Assignment =
  | { role: 'matched'; record: InventoryRecord; intent: Intent; failureDomain?: string }
  | { role: 'orphaned' }
  | { role: 'released' }
  | { role: 'unmanaged' | 'paused' | 'foreign' | 'contested'; problem?: Problem };

/** What was decided for a node with the whole cluster in view. It outlasts a re-read of the node. */
export interface Decision {
  assignment: Assignment;
  /** A new kubelet pointer, or null to drop it. */
  pointer?: Pointer | null;
  /** Disruptive changes go ahead only once the guard has counted them. */
  mayDisrupt: boolean;
  /** Changes that the cluster's admission control refuses. */
  denied?: ReadonlySet<SettingId>;
}

export interface PlanContext {
  cluster: ClusterSettings;
  owner: string;
  revision?: number;
  /** Observing or paused: only a startup taint that has timed out is lifted. */
  readOnly: boolean;
  /** A file speaks only for its own machines, so other nodes keep even a startup taint that has timed out. */
  ignoresUnmanagedNodes?: boolean;
  /** An earlier pass found the node in sync. One that needed nothing then has no record to show it. */
  wasSynced?: (node: Node) => boolean;
  now: number;
}

export interface NodePlan {
  node: Node;
  decision: Decision;
  /** What the next write carries. */
  changes: Change[];
  /** What is due but stays out of the write: held, denied, or only observed. */
  withheld: Change[];
  problems: Problem[];
}

export const STARTUP_REASON = 'startup taint';
export const DRAIN: Wanted = { value: 'true', rule: 'a drain for the kubelet' };

export function startupTaints(node: Node, cluster: ClusterSettings): SettingId[] {
  return node.taints
    .filter(({ key }) => key === cluster.startupTaint)
    .map(({ key, effect }) => taintId(key, effect));
}

export const startupDeadline = (node: Node, cluster: ClusterSettings): number =>
  node.createdAt + milliseconds(cluster.startupTimeout);

export function planNode(node: Node, decision: Decision, context: PlanContext): NodePlan {
  const { changes, problems } = dueChanges(node, decision, context.cluster);
  // A node that has just joined runs nothing that its first sync could disturb.
  const isFirstSync =
    !node.ownership &&
    !context.wasSynced?.(node) &&
    (context.now - node.createdAt < HOUR || startupTaints(node, context.cluster).length > 0);

  const plan: NodePlan = { node, decision, changes: [], withheld: [], problems };
  for (const due of changes) {
    // The rollout's own budget covers a drain.
    if (isFirstSync || due.reason === DRAIN.rule) due.disruptive = false;
    const isWithheld =
      context.readOnly || decision.denied?.has(due.id) || (due.disruptive && !decision.mayDisrupt);
    (isWithheld ? plan.withheld : plan.changes).push(due);
  }
  if (node.taints.length > 0) liftStartupTaint(plan, context);
  return plan;
}

function dueChanges(node: Node, { assignment, pointer }: Decision, cluster: ClusterSettings): Difference {
  const draining = isDraining(pointer === undefined ? node.pointer : pointer, node);
  const withDrain = (settings: Intent['settings']): Intent['settings'] =>
    draining && !settings.has(CORDON) ? new Map([...settings, [CORDON, DRAIN]]) : settings;

  switch (assignment.role) {
    case 'matched': {
      const { settings, frozen, problems } = assignment.intent;
      const due = differences(node, { settings: withDrain(settings), frozen }, cluster, 'no rule sets it');
      return {
        changes: due.changes,
        problems: [...problems, ...due.problems, ...unforeseenTaints(node, settings)],
      };
    }
    case 'orphaned': {
      const goes = (id: SettingId): boolean =>
        (id === CORDON && node.ownership?.drain === true) ||
        cluster.onDelete === 'all' ||
        (cluster.onDelete === 'labels' && ['label', 'annotation'].includes(kindOf(id)));
      const goal = {
        settings: withDrain(new Map()),
        frozen: new Set(ownedIds(node).filter((id) => !goes(id))),
      };
      return differences(node, goal, { ...cluster, exclusivePrefixes: [] }, 'its machine is gone');
    }
    case 'released': {
      const changes = restorations(node, (id) => draining && id === CORDON);
      if (draining && !node.settings.has(CORDON))
        changes.push(change(node, CORDON, 'add', DRAIN.value, DRAIN.rule));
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

function liftStartupTaint(
  plan: NodePlan,
  { cluster, readOnly, ignoresUnmanagedNodes, now }: PlanContext,
): void {
  const { node, decision } = plan;
  const ids = startupTaints(node, cluster).filter((id) => !decision.denied?.has(id));
  const { assignment } = decision;
  if (ids.length === 0 || assignment.role === 'foreign' || assignment.role === 'released') return;
  if (ignoresUnmanagedNodes && assignment.role === 'unmanaged') return;

  const kubelet = assignment.role === 'matched' && assignment.intent.kubelet;
  const isConfigured =
    kubelet === 'none' || (typeof kubelet === 'object' && hasApplied(node, kubelet.revision));
  const isSynced = isConfigured && !readOnly && plan.withheld.length === 0;
  if (!isSynced && now < startupDeadline(node, cluster)) return;

  if (!isSynced) {
    const message = `not synced within ${cluster.startupTimeout} of joining, so its startup taint is lifted regardless`;
    plan.problems = [...plan.problems, error('startup-timeout', message)];
  }
  plan.changes.push(
    ...ids.map((id) => ({ ...change(node, id, 'remove', undefined, STARTUP_REASON), disruptive: false })),
  );
}

export const changesNeedingGuard = (plan: NodePlan): Change[] =>
  plan.decision.mayDisrupt ? [] : plan.withheld.filter(({ disruptive }) => disruptive);
