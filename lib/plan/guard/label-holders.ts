import type { Node } from '../../model/k8s/node.ts';
import { keyOf, kindOf } from '../../model/stored/ownership.ts';
import { ownedIds } from '../diff/changes.ts';
import type { LabelHolders } from './limits.ts';

const MOST_LABELS_COUNTED = 500;

export function holdersAmong(nodes: Node[], size = nodes.length): LabelHolders {
  return {
    size,
    hasOtherHolder(label, losers) {
      const [key = '', value] = label.split('=');
      return nodes.some((node) => {
        const present = node.settings.get(`label:${key}`);
        return present !== undefined && (value ?? present) === present && !losers.has(node.name);
      });
    },
  };
}

/** How many nodes have each of our commonest labels. It lets the guard judge one event without a listing. */
export function countLabels(nodes: Node[]): [string, number][] {
  const counts = new Map<string, number>();
  const count = (label: string): void => void counts.set(label, (counts.get(label) ?? 0) + 1);
  for (const node of nodes) {
    for (const id of ownedIds(node)) {
      const value = node.settings.get(id);
      if (value === undefined || kindOf(id) !== 'label') continue;
      count(keyOf(id));
      count(`${keyOf(id)}=${value}`);
    }
  }
  return [...counts]
    .filter(([, holders]) => holders > 1)
    .sort((a, b) => b[1] - a[1])
    .slice(0, MOST_LABELS_COUNTED);
}

/** Errs towards "no other holder", which sends the decision to a full pass. */
export function holdersFromCounts(size: number, census: [string, number][]): LabelHolders {
  const holders = new Map(census);
  return { size, hasOtherHolder: (label, losers) => (holders.get(label) ?? 0) > losers.size };
}
