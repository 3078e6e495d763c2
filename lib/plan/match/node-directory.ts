// What a pass remembers of each Node, so that a join or an edit costs one read of that Node and no listing.
import type { NodeEntry } from '../../model/stored/items.ts';
import type { Node, NodeMetadata } from '../../model/k8s/node.ts';
import { AGENT_CONDITION } from '../../model/stored/kubelet-annotations.ts';
import { PAUSED_ANNOTATION, kindOf, valuesHash, type SettingId } from '../../model/stored/ownership.ts';
import { labelsAsReleased } from '../../rules/node-facts.ts';
import { hashText } from '../../util/hash.ts';
import type { PlanContext } from '../context.ts';
import type { NodePlan } from '../diff/node.ts';
import { kubeletTarget } from '../rollout/node-state.ts';
import type { Matching, NodeIdentity } from './match.ts';

/** By node name. */
export type NodeDirectory = Map<string, NodeEntry>;

export type Fingerprint = Pick<NodeEntry, 'facts' | 'drift'>;

/** Neither our own writes nor a kubelet's heartbeats change it. `status` is given where rules read that. */
export function fingerprintOf(
  node: NodeMetadata,
  status?: Pick<Node, 'conditions' | 'capacity'>,
): Fingerprint {
  const { uid, deleting, settings, ownership, report, unreadable } = node;
  const labels = [...labelsAsReleased(node)].map(([key, value]) => `${key}=${value}`).sort();
  const conditions = status?.conditions.flatMap((one) =>
    one.type === AGENT_CONDITION ? [] : `${one.type}=${one.status}`,
  );
  const paused = settings.get(`annotation:${PAUSED_ANNOTATION}`);
  const facts = hashText(
    JSON.stringify([
      uid,
      deleting,
      paused,
      Boolean(report),
      unreadable,
      labels,
      conditions,
      status?.capacity,
    ]),
    8,
  );
  if (!ownership) return { facts };

  const values = valuesHash(ownership.owned, (id) => settings.get(id));
  const cameBack = (Object.keys(ownership.found ?? {}) as SettingId[]).filter(
    (id) => kindOf(id) === 'label' && settings.has(id) && ownership.owned[id] === undefined,
  );
  const isAsWritten = values === ownership.values && cameBack.length === 0;
  return { facts, drift: isAsWritten ? undefined : hashText([values, ...cameBack].join(), 8) };
}

/** Whether a pass should look at a Node that was last seen as `before`. Undefined stands for no Node. */
export function needsLook(before: Fingerprint | undefined, now: Fingerprint | undefined): boolean {
  return before?.facts !== now?.facts || (now?.drift !== undefined && now.drift !== before?.drift);
}

export function claimOn(name: string, { matched, contested, outmatched }: Matching): string | undefined {
  if (contested.has(name)) return '?';
  return outmatched.has(name) ? `${matched.get(name)?.key ?? ''} +` : matched.get(name)?.key;
}

/** Undefined for a node whose coming or going is nothing to the rollout. */
export function kubeletPartOf({ node, decision }: NodePlan, context: PlanContext): string | undefined {
  const revision = kubeletTarget(decision.assignment, context)?.revision;
  const takesPart = revision ?? node.pointer ?? node.report?.current;
  return takesPart ? hashText(JSON.stringify([node.uid, revision, Boolean(node.report)]), 8) : undefined;
}

export const identitiesIn = (directory: NodeDirectory): NodeIdentity[] =>
  [...directory].map(([name, { providerId, addresses }]) => ({ name, providerId, addresses }));
