import { hasControlPlaneRole } from '../rules/platform9.ts';
import { sourceSettings } from '../model/api/config.ts';
import { compareText } from '../util/hash.ts';
import { CONTROL_PLANE_ROLES, ROLE_PREFIX, ZONE_LABEL } from '../model/k8s/keys.ts';
import type { KubeletFields } from '../model/stored/kubelet-annotations.ts';
import { sourceOf, type InventoryRecord } from '../model/api/machine.ts';
import { labelOf, type Node } from '../model/k8s/node.ts';
import type { Disruption } from '../model/stored/items.ts';
import { assign, skipReason, type Scope } from './match/assign.ts';
import { holdersAmong } from './guard/label-holders.ts';
import { judge, propose, type Proposal, type Verdict } from './guard/limits.ts';
import { matchNodes } from './match/match.ts';
import {
  changesNeedingGuard,
  planNode,
  startupTaints,
  type Assignment,
  type NodePlan,
  type PlanContext,
} from './diff/node.ts';
import type { RolloutNode, Target } from './rollout/node-state.ts';
import { planRollout, type Rollout, type RolloutInput } from './rollout/rollout.ts';

export interface GuardState {
  /** What was disrupted within the window, or since a standing hold began. */
  recent: Disruption[];
  isApproved: (fingerprint: string) => boolean;
  /** The settings that the approval is about. A later change to another is judged by itself. */
  approvedIds?: ReadonlySet<string>;
  /** The cluster's size when a standing hold began, so that growth alone does not lift it. */
  heldAtSize?: number;
  /** Sources in the middle of a bulk import, whose full size is not known yet. */
  importing: ReadonlySet<string>;
}

export interface ClusterPlan {
  nodes: NodePlan[];
  awaited: InventoryRecord[];
  /** `admitted` must be counted before it is written. Approved changes are in neither list. */
  guard: Verdict & { approved: Proposal[]; deferred: Proposal[] };
  rollout: Rollout;
}

export interface Assigned {
  /** `kubeletBefore` is given where the node's ConfigMap cannot be read. */
  nodes: { node: Node; assignment: Assignment; kubeletBefore?: KubeletFields }[];
  awaited: InventoryRecord[];
}

const ORIGINAL: Target = { revision: null, basis: 'original' };

export function assignNodes(records: InventoryRecord[], nodes: Node[], scope: Scope): Assigned {
  const priorityOf = (source: string): number => sourceSettings(scope.rulebook.config, source).priority;
  const { matched, contested, awaited } = matchNodes(records, nodes, priorityOf);
  const assignmentOf = (node: Node): Assignment => {
    const problem = contested.get(node.name);
    if (problem) return skipReason(node, scope) ?? { role: 'contested', problem };
    return assign(node, matched.get(node.name), scope);
  };
  const sorted = nodes.toSorted((a, b) => compareText(a.name, b.name));
  return { nodes: sorted.map((node) => ({ node, assignment: assignmentOf(node) })), awaited };
}

/** Everything that should happen in a cluster now. Events, sweeps and the CLI all come through here. */
export function planCluster(
  assigned: Assigned,
  guard: GuardState,
  control: RolloutInput,
  context: PlanContext,
): ClusterPlan {
  const cautious = assigned.nodes.map(({ node, assignment }) =>
    planNode(node, { assignment, mayDisrupt: false }, context),
  );
  const verdict = weigh(
    cautious,
    assigned.nodes.map(({ node }) => node),
    guard,
    context,
  );
  const cleared = new Set([...verdict.admitted, ...verdict.approved].map(({ node }) => node));
  const suspect = new Set([...verdict.held, ...verdict.deferred].map(({ node }) => node));

  const rolloutNodes = assigned.nodes
    .filter(
      ({ node, assignment }) => node.report ?? node.pointer ?? kubeletTarget(assignment, context)?.revision,
    )
    .map(({ node, assignment }) => asRolloutNode(node, assignment, suspect.has(node.name), context));
  const rollout = planRollout(
    rolloutNodes,
    context.cluster.rollout,
    { ...control, paused: control.paused || context.readOnly },
    context.now,
  );

  const nodes = cautious.map((plan) => {
    const pointer = context.readOnly ? undefined : rollout.pointers.get(plan.node.name);
    const mayDisrupt = cleared.has(plan.node.name);
    return mayDisrupt || pointer !== undefined
      ? planNode(plan.node, { ...plan.decision, pointer, mayDisrupt }, context)
      : plan;
  });
  return { nodes, awaited: assigned.awaited, guard: verdict, rollout };
}

export function weigh(
  plans: NodePlan[],
  nodes: Node[],
  guard: GuardState,
  { cluster }: PlanContext,
): ClusterPlan['guard'] {
  const [approved, deferred, open]: [Proposal[], Proposal[], Proposal[]] = [[], [], []];
  for (const plan of plans) {
    const changes = changesNeedingGuard(plan);
    if (changes.length === 0) continue;
    const whole = propose(plan.node.name, changes);
    if (guard.isApproved(whole.fingerprint)) {
      approved.push(whole);
    } else {
      const isImporting = guard.importing.has(sourceOf(machineKeyOf(plan) ?? ''));
      (isImporting ? deferred : open).push(withoutApproved(whole, guard));
    }
  }
  const population = holdersAmong(nodes, Math.min(nodes.length, guard.heldAtSize ?? Infinity));
  return { ...judge(open, guard.recent, population, cluster.guard), approved, deferred };
}

function withoutApproved(proposal: Proposal, { approvedIds, isApproved }: GuardState): Proposal {
  const { node, changes } = proposal;
  const shown = changes.filter(({ id }) => approvedIds?.has(id));
  const isShownApproved = shown.length > 0 && isApproved(propose(node, shown).fingerprint);
  // The fingerprint stays that of the whole, so that approving the rest releases the node.
  return isShownApproved
    ? {
        ...propose(
          node,
          changes.filter((one) => !shown.includes(one)),
        ),
        fingerprint: proposal.fingerprint,
      }
    : proposal;
}

export function machineKeyOf({ node, decision: { assignment } }: NodePlan): string | undefined {
  return assignment.role === 'matched' ? assignment.record.key : node.ownership?.machine;
}

export function kubeletTarget(assignment: Assignment, { cluster }: PlanContext): Target | undefined {
  if (assignment.role === 'released' || (assignment.role === 'orphaned' && cluster.onDelete === 'all'))
    return ORIGINAL;
  if (assignment.role !== 'matched' || assignment.intent.kubelet === 'withheld') return undefined;
  const { kubelet } = assignment.intent;
  return kubelet === 'none' ? ORIGINAL : { revision: kubelet.revision, basis: kubelet.basis };
}

function asRolloutNode(
  node: Node,
  assignment: Assignment,
  isHeld: boolean,
  context: PlanContext,
): RolloutNode {
  const matched = assignment.role === 'matched' ? assignment : undefined;
  return {
    node,
    target: kubeletTarget(assignment, context),
    held: isHeld,
    failureDomain: matched?.failureDomain ?? labelOf(node, ZONE_LABEL) ?? '',
    controlPlane:
      hasControlPlaneRole(matched?.record.machine.roles ?? []) ||
      CONTROL_PLANE_ROLES.some((role) => labelOf(node, ROLE_PREFIX + role) !== undefined),
    starting: startupTaints(node, context.cluster).length > 0,
  };
}
