// Node selectors, required node affinity and volumes, brought into one form.
import { uniq } from 'es-toolkit';
import type { Node } from '../../model/k8s/node.ts';
import type { Constraints } from '../../model/k8s/pod.ts';
import {
  isWellFormed,
  meets,
  requirementsOf,
  type NodeSelectorTerm,
  type Requirement,
} from '../../model/k8s/selector.ts';
import { TOPOLOGY_LABELS, type Volume } from '../../model/k8s/workloads.ts';
import type { SettingId } from '../../model/stored/ownership.ts';

export const NODE_NAME = 'metadata.name';

/** A label, or the node's name. */
export type Field = SettingId | typeof NODE_NAME;

export interface FieldRequirement extends Requirement {
  key: Field;
}

/** A node must meet every requirement of a term, one term of a selector, and every selector of an affinity. */
export type Term = FieldRequirement[];
export type Selector = Term[];
export type Affinity = Selector[];

export interface Labelled {
  name: string;
  settings: Pick<Node['settings'], 'get'>;
}

const onLabel = (requirement: Requirement): FieldRequirement => ({
  ...requirement,
  key: `label:${requirement.key}`,
});

const isNameRequirement = ({ key, operator, values = [] }: Requirement): boolean =>
  key === NODE_NAME && ['In', 'NotIn'].includes(operator) && values.length === 1;

/** Leaves out empty and invalid terms, which match no node. */
function selectorOf(terms: NodeSelectorTerm[]): Selector {
  return terms
    .filter(({ matchExpressions, matchFields }) => matchExpressions.length + matchFields.length > 0)
    .filter((term) => term.matchExpressions.every(isWellFormed) && term.matchFields.every(isNameRequirement))
    .map(({ matchExpressions, matchFields }) => [
      ...matchExpressions.map(onLabel),
      ...matchFields.map((requirement): FieldRequirement => ({ ...requirement, key: NODE_NAME })),
    ]);
}

export function podAffinity({
  nodeSelector,
  nodeTerms,
  fixedNode,
}: Omit<Constraints, 'tolerations'>): Affinity {
  const affinity: Affinity = [[requirementsOf(nodeSelector).map(onLabel)]];
  if (nodeTerms) affinity.push(selectorOf(nodeTerms));
  if (fixedNode) affinity.push([[{ key: NODE_NAME, operator: 'In', values: [fixedNode] }]]);
  return affinity;
}

/** What the VolumeBinding plugin checks. It sees only a node's labels, so `matchFields` always pass. */
export function volumeAffinity({ nodeTerms }: Volume): Affinity {
  return nodeTerms ? [selectorOf(nodeTerms).map((term) => term.filter(({ key }) => key !== NODE_NAME))] : [];
}

const lacks = (key: string): FieldRequirement => onLabel({ key, operator: 'DoesNotExist' });

/** What the VolumeZone plugin checks. A node with no topology label at all passes. */
export function zoneAffinity({ topology }: Volume): Affinity {
  return Object.entries(topology).flatMap(([key, zones]): Affinity => {
    const values = zones.split('__');
    if (values.includes('')) return [];
    const has = (label: string): FieldRequirement => onLabel({ key: label, operator: 'In', values });
    const successor = TOPOLOGY_LABELS[key];
    const bySuccessor = successor ? [[lacks(key), has(successor)]] : [];
    return [[[has(key)], ...bySuccessor, Object.keys(TOPOLOGY_LABELS).map(lacks)]];
  });
}

export const valueOf = (field: Field, node: Labelled): string | undefined =>
  field === NODE_NAME ? node.name : node.settings.get(field);

const isMet = (requirement: FieldRequirement, node: Labelled): boolean =>
  meets(valueOf(requirement.key, node), requirement);

const matchesTerm = (term: Term, node: Labelled): boolean => term.every((one) => isMet(one, node));
const selects = (selector: Selector, node: Labelled): boolean =>
  selector.some((term) => matchesTerm(term, node));

export const admits = (affinity: Affinity, node: Labelled): boolean =>
  affinity.every((selector) => selects(selector, node));

/** The labels whose change makes the affinity stop admitting a node. */
export function brokenFields(affinity: Affinity, before: Labelled, after: Labelled): Field[] {
  const fields: Field[] = [];
  for (const selector of affinity) {
    if (selects(selector, after)) continue;
    for (const term of selector) {
      if (!matchesTerm(term, before)) continue;
      for (const one of term.filter((each) => !isMet(each, after))) fields.push(one.key);
    }
  }
  return fields.length > 1 ? uniq(fields) : fields;
}
