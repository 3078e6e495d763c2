import type { Intent } from '../../rules/intent.ts';
import { hashText } from '../../util/hash.ts';
import { POINTER_ANNOTATION } from '../../model/stored/kubelet-annotations.ts';
import type { Node, Taint } from '../../model/k8s/node.ts';
import {
  CORDON,
  OWNERSHIP_ANNOTATION,
  keyOf,
  kindOf,
  taintId,
  taintOf,
} from '../../model/stored/ownership.ts';
import type { Ownership } from '../../model/stored/ownership.ts';
import type { Change } from './changes.ts';
import { DRAIN, STARTUP_REASON, type NodePlan, type PlanContext } from './node.ts';

/** A merge patch. The resourceVersion makes it fail on a node that has changed since it was read. */
export interface NodePatch {
  metadata: {
    resourceVersion?: string;
    labels?: Record<string, string | null>;
    annotations: Record<string, string | null>;
  };
  spec?: { taints?: Taint[]; unschedulable?: true | null };
}

const intentHash = (intent: Intent): string =>
  hashText(
    [...intent.settings]
      .map(([id, { value }]) => `${id}=${value}`)
      .sort()
      .join('\n'),
    8,
  );

/** The node had what it should have, and somebody else changed it. */
export function isDrift({ node, decision: { assignment }, changes }: NodePlan): boolean {
  const isEdit = ({ reason, before, after }: Change): boolean =>
    reason !== STARTUP_REASON && before !== after;
  return (
    assignment.role === 'matched' &&
    changes.some(isEdit) &&
    node.ownership?.intent === intentHash(assignment.intent)
  );
}

export function needsWrite(plan: NodePlan, context: PlanContext): boolean {
  if (plan.changes.length > 0) return true;
  const { assignment, pointer } = plan.decision;
  const ownership = plan.node.ownership;
  if (context.readOnly) return false;
  if (pointer !== undefined) return true;
  if (!ownership) return false;
  if (assignment.role !== 'matched') return isFinishedWith(plan, ownership, context);
  const { owner, cluster, machine } = ownership;
  return owner !== context.owner || cluster !== context.cluster.name || machine !== assignment.record.key;
}

/** One write carries the labels, annotations, taints, cordon, pointer and the record of what is ours. */
export function nodePatch(plan: NodePlan, context: PlanContext): NodePatch {
  const { node, changes, decision } = plan;
  const edits = changes.filter(({ before, after }) => before !== after);
  const ofKind = (kind: string): Change[] => edits.filter(({ id }) => kindOf(id) === kind);
  const asMap = (kind: string): Record<string, string | null> =>
    Object.fromEntries(ofKind(kind).map(({ id, after }) => [keyOf(id), after ?? null]));

  const annotations = asMap('annotation');
  const ownership = context.readOnly ? undefined : nextOwnership(plan, context);
  if (ownership !== undefined) annotations[OWNERSHIP_ANNOTATION] = ownership && JSON.stringify(ownership);
  if (decision.pointer !== undefined && !context.readOnly) {
    annotations[POINTER_ANNOTATION] = decision.pointer && JSON.stringify(decision.pointer);
  }

  const patch: NodePatch = {
    metadata: { resourceVersion: node.resourceVersion, labels: asMap('label'), annotations },
  };
  if (ofKind('taint').length > 0) patch.spec = { taints: nextTaints(node, ofKind('taint')) };
  for (const { after } of ofKind('cordon'))
    patch.spec = { ...patch.spec, unschedulable: after ? true : null };
  return patch;
}

/** Drops the record and the pointer. Every value stays but a drain's cordon, which nobody would undo. */
export const disownPatch = ({ ownership }: Node): NodePatch => ({
  metadata: { annotations: { [OWNERSHIP_ANNOTATION]: null, [POINTER_ANNOTATION]: null } },
  ...(ownership?.drain && { spec: { unschedulable: null } }),
});

function nextTaints(node: Node, edits: Change[]): Taint[] {
  const edited = new Set(edits.map(({ id }) => id));
  const others = node.taints.filter(({ key, effect }) => !edited.has(taintId(key, effect)));
  const ours = edits.flatMap(({ id, after }) =>
    after === undefined ? [] : [{ ...taintOf(id), value: after }],
  );
  return [...others, ...ours];
}

/** Null drops the record, and undefined leaves it as it is. */
function nextOwnership(plan: NodePlan, context: PlanContext): Ownership | null | undefined {
  const { assignment } = plan.decision;
  if (!['matched', 'orphaned', 'released'].includes(assignment.role)) return undefined;

  const matched = assignment.role === 'matched' ? assignment : undefined;
  const cordon = plan.changes.find(({ id }) => id === CORDON);
  const ownership: Ownership = {
    v: 1,
    owner: context.owner,
    cluster: context.cluster.name,
    machine: matched?.record.key ?? plan.node.ownership?.machine ?? '',
    ...nextOwnedKeys(plan, context.now),
    drain: (cordon ? cordon.reason === DRAIN.rule : plan.node.ownership?.drain) || undefined,
    intent: matched && plan.withheld.length === 0 ? intentHash(matched.intent) : undefined,
    revision: context.revision,
    event: matched?.record.event,
  };
  return isFinishedWith(plan, ownership, context) ? null : ownership;
}

const unlessEmpty = (map: Map<string, string>): Record<string, string> | undefined =>
  map.size > 0 ? Object.fromEntries(map) : undefined;

function nextOwnedKeys(
  { node, changes, decision }: NodePlan,
  now: number,
): Pick<Ownership, 'owned' | 'found' | 'once'> {
  const isRelease = decision.assignment.role === 'released';
  const owned = new Map(Object.entries(node.ownership?.owned ?? {}));
  const found = new Map(Object.entries(node.ownership?.found ?? {}));
  const once = new Map(Object.entries(node.ownership?.once ?? {}));
  for (const { id, action, before, after, ...change } of changes) {
    if (change.reason === STARTUP_REASON) continue;
    if (isRelease) found.delete(id);
    else if (before !== undefined && !owned.has(id)) found.set(id, before);
    // During a release, only a drain's cordon is still ours to undo.
    const isOurs = after !== undefined && action !== 'forget' && (!isRelease || id === CORDON);
    if (isOurs) owned.set(id, Math.floor(now / 1000));
    else owned.delete(id);
    if (change.once && after !== undefined) once.set(id, after);
    else if (isOurs) once.delete(id);
  }
  return {
    owned: Object.fromEntries(owned),
    found: unlessEmpty(found),
    once: unlessEmpty(once),
  };
}

function isFinishedWith(
  { node, decision }: NodePlan,
  ownership: Ownership,
  { cluster }: PlanContext,
): boolean {
  const { role } = decision.assignment;
  const pointer = decision.pointer === undefined ? node.pointer : decision.pointer;
  if (pointer || Object.keys(ownership.owned).length > 0) return false;
  if (role === 'released') return !ownership.found;
  // What we found stays on record for `release`, unless the node is to be let go altogether.
  return role === 'orphaned' && (cluster.onDelete === 'all' || !(ownership.found ?? ownership.once));
}
