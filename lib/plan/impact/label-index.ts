import { addTo, getOrAdd } from '../../util/lists.ts';
import { valueOf, type Affinity, type Field, type FieldRequirement, type Labelled } from './affinity.ts';

/** Lists of node names. They are not joined, since most searches end at one of the first names. */
export type Candidates = string[][];

/** Node names by label and value. A label is indexed when it is first asked for, since pods select few. */
export class LabelIndex {
  readonly #nodes: Labelled[];
  readonly #byField = new Map<Field, { holders: string[]; byValue: Map<string, string[]> }>();

  constructor(nodes: Labelled[]) {
    this.#nodes = nodes;
  }

  /** At least the nodes that meet a requirement which needs the label to be there. */
  lookUp({ key, operator, values = [] }: FieldRequirement): Candidates {
    const { holders, byValue } = getOrAdd(this.#byField, key, () => this.#index(key));
    return operator === 'In' ? values.map((value) => byValue.get(value) ?? []) : [holders];
  }

  #index(field: Field): { holders: string[]; byValue: Map<string, string[]> } {
    const index = { holders: [] as string[], byValue: new Map<string, string[]>() };
    for (const node of this.#nodes) {
      const value = valueOf(field, node);
      if (value === undefined) continue;
      index.holders.push(node.name);
      addTo(index.byValue, value, node.name);
    }
    return index;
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
