import { once } from 'es-toolkit';
import type { Node } from '../../model/k8s/node.ts';
import type { LabelCounts } from '../../model/stored/guard.ts';
import { keyOf, kindOf, type SettingId } from '../../model/stored/ownership.ts';
import { ownedIds } from '../diff/changes.ts';

/** How many nodes a cluster has, and which labels they have. A label is given as `key` or `key=value`. */
export interface LabelHolders {
  size: number;
  hasOtherHolder: (label: string, losers: ReadonlySet<string>) => boolean;
}

const MOST_LABELS_STORED = 500;

function countHolders(nodes: Node[], idsOf: (node: Node) => Iterable<SettingId>): Map<string, number> {
  const counts = new Map<string, number>();
  for (const node of nodes) {
    for (const id of idsOf(node)) {
      const value = node.settings.get(id);
      if (value === undefined || kindOf(id) !== 'label') continue;
      for (const label of labelNames(id, value)) counts.set(label, (counts.get(label) ?? 0) + 1);
    }
  }
  return counts;
}

export const labelNames = (id: SettingId, value: string): string[] => [keyOf(id), `${keyOf(id)}=${value}`];

export function holdersAmong(nodes: Node[]): LabelHolders {
  const counts = once(() => countHolders(nodes, (node) => node.settings.keys()));
  const byName = once(() => new Map(nodes.map((node) => [node.name, node])));
  return {
    size: nodes.length,
    hasOtherHolder(label, losers) {
      const [key = '', value] = label.split('=');
      const isHolder = (name: string): boolean => {
        const present = byName().get(name)?.settings.get(`label:${key}`);
        return present !== undefined && (value ?? present) === present;
      };
      return (counts().get(label) ?? 0) > [...losers].filter(isHolder).length;
    },
  };
}

/** How many nodes have each of our commonest labels. It lets the guard judge one event without a listing. */
export function countLabels(nodes: Node[]): LabelCounts {
  return [...countHolders(nodes, ownedIds)]
    .filter(([, holders]) => holders > 1)
    .sort((a, b) => b[1] - a[1])
    .slice(0, MOST_LABELS_STORED);
}

/** `losers` must include every node that has lost the label since the count. It then errs towards "no". */
export function holdersFromCounts(size: number, counts: LabelCounts): LabelHolders {
  const holders = new Map(counts);
  return { size, hasOtherHolder: (label, losers) => (holders.get(label) ?? 0) > losers.size };
}
