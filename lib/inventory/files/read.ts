import { DEFAULT_SOURCE } from '../../model/api/machine.ts';
import type { SourceSpec } from '../../model/api/source.ts';
import { enforce, enforceByCharacter } from '../../util/limits.ts';
import { InputError } from '../../util/problem.ts';
import { printable } from '../../util/text.ts';
import { addResult, admitter } from '../admit.ts';
import type { Tells } from '../draft.ts';
import { emptyListing, type Listing } from '../listing.ts';
import { Survey } from '../mapping/survey.ts';
import { askSources } from '../sources/index.ts';
import { parseTable } from './csv.ts';
import { decodeText } from './decode.ts';
import { documentContents } from './documents.ts';
import { parseJson } from './json.ts';
import { MAX_INVENTORY_BYTES, MAX_LINES, MAX_RECORDS, TOO_LARGE } from './limits.ts';
import { LineError, lineAt, type Contents, type Identity, type Open, type Reading } from './parsed.ts';
import { settle } from './settle.ts';
import { foreignHeaderScore, suggestForTable } from './suggest.ts';
import { headerScore, tableContents } from './table.ts';
import { parseYaml } from './yaml.ts';

interface ReadOptions {
  /** How messages refer to the file. Its format is told from the content, unless the Source names one. */
  name: string;
  source: SourceSpec;
  sourceName?: string;
  onProgress?: (done: number, total: number) => void;
}

type FileListing = Listing & Identity;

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

function notAnInventory(text: string, { source, sourceName }: Reading): InputError {
  const header = parseTable(text, foreignHeaderScore)?.header.cells;
  const suggestion = header ? `. ${suggestForTable(header, sourceName)}` : '';
  const expected = source.format === 'csv' ? 'as csv, it must be' : 'expected JSON, YAML, or';
  return new InputError(`is not an inventory: ${expected} a table with a "name" column${suggestion}`);
}

function contentsOfText(text: string, reading: Reading): Contents {
  const { format, records } = reading.source;
  const json = (): Contents => documentContents(parseJson(text), 'json', reading);
  const yaml = (): Contents => documentContents(parseYaml(text), 'yaml', reading);
  if (format === 'json') return json();
  if (format === 'yaml') return yaml();

  const start = opening(text);
  if (format !== 'csv' || start === '') {
    // Only YAML has comments that start with "#".
    if (JSON_START.test(start) && !/^\s*#/.test(text)) return json();
    if (start === '' || YAML_START.test(start) || (records && /^[^\n,;\t|]+:(\s|$)/.test(start)))
      return yaml();
  }
  // A table's title may look like a YAML key, so the table is tried first.
  const table = parseTable(text, headerScore(reading.source));
  if (table) return tableContents(table, reading);
  if (format === 'csv') throw notAnInventory(text, reading);
  const advice = askSources((kind) => kind.adviceForText?.(text));
  if (advice) throw new InputError(advice);
  if (YAML_KEY.test(start)) return yaml();
  if (start.startsWith('[')) return json();
  throw notAnInventory(text, reading);
}

const startsWith = (bytes: Uint8Array, ...mark: number[]): boolean =>
  mark.every((byte, index) => bytes[index] === byte);

function contentsOfBytes(bytes: Uint8Array, reading: Reading): Contents {
  const { format, sheet } = reading.source;
  if (startsWith(bytes, 0xd0, 0xcf, 0x11, 0xe0))
    throw new InputError('is an old or encrypted workbook; save it as .xlsx without a password, or as CSV');
  if (startsWith(bytes, 0x1f, 0x8b)) throw new InputError('is compressed; unpack it with gunzip');
  if (format === 'xlsx') throw new InputError('is not an Excel workbook');
  if (sheet !== undefined) reading.warn('is not a workbook, so the choice of a sheet has no effect');

  const decoded = decodeText(bytes);
  const text = withoutFence(decoded.includes('\r') ? decoded.replace(/\r+\n?/g, '\n') : decoded);
  enforceByCharacter(MAX_LINES, text, '\n', 'line');
  const damage = text.indexOf('\ufffd');
  if (text.endsWith('\ufffd')) reading.warnPartial('ends in the middle of a character, so nothing is pruned');
  else if (damage >= 0) reading.warn(`line ${lineAt(text, damage)} has a damaged character`);
  return contentsOfText(text, reading);
}

function listingOf(open: Open, options: ReadOptions): FileListing {
  const { source, sourceName = DEFAULT_SOURCE, onProgress } = options;
  const [file, listing, survey] = [printable(options.name), emptyListing(), new Survey(source)];
  const warnings = new Set<string>();
  const warn = (message: string): void => void warnings.add(`${file}: ${message}`);
  const warnPartial = (message: string): void => {
    listing.isPartial = true;
    warn(message);
  };
  const { entries, identify } = open({
    source,
    sourceName,
    admit: admitter(source, survey),
    warn,
    warnPartial,
  });
  enforce(MAX_RECORDS, entries.length, 'record');

  const records = entries.map(({ line, judge }, index) => {
    if (index % PROGRESS_STEP === 0) onProgress?.(index, entries.length);
    return { line, verdict: judge() };
  });
  const identity = identify(records.map(({ verdict }) => verdict));
  settle(records);
  onProgress?.(entries.length, entries.length);

  const forms = new Map<string, Tells>();
  for (const { line, verdict } of records) {
    addResult(listing, verdict, () => `${file}:${line}`);
    if (verdict.kind === 'machine' && verdict.tells) forms.set(verdict.id, verdict.tells);
    const stated = 'sequence' in verdict && verdict.sequence?.stated;
    if (stated && verdict.id !== undefined) (listing.stated ??= new Map()).set(verdict.id, stated);
  }
  // Records that are all bad may be in another format, where their names are not their ids.
  if (listing.machines.length === 0 && listing.rejected.length > 0) listing.isPartial = true;
  listing.warnings = [...warnings];
  survey.addGapsTo(listing, file, forms);
  return { ...listing, ...identity };
}

/** Reads an inventory in any text format. Throws InputError when the file as a whole is unreadable. */
export function readInventory(bytes: Uint8Array, options: ReadOptions, open?: Open): FileListing {
  const file = printable(options.name);
  try {
    if (bytes.length > MAX_INVENTORY_BYTES) throw new InputError(TOO_LARGE);
    return listingOf(open ?? ((reading) => contentsOfBytes(bytes, reading)), options);
  } catch (thrown) {
    if (thrown instanceof LineError) throw new InputError(`${file}:${thrown.line}: ${thrown.message}`);
    throw thrown instanceof InputError ? new InputError(`${file}: ${thrown.message}`) : thrown;
  }
}

/** As `readInventory`, and also reads workbooks, whose library is loaded only for them. */
export async function readFile(bytes: Uint8Array, options: ReadOptions): Promise<FileListing> {
  const isZip = startsWith(bytes, 0x50, 0x4b, 3, 4) && bytes.length <= MAX_INVENTORY_BYTES;
  const workbooks = isZip ? await import('./workbook.ts') : undefined;
  return readInventory(bytes, options, await workbooks?.openWorkbook(bytes));
}
