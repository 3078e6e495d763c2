// Well above what 100,000 machines need in the wordiest format, and low enough to fit in memory.
import { InputError } from '../../util/problem.ts';
import { plural } from '../../util/text.ts';

export const MAX_INVENTORY_BYTES = 256 * 1024 * 1024;
export const TOO_LARGE = `is larger than ${MAX_INVENTORY_BYTES / 2 ** 20} MiB`;

export const MAX_RECORDS = 1_000_000;
export const MAX_LINES = 20_000_000;
export const MAX_VALUES = 15_000_000;
export const MAX_NESTING = 64;
export const MAX_COLUMNS = 1000;

/** Values and characters in a YAML file with every alias written out. */
export const MAX_EXPANDED_SIZE = MAX_INVENTORY_BYTES;
export const MAX_MERGED_KEYS = 5_000_000;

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
