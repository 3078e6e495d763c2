import * as z from 'zod';
import { InputError } from '../../util/problem.ts';
import { quote } from '../../util/text.ts';
import { keyFault, valueFault } from './keys.ts';

export interface Requirement {
  key: string;
  operator: string;
  values?: string[];
}

export const requirementsSchema = z
  .array(z.object({ key: z.string(), operator: z.string(), values: z.array(z.string()).optional() }))
  .default([]);

/** A node matches a term if it meets all its requirements, and a list of terms if it matches one. */
export interface NodeSelectorTerm {
  matchExpressions: Requirement[];
  matchFields: Requirement[];
}

export const nodeSelectorSchema = z.object({
  nodeSelectorTerms: z
    .array(z.object({ matchExpressions: requirementsSchema, matchFields: requirementsSchema }))
    .nullish()
    .transform((terms): NodeSelectorTerm[] => terms ?? []),
});

/** Undefined unless the text is a decimal that fits 64 bits, which is all that Gt and Lt compare. */
export function parseInt64(text: string | undefined): bigint | undefined {
  if (text === undefined || !/^[+-]?\d+$/.test(text)) return undefined;
  const number = BigInt(text);
  return BigInt.asIntN(64, number) === number ? number : undefined;
}

/** Whether a label's value, undefined where the label is absent, meets the requirement. */
export function meets(value: string | undefined, { operator, values = [] }: Requirement): boolean {
  switch (operator) {
    case 'In':
      return value !== undefined && values.includes(value);
    case 'NotIn':
      return values.length > 0 && (value === undefined || !values.includes(value));
    case 'Exists':
      return values.length === 0 && value !== undefined;
    case 'DoesNotExist':
      return values.length === 0 && value === undefined;
    case 'Gt':
    case 'Lt': {
      const [actual, bound] = [parseInt64(value), parseInt64(values[0])];
      if (actual === undefined || bound === undefined || values.length > 1) return false;
      return operator === 'Gt' ? actual > bound : actual < bound;
    }
    default:
      return false;
  }
}

/** Kubernetes stores some requirements that it cannot parse later, such as `Gt -1`. Those match nothing. */
export const isWellFormed = ({ key, values = [] }: Requirement): boolean =>
  !keyFault(key) && values.every((value) => !valueFault('label', value));

/** A map of labels, as in `nodeSelector` or `matchLabels`. */
export const requirementsOf = (labels: Record<string, string>): Requirement[] =>
  Object.entries(labels).map(([key, value]) => ({ key, operator: 'In', values: [value] }));

const TERM = /^(!)?\s*([^\s!=(),]+)\s*(?:(==?|!=)\s*([\w.-]*)|\s(in|notin)\s*\(([\w.,\s-]*)\))?$/;

/** A label selector as kubectl takes it: `a=1,b!=2,c,!d,e in (x,y)`. */
export function parseSelector(selector: string): Requirement[] {
  return selector.split(/,(?![^(]*\))/).map((term) => {
    const [, not, key, sign, value = '', word, list = ''] = TERM.exec(term.trim()) ?? [];
    if (key === undefined || keyFault(key) || (not && (sign ?? word))) {
      throw new InputError(`${quote(term)} is not a selector such as key=value, key!=value or key in (a,b)`);
    }
    if (sign) return { key, operator: sign === '!=' ? 'NotIn' : 'In', values: [value] };
    if (word)
      return { key, operator: word === 'in' ? 'In' : 'NotIn', values: list.split(',').map((v) => v.trim()) };
    return { key, operator: not ? 'DoesNotExist' : 'Exists' };
  });
}
