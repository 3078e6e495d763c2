import { decisionSchema, type PlacementDecision } from '../model/stored/items.ts';
import type { Stored } from './item.ts';
import type { Table } from './table.ts';

export type StoredDecision = Stored<PlacementDecision>;

export class PlacementStore {
  readonly #table: Table;

  constructor(table: Table) {
    this.#table = table;
  }

  /** By pool name. */
  async decisions(cluster: string): Promise<Map<string, StoredDecision>> {
    const items = await this.#table.query(`placement#${cluster}`, decisionSchema);
    return new Map(items.map((item) => [item.key[1], item]));
  }

  /** False when somebody else has decided since `replaces` was read. */
  save(
    cluster: string,
    pool: string,
    decision: PlacementDecision,
    replaces?: StoredDecision,
  ): Promise<boolean> {
    const seq = replaces?.seq ?? 0;
    return this.#table.put([`placement#${cluster}`, pool], decision, { seq: seq + 1, expect: { seq } });
  }
}

export const domainsOf = (decisions: Map<string, StoredDecision>): Map<string, string> =>
  new Map([...decisions].map(([pool, { value }]) => [pool, value.failureDomain]));
