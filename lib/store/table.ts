import { setTimeout as sleep } from 'node:timers/promises';
import type * as z from 'zod';
import { track } from '../util/in-flight.ts';
import { anySchema } from '../util/validation.ts';
import {
  UnreadableItemError,
  fromItem,
  itemKey,
  toItem,
  type Expect,
  type Item,
  type Items,
  type Key,
  type Range,
  type Stored,
} from './item.ts';
import { deleteParts, joinParts, storeParts } from './parts.ts';

export interface Query extends Range {
  /** Told of each item that cannot be read, which is then left out. Without it, such an item is an error. */
  onUnreadable?: (key: Key, failure: UnreadableItemError) => void;
}

const ATTEMPTS = 16;

export const pauseBeforeRetry = (attempt: number): Promise<void> =>
  track(sleep(Math.random() * 10 * 2 ** Math.min(attempt, 7)));

/** JSON values of any size, by key. */
export class Table {
  readonly #items: Items;

  constructor(items: Items) {
    this.#items = items;
  }

  async get<T>(key: Key, schema: z.ZodType<T>): Promise<Stored<T> | undefined> {
    const item = await this.#items.get(key);
    return item && (await this.#decode([item], schema))[0];
  }

  /** The value, or the schema's defaults when there is none. */
  async read<T>(key: Key, schema: z.ZodType<T>): Promise<T> {
    return (await this.get(key, schema))?.value ?? schema.parse({});
  }

  /** The keys must be distinct. */
  async getMany<T>(
    keys: Key[],
    schema: z.ZodType<T>,
    query?: Pick<Query, 'onUnreadable'>,
  ): Promise<Stored<T>[]> {
    return this.#decode(await this.#items.getMany(keys), schema, query);
  }

  async query<T>(pk: string, schema: z.ZodType<T>, query: Query = {}): Promise<Stored<T>[]> {
    const found: Stored<T>[] = [];
    for await (const page of this.pages(pk, schema, query)) for (const item of page) found.push(item);
    return found;
  }

  async *pages<T>(pk: string, schema: z.ZodType<T>, query: Query = {}): AsyncGenerator<Stored<T>[]> {
    for await (const page of this.#items.pages(pk, query)) yield this.#decode(page, schema, query);
  }

  /** False when the stored item is not as expected. */
  async put(
    key: Key,
    value: unknown,
    { seq = 1, expect, expiresAt }: { seq?: number; expect?: Expect; expiresAt?: number } = {},
  ): Promise<boolean> {
    const item = await storeParts(this.#items, toItem(key, value, seq, expiresAt));
    const result = await this.#items.put(item, expect);
    // The SDK repeats a request whose answer was lost, so the item that was there may be our own.
    const previous = result ? result.replaced : await this.#conflictingItem(key);
    if (item.parts && previous?.partsId?.S === item.partsId?.S) return true;
    await deleteParts(this.#items, result ? previous : item);
    return result !== false;
  }

  async delete(key: Key, expect?: Expect): Promise<boolean> {
    const result = await this.#items.delete(key, expect);
    await (result ? deleteParts(this.#items, result.replaced) : this.#conflictingItem(key));
    return result !== false;
  }

  /** Reads, changes and writes, starting again when another writer came between. Undefined changes nothing. */
  async update<T>(
    key: Key,
    schema: z.ZodType<T>,
    change: (value: T) => T | undefined,
  ): Promise<T | undefined> {
    return this.retryOnConflict(key, async () => {
      const stored = await this.get(key, schema);
      const value = change(stored?.value ?? schema.parse({}));
      return (value === undefined || (await this.replace(key, value, stored))) && value;
    });
  }

  /** Writes over the version that was read, or where there was none. False when another writer came between. */
  replace(key: Key, value: unknown, read: { seq: number } | undefined, expiresAt?: number): Promise<boolean> {
    const seq = read?.seq ?? 0;
    return this.put(key, value, { seq: seq + 1, expect: { seq }, expiresAt });
  }

  /** Repeats a read and a conditional write for as long as `attempt` returns false, and returns its first other result. */
  async retryOnConflict<T>(key: Key, attempt: () => Promise<T | false>): Promise<T> {
    for (let tries = 1; tries <= ATTEMPTS; tries++) {
      const outcome = await attempt();
      if (outcome !== false) return outcome;
      await pauseBeforeRetry(tries);
    }
    throw new Error(`the table item ${key.join(' ')} keeps changing under us`);
  }

  /** The item that made a write fail. Throws if it has a newer format. */
  async #conflictingItem(key: Key): Promise<Item | undefined> {
    const item = await this.#items.get(key);
    if (item) await this.#decode([item], anySchema);
    return item;
  }

  async #decode<T>(items: Item[], schema: z.ZodType<T>, { onUnreadable }: Query = {}): Promise<Stored<T>[]> {
    const values: Stored<T>[] = [];
    for (const stored of items) {
      const item = stored.parts ? await joinParts(this.#items, stored) : stored;
      try {
        if (item) values.push(fromItem(item, schema));
      } catch (thrown) {
        if (!onUnreadable || !(thrown instanceof UnreadableItemError)) throw thrown;
        onUnreadable(itemKey(stored), thrown);
      }
    }
    return values;
  }
}
