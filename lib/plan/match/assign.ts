import { checkKubeletOnNode } from '../../kubelet/node-check.ts';
import { namesOf, sourceSettings } from '../../model/api/config.ts';
import { sourceOf, type InventoryRecord } from '../../model/api/machine.ts';
import type { Node } from '../../model/k8s/node.ts';
import { REPORT_ANNOTATION } from '../../model/stored/kubelet-annotations.ts';
import { PAUSED_ANNOTATION } from '../../model/stored/ownership.ts';
import { failureDomainOf, placeOf } from '../../placement/placement.ts';
import type { Intent } from '../../rules/intent.ts';
import { error, isError } from '../../util/problem.ts';
import { printable } from '../../util/text.ts';
import type { PlanContext } from '../context.ts';
import type { Assignment } from '../diff/node.ts';
import { couldMatch, matchesOnlyByAddress } from './match.ts';

/** Why a node must be left alone, whatever the inventory says. */
export function skipReason(
  node: Node,
  { owner, takeOver }: Pick<PlanContext, 'owner' | 'takeOver'>,
): Assignment | undefined {
  const unreadable = node.unreadable.filter((name) => name !== REPORT_ANNOTATION);
  if (unreadable.length > 0) {
    const message = `its annotation ${unreadable.join(' and ')} is damaged or from a newer nodesync; upgrade, or remove it`;
    return { role: 'foreign', problem: error('unreadable-record', message) };
  }
  if (node.ownership && node.ownership.owner !== owner && !takeOver) {
    const message = `it is managed by ${printable(node.ownership.owner)}; --take-over makes it ours`;
    return { role: 'foreign', problem: error('other-owner', message) };
  }
  const paused = node.settings.get(`annotation:${PAUSED_ANNOTATION}`);
  return paused === undefined || paused === 'false' ? undefined : { role: 'paused' };
}

export function assign(node: Node, record: InventoryRecord | undefined, context: PlanContext): Assignment {
  const recorded = node.ownership?.machine;
  if (!record) {
    // Another owner's node is none of our business until a record of ours claims it.
    const isOurs =
      node.ownership?.owner === context.owner && namesOf(context.cluster).includes(node.ownership.cluster);
    const isOrphan = isOurs && recorded !== undefined && context.covers(recorded);
    return isOrphan ? (skipReason(node, context) ?? { role: 'orphaned' }) : { role: 'unmanaged' };
  }
  const aside = skipReason(node, context) ?? rivalClaim(node, record, context);
  if (aside) return aside;

  const place = placeOf(record.machine, context.placement);
  const intent = fitToNode(context.rulebook.intentFor(record, place), node);
  return { role: 'matched', record, intent, failureDomain: failureDomainOf(record.machine, place) };
}

/** Decides against the machine that the Node names, which a file may not show and so is taken to be still there. */
function rivalClaim(
  node: Node,
  record: InventoryRecord,
  { covers, takeOver, rulebook }: PlanContext,
): Assignment | undefined {
  const recorded = node.ownership?.machine ?? record.key;
  if (recorded === record.key || covers(recorded) || takeOver) return undefined;
  const [theirs, ours] = [sourceOf(recorded), sourceOf(record.key)];
  // Under the node's name it is the same machine with a new id, but addresses get reused.
  if (theirs === ours && !matchesOnlyByAddress(record.machine, node)) return undefined;
  const lead =
    sourceSettings(rulebook.config, ours).priority - sourceSettings(rulebook.config, theirs).priority;
  if (lead !== 0) return lead > 0 ? undefined : { role: 'unmanaged' };
  const remedy = theirs === ours ? 'if the first is gone, --prune' : 'give one source a priority,';
  const message = `machines ${recorded} and ${record.key} both match this node; ${remedy} or --take-over`;
  return { role: 'contested', problem: error('match-conflict', printable(message)) };
}

function fitToNode(intent: Intent, node: Node): Intent {
  if (typeof intent.kubelet === 'string') return intent;
  const problems = checkKubeletOnNode(intent.kubelet.fields, node);
  const kubelet = problems.some(isError) ? 'withheld' : intent.kubelet;
  return { ...intent, kubelet, problems: [...intent.problems, ...problems] };
}

/** Assigns a node that was read again, and may be another one under the same name. */
export function reassign(node: Node, before: Assignment, context: PlanContext): Assignment {
  if (before.role === 'released')
    return node.ownership ? (skipReason(node, context) ?? before) : { role: 'unmanaged' };
  if (before.role === 'matched') {
    return couldMatch(before.record.machine, node)
      ? assign(node, before.record, context)
      : { role: 'unmanaged' };
  }
  return before.role === 'orphaned' ? assign(node, undefined, context) : before;
}
