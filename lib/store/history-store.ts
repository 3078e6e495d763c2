import { randomUUID } from 'node:crypto';
import pMap from 'p-map';
import { DAY } from '../util/duration.ts';
import { hashText } from '../util/hash.ts';
import { chunksByWeight, groupBy, jsonBytes } from '../util/lists.ts';
import { historySchema, type HistoryEntry } from '../model/stored/items.ts';
import { timeKey } from './guard-store.ts';
import type { Table } from './table.ts';

const HISTORY_LIFE = 90 * DAY;

/** Nodes share sixteen partitions, so that a mass change costs a few writes instead of one for each node. */
const partitionOf = (cluster: string, node: string): string => `history#${cluster}#${hashText(node, 1)}`;

export class HistoryStore {
  readonly #table: Table;

  constructor(table: Table) {
    this.#table = table;
  }

  async add(cluster: string, entries: HistoryEntry[]): Promise<void> {
    const items = [...groupBy(entries, ({ node }) => partitionOf(cluster, node))].flatMap(([pk, group]) =>
      chunksByWeight(group, jsonBytes, { items: Infinity, bytes: 300_000 }).map((chunk) => ({ pk, chunk })),
    );
    const options = { expiresAt: Date.now() + HISTORY_LIFE };
    await pMap(items, ({ pk, chunk }) =>
      this.#table.put([pk, `${timeKey(Date.now())}#${randomUUID()}`], chunk, options),
    );
  }

  /** The newest first. */
  async of(cluster: string, node: string, limit: number): Promise<HistoryEntry[]> {
    const found: HistoryEntry[] = [];
    for await (const page of this.#table.pages(partitionOf(cluster, node), historySchema, {
      newestFirst: true,
    })) {
      found.push(...page.flatMap(({ value }) => value).filter((entry) => entry.node === node));
      if (found.length >= limit) break;
    }
    return found.sort((a, b) => b.at - a.at).slice(0, limit);
  }
}
