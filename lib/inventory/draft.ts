/**
 * Whether the input has a column or field for a fact such as `rack`, `attributes.site`, `attributes.label:*` or `record.tags`.
 * - true: it has, so an empty value means that the machine lacks the fact.
 * - false: it has not, so the fact is unknown.
 * - null: it has not, which may be normal for this kind of record. The fact is unknown, and no warning is due.
 * - undefined: the format leaves out empty fields, and nothing suggests that this one was cut.
 */
export type Tells = (fact: string) => boolean | null | undefined;

/** Something in a record that its machine does not get: a sentence, and the field that it is about. */
export type Remark = [text: string, field: string];

/** What a reader knows of a record, apart from the machine in it. */
export interface Origin {
  /** What a Source calls `record`. By default, the draft itself. */
  record?: () => unknown;
  tells?: Tells;
  remarks?: Remark[];
}

export const ORIGIN = Symbol('origin');

/** A record in the shape of a machine, before its Source has mapped it and before any check. */
export type Draft = Record<string, unknown> & { [ORIGIN]?: Origin };

/** A scalar as text. Empty text is a fact that the record lacks. */
export function textOf(value: unknown): string | undefined {
  if (typeof value === 'string') return value === '' ? undefined : value;
  return typeof value === 'number' || typeof value === 'boolean' ? String(value) : undefined;
}

/** `attributes.site` is a field and a key, and `rack` a field alone. */
export const splitFact = (fact: string): [field: string, key?: string] =>
  fact.split(/\.(.*)/s, 2) as [string];

export const isPresent = <T>(value: T | undefined): value is T => value !== undefined;

/** `a, b`, `a;b`, `a|b` or `["a", "b"]`: a list as people put it in one cell or tag. */
export function splitList(text: string | undefined): string[] {
  if (text === undefined) return [];
  const bare = text.startsWith('[') && text.endsWith(']') ? text.slice(1, -1).replace(/["']/g, '') : text;
  return bare
    .split(/[,;|\n]/)
    .map((item) => item.trim())
    .filter(Boolean);
}

/** `GPU Count` and `gpu_count` are one column. */
export const columnKey = (header: string): string => header.trim().toLowerCase().replace(/\s+/g, '_');
