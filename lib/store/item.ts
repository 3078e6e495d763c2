import type { AttributeValue } from '@aws-sdk/client-dynamodb';
import { gunzipSync, gzipSync } from 'node:zlib';
import type * as z from 'zod';

export const FORMAT_VERSION = 1;

/** DynamoDB bills writes by the kilobyte and takes 400 of them, so large values are compressed. */
const PACK_FROM_BYTES = 4000;

export type Key = readonly [pk: string, sk: string];
export type Item = Record<string, AttributeValue>;

export interface Stored<T> {
  key: Key;
  /** Counts the item's versions, for conditional writes. */
  seq: number;
  value: T;
}

export class NewerFormatError extends Error {
  override readonly name = 'NewerFormatError';
}

export const keyAttributes = ([pk, sk]: Key): Item => ({ pk: { S: pk }, sk: { S: sk } });

export function toItem(key: Key, value: unknown, seq: number, expiresAt?: number): Item {
  const json = JSON.stringify(value);
  return {
    ...keyAttributes(key),
    v: { N: String(FORMAT_VERSION) },
    seq: { N: String(seq) },
    data: json.length < PACK_FROM_BYTES ? { S: json } : { B: gzipSync(json) },
    ...(expiresAt && { expires: { N: String(Math.ceil(expiresAt / 1000)) } }),
  };
}

export function fromItem<T>({ pk, sk, v, seq, data }: Item, schema: z.ZodType<T>): Stored<T> {
  const key: Key = [pk?.S ?? '', sk?.S ?? ''];
  if (Number(v?.N) > FORMAT_VERSION) {
    throw new NewerFormatError(
      `the table item ${key.join(' ')} has format ${v?.N ?? ''}, and this nodesync reads up to ${FORMAT_VERSION}; upgrade it`,
    );
  }
  try {
    const json = data?.B ? gunzipSync(data.B).toString() : (data?.S ?? '');
    return { key, seq: Number(seq?.N), value: schema.parse(JSON.parse(json)) };
  } catch (cause) {
    throw new Error(`the table item ${key.join(' ')} is damaged`, { cause });
  }
}
