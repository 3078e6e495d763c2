import { memoize } from 'es-toolkit';
import type { Node } from '../../model/k8s/node.ts';
import type { LabelCounts } from '../../model/stored/guard.ts';
import { keyOf, kindOf, type SettingId } from '../../model/stored/ownership.ts';
import { countBy, groupBy } from '../../util/lists.ts';
import { ownedIds } from '../diff/changes.ts';

/** How many nodes a cluster has, and which labels they have. A label is given as `key` or `key=value`. */
export interface LabelHolders {
  size: number;
  hasOtherHolder: (label: string, losers: ReadonlySet<string>) => boolean;
}

const MOST_LABELS_STORED = 500;

export const labelNames = (id: SettingId, value: string): string[] => [keyOf(id), `${keyOf(id)}=${value}`];

export function holdersAmong(nodes: Node[]): LabelHolders {
  // A cluster has many labels, and a change asks about few.
  const holdersOf = memoize((key: string) => {
    const id: SettingId = `label:${key}`;
    const holders = nodes.filter(({ settings }) => settings.has(id));
    return { holders, byValue: groupBy(holders, ({ settings }) => settings.get(id)) };
  });
  return {
    size: nodes.length,
    hasOtherHolder(label, losers) {
      const [key = '', value] = label.split('=');
      const { holders, byValue } = holdersOf(key);
      return (value === undefined ? holders : (byValue.get(value) ?? [])).some(
        ({ name }) => !losers.has(name),
      );
    },
  };
}

/** How many nodes have each of our commonest labels. It lets the guard judge one event without a listing. */
export function countLabels(nodes: Node[]): LabelCounts {
  const labels = nodes.flatMap((node) =>
    ownedIds(node).flatMap((id) => {
      const value = kindOf(id) === 'label' ? node.settings.get(id) : undefined;
      return value === undefined ? [] : labelNames(id, value);
    }),
  );
  return [...countBy(labels, (label) => label)]
    .filter(([, holders]) => holders > 1)
    .sort((a, b) => b[1] - a[1])
    .slice(0, MOST_LABELS_STORED);
}

/** `losers` must include every node that has lost the label since the count. It then errs towards "no". */
export function holdersFromCounts(size: number, counts: LabelCounts): LabelHolders {
  const holders = new Map(counts);
  return { size, hasOtherHolder: (label, losers) => (holders.get(label) ?? 0) > losers.size };
}
