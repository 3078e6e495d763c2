import {
  BatchGetItemCommand,
  ConditionalCheckFailedException,
  DeleteItemCommand,
  GetItemCommand,
  PutItemCommand,
  QueryCommand,
  type AttributeValue,
  type DynamoDBClient,
  type QueryCommandInput,
} from '@aws-sdk/client-dynamodb';
import { setTimeout as sleep } from 'node:timers/promises';
import pMap from 'p-map';
import * as z from 'zod';
import { chunks } from '../util/lists.ts';
import { FORMAT_VERSION, fromItem, keyAttributes, toItem, type Item, type Key, type Stored } from './item.ts';

/** What the stored item's sequence number must be. An absent item counts as 0. */
export type Expect = { seq: number } | { seqAtMost: number };

export interface Range {
  /** Sort keys from this one on. */
  from?: string;
  newestFirst?: boolean;
}

const ATTEMPTS = 10;
const backOff = (attempt: number): Promise<void> => sleep(Math.random() * 10 * 2 ** Math.min(attempt, 7));

/** JSON values by key. Every read is strongly consistent, since a stale one could pass for a deletion. */
export class Table {
  readonly #client: DynamoDBClient;
  readonly #name: string;

  constructor(client: DynamoDBClient, name: string) {
    this.#client = client;
    this.#name = name;
  }

  async get<T>(key: Key, schema: z.ZodType<T>): Promise<Stored<T> | undefined> {
    const input = { TableName: this.#name, Key: keyAttributes(key), ConsistentRead: true };
    const { Item } = await this.#client.send(new GetItemCommand(input));
    return Item && fromItem(Item, schema);
  }

  /** The value, or the schema's defaults when there is none. */
  async read<T>(key: Key, schema: z.ZodType<T>): Promise<T> {
    return (await this.get(key, schema))?.value ?? schema.parse({});
  }

  /** The keys must be distinct. */
  async getMany<T>(keys: Key[], schema: z.ZodType<T>): Promise<Stored<T>[]> {
    const batches = await pMap(chunks(keys.map(keyAttributes), 100), (batch) => this.#getBatch(batch), {
      concurrency: 4,
    });
    return batches.flat().map((item) => fromItem(item, schema));
  }

  async query<T>(pk: string, schema: z.ZodType<T>, range: Range = {}): Promise<Stored<T>[]> {
    const found: Stored<T>[] = [];
    for await (const page of this.pages(pk, schema, range)) for (const item of page) found.push(item);
    return found;
  }

  async *pages<T>(
    pk: string,
    schema: z.ZodType<T>,
    { from, newestFirst }: Range = {},
  ): AsyncGenerator<Stored<T>[]> {
    const input: QueryCommandInput = {
      TableName: this.#name,
      KeyConditionExpression: from ? 'pk = :pk AND sk >= :from' : 'pk = :pk',
      ExpressionAttributeValues: { ':pk': { S: pk }, ...(from && { ':from': { S: from } }) },
      ScanIndexForward: !newestFirst,
      ConsistentRead: true,
    };
    // Only a missing key ends a listing: an empty page may have a next one.
    do {
      const { Items = [], LastEvaluatedKey } = await this.#client.send(new QueryCommand(input));
      yield Items.map((item) => fromItem(item, schema));
      input.ExclusiveStartKey = LastEvaluatedKey;
    } while (input.ExclusiveStartKey);
  }

  /** False when the stored item is not as expected. */
  put(
    key: Key,
    value: unknown,
    options: { seq?: number; expect?: Expect; expiresAt?: number } = {},
  ): Promise<boolean> {
    const Item = toItem(key, value, options.seq ?? 1, options.expiresAt);
    return this.#write(
      key,
      this.#client.send(new PutItemCommand({ Item, ...this.#condition(options.expect) })),
    );
  }

  delete(key: Key, expect?: Expect): Promise<boolean> {
    const input = { Key: keyAttributes(key), ...this.#condition(expect) };
    return this.#write(key, this.#client.send(new DeleteItemCommand(input)));
  }

  /** Reads, changes and writes, starting again when another writer came between. Undefined changes nothing. */
  async update<T>(
    key: Key,
    schema: z.ZodType<T>,
    change: (value: T) => T | undefined,
  ): Promise<T | undefined> {
    return this.contend(key, async () => {
      const stored = await this.get(key, schema);
      const [seq, value] = [stored?.seq ?? 0, change(stored?.value ?? schema.parse({}))];
      const isDone = value === undefined || (await this.put(key, value, { seq: seq + 1, expect: { seq } }));
      return isDone && { result: value };
    });
  }

  /** Repeats an attempt at a conditional write for as long as it answers false. */
  async contend<T>(key: Key, attempt: () => Promise<{ result: T } | false>): Promise<T> {
    for (let tries = 1; tries <= ATTEMPTS; tries++) {
      const outcome = await attempt();
      if (outcome) return outcome.result;
      await backOff(tries);
    }
    throw new Error(`the table item ${key.join(' ')} keeps changing under us`);
  }

  #condition(expect: Expect | undefined): {
    TableName: string;
    ConditionExpression: string;
    ExpressionAttributeValues: Record<string, AttributeValue>;
  } {
    const [operator, seq] =
      expect && 'seq' in expect ? ['=', expect.seq] : ['<=', expect?.seqAtMost ?? 2 ** 53];
    const present = `v <= :v AND seq ${operator} :seq`;
    return {
      TableName: this.#name,
      ConditionExpression: operator === '=' && seq > 0 ? present : `attribute_not_exists(pk) OR (${present})`,
      ExpressionAttributeValues: { ':v': { N: String(FORMAT_VERSION) }, ':seq': { N: String(seq) } },
    };
  }

  async #write(key: Key, request: Promise<unknown>): Promise<boolean> {
    try {
      await request;
      return true;
    } catch (thrown) {
      if (!(thrown instanceof ConditionalCheckFailedException)) throw thrown;
      // Reading it throws if a newer format was the obstacle.
      await this.get(key, z.unknown());
      return false;
    }
  }

  async #getBatch(keys: Item[]): Promise<Item[]> {
    const items: Item[] = [];
    for (let [left, tries] = [keys, 0]; left.length > 0; tries++) {
      if (tries === ATTEMPTS) throw new Error('the table keeps leaving keys unread');
      if (tries > 0) await backOff(tries);
      const RequestItems = { [this.#name]: { Keys: left, ConsistentRead: true } };
      const { Responses, UnprocessedKeys } = await this.#client.send(
        new BatchGetItemCommand({ RequestItems }),
      );
      items.push(...(Responses?.[this.#name] ?? []));
      left = UnprocessedKeys?.[this.#name]?.Keys ?? [];
    }
    return items;
  }
}
