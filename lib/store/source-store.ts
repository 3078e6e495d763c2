import { sourceStateSchema, type SourceState } from '../model/stored/items.ts';
import type { Table } from './table.ts';

/** How the reading of each pull source has gone. */
export class SourceStore {
  readonly #table: Table;

  constructor(table: Table) {
    this.#table = table;
  }

  state(source: string): Promise<SourceState> {
    return this.#table.read(['sources', source], sourceStateSchema);
  }

  update(
    source: string,
    change: (state: SourceState) => SourceState | undefined,
  ): Promise<SourceState | undefined> {
    return this.#table.update(['sources', source], sourceStateSchema, change);
  }
}
