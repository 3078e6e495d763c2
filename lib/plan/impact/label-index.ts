import type { Node } from '../../model/k8s/node.ts';
import { addTo, getOrAdd } from '../../util/lists.ts';
import { NODE_NAME, type Affinity, type Field, type FieldRequirement } from './affinity.ts';

/** Lists of node names. They are not joined, since most searches end at one of the first names. */
export type Candidates = string[][];

/** Node names by label and value. */
export class LabelIndex {
  readonly #byValue = new Map<Field, Map<string, string[]>>();
  readonly #holders = new Map<Field, string[]>();

  static of(nodes: Pick<Node, 'name' | 'settings'>[]): LabelIndex {
    const index = new LabelIndex();
    for (const { name, settings } of nodes) {
      index.add(name, NODE_NAME, name);
      for (const [id, value] of settings) if (id.startsWith('label:')) index.add(name, id, value);
    }
    return index;
  }

  add(node: string, field: Field, value: string): void {
    addTo(
      getOrAdd(this.#byValue, field, () => new Map<string, string[]>()),
      value,
      node,
    );
    addTo(this.#holders, field, node);
  }

  /** At least the nodes that meet a requirement which needs the label to be there. */
  lookUp({ key, operator, values = [] }: FieldRequirement): Candidates {
    if (operator !== 'In') return [this.#holders.get(key) ?? []];
    return values.map((value) => this.#byValue.get(key)?.get(value) ?? []);
  }
}

/** Each name once. */
export function namesIn(lists: Candidates): Iterable<string> {
  const filled = lists.filter((names) => names.length > 0);
  return filled.length > 1 ? withoutRepeats(filled) : (filled[0] ?? []);
}

function* withoutRepeats(lists: Candidates): Generator<string> {
  const seen = new Set<string>();
  for (const names of lists) {
    for (const name of names) {
      if (!seen.has(name)) yield name;
      seen.add(name);
    }
  }
}

const sizeOf = (lists: Candidates): number => lists.reduce((sum, list) => sum + list.length, 0);

/** At least the nodes that the affinity admits, by the labels in any of the indexes. A name may come twice. */
export function candidatesFor(affinity: Affinity, indexes: LabelIndex[], all: string[]): Candidates {
  const fewest = (choices: Candidates[]): Candidates =>
    choices.reduce((best, next) => (sizeOf(next) < sizeOf(best) ? next : best), [all]);
  const forTerm = (term: FieldRequirement[]): Candidates =>
    fewest(
      term
        .filter(({ operator }) => operator !== 'NotIn' && operator !== 'DoesNotExist')
        .map((requirement) => indexes.flatMap((index) => index.lookUp(requirement))),
    );
  return fewest(affinity.map((selector) => selector.flatMap(forTerm)));
}
