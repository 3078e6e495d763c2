// What the readers of inventories and of configuration use to refuse input that would not fit in time or memory.
import { InputError } from './problem.ts';
import { plural } from './text.ts';

export const MAX_NESTING = 64;
export const TOO_DEEP = `is nested more than ${MAX_NESTING} deep`;

export const largerThan = (bytes: number): string => `is larger than ${bytes / 2 ** 20} MiB`;

export function enforce(limit: number, count: number, noun: string): void {
  if (count > limit) throw new InputError(`has more than ${plural(limit, noun)}`);
}

/** Counts by a character, before anything is built from the text. */
export function enforceByCharacter(limit: number, text: string, character: string, noun: string): void {
  if (text.length <= limit) return;
  let count = 0;
  for (let at = text.indexOf(character); at >= 0; at = text.indexOf(character, at + 1))
    enforce(limit, ++count, noun);
}

/** How large a value is with every YAML alias written out. */
export interface Expansion {
  values: number;
  characters: number;
  depth: number;
}

const ENDLESS: Expansion = { values: Infinity, characters: Infinity, depth: Infinity };

function plainContent(value: unknown): string | unknown[] {
  if (typeof value !== 'object' || value === null) return typeof value === 'string' ? value : '';
  return Array.isArray(value) ? (value as unknown[]) : Object.entries(value).flat<unknown[]>();
}

/**
 * Measures a tree whose branches may be shared, visiting each once. `contentOf` gives a scalar's text, or a
 * collection's keys and values. A tree that contains itself is infinite.
 */
export function measureExpansion(root: unknown, contentOf = plainContent): Expansion {
  const known = new Map<unknown, Expansion>();
  const measure = (node: unknown, level: number): Expansion => {
    const content = known.get(node) ?? contentOf(node);
    if (typeof content === 'string') return { values: 1, characters: content.length + 1, depth: 0 };
    if (!Array.isArray(content)) return content;
    if (level > MAX_NESTING) return ENDLESS;
    known.set(node, ENDLESS);
    const total = { values: 1, characters: 1, depth: 1 };
    for (const child of content) {
      const { values, characters, depth } = measure(child, level + 1);
      total.values += values;
      total.characters += characters;
      total.depth = Math.max(total.depth, depth + 1);
    }
    known.set(node, total);
    return total;
  };
  return measure(root, 0);
}
