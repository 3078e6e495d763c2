import { partition } from 'es-toolkit';
import type { Disruption } from '../../model/stored/items.ts';
import { changeKey } from '../diff/changes.ts';
import { machineKeysOf, type Decision } from '../diff/node.ts';
import type { Draft } from '../snapshot.ts';
import type { LabelHolders } from './label-holders.ts';
import { checkLimits, propose, type LimitCheck, type Proposal } from './limits.ts';

export interface GuardState {
  /** What was disrupted within the window, or since a standing hold began. */
  recent: Disruption[];
  isApproved: (fingerprint: string) => boolean;
  /** The settings that the approval is about. A later change to another is judged by itself. */
  approvedIds?: ReadonlySet<string>;
  /** Tells this approval from a later one. */
  approvedAt?: number;
  /** The cluster's size when a standing hold began, so that growth alone does not lift it. */
  heldAtSize?: number;
  /** The keys of machines that came with an import whose full size is not known yet. */
  importing: ReadonlySet<string>;
}

export interface GuardResult extends LimitCheck {
  deferred: Proposal[];
  /** By node name. */
  decisions: ReadonlyMap<string, Pick<Decision, 'cleared'>>;
}

export const NOTHING_GUARDED: GuardResult = { admitted: [], held: [], deferred: [], decisions: new Map() };

export function evaluateGuard({ nodes, snapshot }: Draft, holders: LabelHolders): GuardResult {
  const { guard, context } = snapshot;
  const approved: Proposal[] = [];
  const deferred: Proposal[] = [];
  const open: Proposal[] = [];
  for (const plan of nodes) {
    const changes = plan.withheld.filter(({ disruptive }) => disruptive);
    if (changes.length === 0) continue;
    const whole = propose(plan.node.name, changes);
    const isImporting = machineKeysOf(plan).some((key) => guard.importing.has(key));
    if (guard.isApproved(whole.fingerprint)) approved.push(whole);
    else (isImporting ? deferred : open).push(withoutApproved(whole, guard));
  }
  const size = Math.min(holders.size, guard.heldAtSize ?? Infinity);
  const result = checkLimits(open, guard.recent, { ...holders, size }, context.cluster.guard);
  const passed = new Set([...approved, ...result.admitted].map(({ node }) => node));
  const decisions = nodes
    .filter(({ node }) => passed.has(node.name))
    .map(({ node, withheld }) => [node.name, { cleared: new Set(withheld.map(changeKey)) }] as const);
  return { ...result, deferred, decisions: new Map(decisions) };
}

function withoutApproved(proposal: Proposal, { approvedIds, isApproved }: GuardState): Proposal {
  const { node, changes, fingerprint } = proposal;
  const [shown, rest] = partition(changes, ({ id }) => approvedIds?.has(id) ?? false);
  const isShownApproved = shown.length > 0 && isApproved(propose(node, shown).fingerprint);
  // The fingerprint stays that of the whole, so that approving the rest releases the node.
  return isShownApproved ? { ...propose(node, rest), fingerprint } : proposal;
}
