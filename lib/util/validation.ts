import * as z from 'zod';
import { isRecord } from './json.ts';
import { didYouMean, printable, quote } from './text.ts';

export type FieldPath = readonly PropertyKey[];

export interface FieldIssue {
  path: FieldPath;
  message: string;
}

export type Validated<T> = { ok: true; value: T } | { ok: false; issues: FieldIssue[] };

const TYPE_NAMES: Record<string, string> = {
  string: 'text',
  number: 'a number',
  int: 'a whole number',
  boolean: 'true or false',
  array: 'a list',
  object: 'a map',
  record: 'a map',
};

/** Parses with messages written for people: what was found, and the nearest known field for a typo. */
export function validate<T>(schema: z.ZodType<T>, input: unknown): Validated<T> {
  const result = schema.safeParse(input, { error: explain });
  if (result.success) return { ok: true, value: result.data };
  return { ok: false, issues: result.error.issues.flatMap(toFieldIssues) };
}

/** `spec.taints[0].key: is required`. */
export function describeIssue({ path, message }: FieldIssue): string {
  const steps = path.map((step) => (typeof step === 'number' ? `[${step}]` : `.${String(step)}`));
  return printable(path.length > 0 ? `${steps.join('').replace(/^\./, '')}: ${message}` : message);
}

export const describeIssues = (issues: FieldIssue[]): string =>
  issues.slice(0, 5).map(describeIssue).join('; ');

function describeValue(value: unknown): string {
  if (typeof value === 'string') return quote(value);
  if (Array.isArray(value)) return 'a list';
  return isRecord(value) ? 'a map' : String(value);
}

function explain(issue: z.core.$ZodRawIssue): string | undefined {
  switch (issue.code) {
    case 'invalid_type':
      if (issue.input === undefined) return 'is required';
      return `expected ${TYPE_NAMES[issue.expected] ?? issue.expected}, found ${describeValue(issue.input)}`;
    case 'invalid_value':
      return expectedOneOf(issue.values.map(String), issue.input);
    case 'unrecognized_keys': {
      const known = issue.inst instanceof z.ZodObject ? Object.keys(issue.inst.shape) : [];
      return issue.keys.map((key) => `unknown field${didYouMean(key, known)}`).join('\n');
    }
    default:
      return undefined;
  }
}

export function expectedOneOf(choices: readonly string[], found: unknown): string {
  const expected = `expected ${choices.length > 1 ? 'one of ' : ''}${choices.join(', ')}`;
  if (found === undefined) return `is required; ${expected}`;
  const hint = typeof found === 'string' && choices.length > 1 ? didYouMean(found, choices) : '';
  return `${expected}, found ${describeValue(found)}${hint}`;
}

function toFieldIssues(issue: z.core.$ZodIssue): FieldIssue[] {
  if (issue.code === 'invalid_key') return issue.issues.map(({ message }) => ({ path: issue.path, message }));
  if (issue.code !== 'unrecognized_keys') return [{ path: issue.path, message: issue.message }];
  const messages = issue.message.split('\n');
  return issue.keys.map((key, index) => ({ path: [...issue.path, key], message: messages[index] ?? '' }));
}

/** Takes any value. It is made once, since a schema costs far more to make than to use. */
export const anySchema = z.unknown();

/** Text, for which a number or a boolean may stand. */
export const textSchema = z
  .union([z.string(), z.number(), z.boolean()], {
    error: ({ input }) =>
      input === undefined ? 'is required' : `expected text, found ${describeValue(input)}`,
  })
  .transform(String);

/** One value stands for a list of one. An empty list is refused if there is a message for it. */
export function oneOrMore<T>(item: z.ZodType<T>, ifEmpty?: string): z.ZodType<T[]> {
  return z.preprocess(
    (value) => (Array.isArray(value) ? (value as unknown[]) : [value]),
    z.array(item).min(ifEmpty === undefined ? 0 : 1, ifEmpty),
  );
}
