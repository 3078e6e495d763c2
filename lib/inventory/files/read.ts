import type { SourceSpec } from '../../model/api/source.ts';
import { enforce, enforceByCharacter } from '../../util/limits.ts';
import { InputError } from '../../util/problem.ts';
import { printable } from '../../util/text.ts';
import { addResult, admitter } from '../admit.ts';
import { emptyListing, type Listing } from '../listing.ts';
import { askSources } from '../sources/index.ts';
import { decodeText } from './decode.ts';
import { documentEntries } from './documents.ts';
import { parseJson } from './json.ts';
import { MAX_INVENTORY_BYTES, MAX_LINES, MAX_RECORDS, TOO_LARGE } from './limits.ts';
import { LineError, type Entry, type Parsed } from './parsed.ts';
import { settle } from './settle.ts';
import { tableEntries } from './table.ts';
import { parseYaml } from './yaml.ts';

export { MAX_INVENTORY_BYTES };

export interface ReadOptions {
  /** How messages refer to the file. Its format is told from the content. */
  name: string;
  source: SourceSpec;
  onProgress?: (done: number, total: number) => void;
}

const PROGRESS_STEP = 5000;

const JSON_START = /^(\/[/*]|[[{][\s[{]*(["\]}/]|$))/;
const YAML_START = /^(-(\s|$)|---|%YAML|machines:\s*\n|\{|\[\s*[{\]])/;
const YAML_KEY = /^["']?[\w.-]+["']?:(\s|$)/;

/** The start of the text, past empty lines and comments. */
function opening(text: string): string {
  const start = text.search(/^[ \t]*[^\s#]/m);
  return start < 0 ? '' : text.slice(start, start + 1000).trimStart();
}

/** Text copied from a wiki or a chat keeps its Markdown fence. The lines keep their numbers. */
function withoutFence(text: string): string {
  const trimmed = text.startsWith('```') ? text.trimEnd() : '';
  return trimmed.endsWith('\n```') ? trimmed.slice(trimmed.indexOf('\n'), -3) : text;
}

function entriesOfText(text: string, source: SourceSpec): Entry[] {
  const admit = admitter(source);
  const fromDocuments = (parsed: Parsed): Entry[] => {
    // An export that failed often leaves an empty file, which must not read as an empty fleet.
    if (parsed.documents.length + parsed.broken.length === 0)
      throw new InputError('is empty; write [] for no machines');
    return documentEntries(parsed, source, admit);
  };

  const start = opening(text);
  // Only YAML has comments that start with "#".
  if (JSON_START.test(start) && !/^\s*#/.test(text)) return fromDocuments(parseJson(text));
  if (start === '' || YAML_START.test(start)) return fromDocuments(parseYaml(text));
  // A table's title may look like a YAML key, so the table is tried first.
  const rows = tableEntries(text, source, admit);
  if (rows) return rows;
  const advice = askSources((kind) => kind.adviceForText?.(text));
  if (advice) throw new InputError(advice);
  if (YAML_KEY.test(start)) return fromDocuments(parseYaml(text));
  if (start.startsWith('[')) return fromDocuments(parseJson(text));
  throw new InputError('is not an inventory: expected JSON, YAML, or a table with a "name" column');
}

function entriesOfFile(bytes: Uint8Array, source: SourceSpec): Entry[] {
  if (bytes.length > MAX_INVENTORY_BYTES) throw new InputError(TOO_LARGE);
  const mark = Buffer.from(bytes.subarray(0, 4)).toString('hex');
  if (mark === '504b0304' || mark === 'd0cf11e0')
    throw new InputError('is a workbook or an archive; save it as CSV');
  if (mark.startsWith('1f8b')) throw new InputError('is compressed; unpack it with gunzip');
  const decoded = decodeText(bytes);
  const text = withoutFence(decoded.includes('\r') ? decoded.replace(/\r+\n?/g, '\n') : decoded);
  enforceByCharacter(MAX_LINES, text, '\n', 'line');
  const entries = entriesOfText(text, source);
  enforce(MAX_RECORDS, entries.length, 'record');
  return entries;
}

/** Reads an inventory in any supported format. Throws InputError when the file as a whole is unreadable. */
export function readInventory(bytes: Uint8Array, { name, source, onProgress }: ReadOptions): Listing {
  const file = printable(name);
  let entries: Entry[];
  try {
    entries = entriesOfFile(bytes, source);
  } catch (thrown) {
    if (thrown instanceof LineError) throw new InputError(`${file}:${thrown.line}: ${thrown.message}`);
    throw thrown instanceof InputError ? new InputError(`${file}: ${thrown.message}`) : thrown;
  }

  const records = entries.map(({ line, judge }, index) => {
    if (index % PROGRESS_STEP === 0) onProgress?.(index, entries.length);
    return { line, verdict: judge() };
  });
  settle(records);
  onProgress?.(entries.length, entries.length);

  const listing = emptyListing();
  for (const { line, verdict } of records) {
    addResult(listing, verdict, () => `${file}:${line}`);
    const stated = 'sequence' in verdict && verdict.sequence?.stated;
    if (stated && verdict.id !== undefined) (listing.stated ??= new Map()).set(verdict.id, stated);
  }
  return listing;
}
