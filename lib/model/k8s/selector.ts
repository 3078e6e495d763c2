import { keyFault } from './keys.ts';
import { InputError } from '../../util/problem.ts';
import { quote } from '../../util/text.ts';

export interface Requirement {
  key: string;
  operator: string;
  values?: string[];
}

export function meets(value: string | undefined, { operator, values = [] }: Requirement): boolean {
  switch (operator) {
    case 'In':
      return value !== undefined && values.includes(value);
    case 'NotIn':
      return value === undefined || !values.includes(value);
    case 'Exists':
      return value !== undefined;
    case 'DoesNotExist':
      return value === undefined;
    case 'Gt':
      return Number(value || NaN) > Number(values[0]);
    case 'Lt':
      return Number(value || NaN) < Number(values[0]);
    default:
      return false;
  }
}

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
