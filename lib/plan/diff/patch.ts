import type { Node, Taint } from '../../model/k8s/node.ts';
import { POINTER_ANNOTATION } from '../../model/stored/kubelet-annotations.ts';
import {
  CORDON,
  OWNERSHIP_ANNOTATION,
  keyOf,
  kindOf,
  taintId,
  taintOf,
  type Ownership,
  type SettingId,
} from '../../model/stored/ownership.ts';
import type { Intent } from '../../rules/intent.ts';
import { hashText } from '../../util/hash.ts';
import type { PlanContext } from '../context.ts';
import { isDraining } from '../rollout/progress.ts';
import { isProvisional, owns, type Change } from './changes.ts';
import type { NodePlan } from './node.ts';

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
  const isEdit = ({ cause, before, after }: Change): boolean => cause !== 'startup' && before !== after;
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
  if (isDrainCordon(plan) !== (ownership.drain ?? false)) return true;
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

/** Whether a node that was read again shows this plan's write. */
export function hasLanded(plan: NodePlan, node: Node, context: PlanContext): boolean {
  const annotations = Object.entries(nodePatch(plan, context).metadata.annotations);
  const shows = ({ settings }: Node): boolean =>
    plan.changes.every(({ id, after }) => settings.get(id) === after) &&
    annotations.every(([key, value]) => (settings.get(`annotation:${key}`) ?? null) === value);
  return node.uid === plan.node.uid && shows(node);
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
  const ownership: Ownership = {
    ...plan.node.ownership,
    v: 1,
    owner: context.owner,
    cluster: context.cluster.name,
    machine: matched?.record.key ?? plan.node.ownership?.machine ?? '',
    ...nextOwnedKeys(plan, context.now),
    provisional: nextProvisional(plan, context.now),
    drain: isDrainCordon(plan) || undefined,
    intent: matched && plan.withheld.length === 0 ? intentHash(matched.intent) : undefined,
    revision: context.ruleRevision,
    event: matched?.record.event,
  };
  return isFinishedWith(plan, ownership, context) ? null : ownership;
}

/** Whether the cordon that we own after this write is there only for a drain. A rule that wants it takes it over. */
function isDrainCordon({
  node,
  changes,
  decision: { assignment, pointer = node.pointer },
}: NodePlan): boolean {
  const cordon = changes.find(({ id }) => id === CORDON);
  if (cordon) return cordon.cause === 'drain';
  if (assignment.role !== 'matched' || assignment.intent.frozen.has(CORDON))
    return node.ownership?.drain ?? false;
  return owns(node, CORDON) && !assignment.intent.settings.has(CORDON) && isDraining(pointer, node);
}

function nextProvisional({ node, changes, decision }: NodePlan, now: number): string[] | undefined {
  const isChanged = (id: string): boolean => changes.some((change) => change.id === id);
  const kept = (node.ownership?.provisional ?? []).filter(
    (id) => !isChanged(id) && isProvisional(node, id as SettingId, now),
  );
  const all = [...kept, ...(decision.provisional ?? []).filter(isChanged)];
  return all.length > 0 ? all : undefined;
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
    if (change.cause === 'startup') continue;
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
