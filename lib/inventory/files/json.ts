// JSON.parse would do, but it knows no lines, turns 1.10 into 1.1 and lets a repeated key win in silence.
import { MAX_NESTING, TOO_DEEP, enforce } from '../../util/limits.ts';
import { quote } from '../../util/text.ts';
import { setOwnField } from '../draft.ts';
import { MAX_RECORDS, MAX_VALUES } from './limits.ts';
import { LOCATED_DEPTH, LineError, type Parsed } from './parsed.ts';

const [TAB, NEWLINE, SPACE, QUOTE, SLASH, BACKSLASH] = [9, 10, 32, 34, 47, 92];
const SCALAR = /true|false|null|-?\d+(\.\d+)?([eE][+-]?\d+)?/y;
const WORDS: Record<string, boolean | null> = { true: true, false: false, null: null };

/** Also reads what editors let through: comments and trailing commas. */
class JsonReader {
  readonly #text: string;
  readonly #lines: Parsed['lines'];
  #at = 0;
  #values = 0;
  #line: number;

  constructor(text: string, firstLine: number, lines: Parsed['lines']) {
    this.#text = text;
    this.#line = firstLine;
    this.#lines = lines;
  }

  documents(): Parsed['documents'] {
    const documents: Parsed['documents'] = [];
    while (this.#peek() !== undefined) documents.push({ line: this.#line, value: this.#value(0) });
    return documents;
  }

  #value(depth: number): unknown {
    enforce(MAX_VALUES, ++this.#values, 'value');
    const first = this.#peek();
    if (first === '"') return this.#string();
    if (first !== '{' && first !== '[') return this.#scalar();
    if (depth >= MAX_NESTING) throw new LineError(this.#line, TOO_DEEP);
    const line = this.#line;
    this.#at++;
    const value = first === '{' ? this.#map(depth + 1) : this.#list(depth + 1);
    if (first === '{' && depth <= LOCATED_DEPTH) this.#lines.set(value, line);
    return value;
  }

  #list(depth: number): unknown[] {
    const list: unknown[] = [];
    while (!this.#take(']')) {
      enforce(MAX_RECORDS, list.push(this.#value(depth)), 'record');
      if (!this.#take(',') && this.#peek() !== ']') this.#expected('"," or "]"');
    }
    return list;
  }

  #map(depth: number): Record<string, unknown> {
    const map: Record<string, unknown> = {};
    while (!this.#take('}')) {
      if (this.#peek() !== '"') this.#expected('a key in double quotes');
      const key = this.#string();
      if (Object.hasOwn(map, key)) throw new LineError(this.#line, `the key ${quote(key)} appears twice`);
      if (!this.#take(':')) this.#expected('":"');
      setOwnField(map, key, this.#value(depth));
      if (!this.#take(',') && this.#peek() !== '}') this.#expected('"," or "}"');
    }
    return map;
  }

  #string(): string {
    const text = this.#text;
    const start = this.#at;
    let end = start + 1;
    let escaped = false;
    for (let code = text.charCodeAt(end); code !== QUOTE; code = text.charCodeAt(++end)) {
      if (code === NEWLINE || end >= text.length) throw new LineError(this.#line, 'a quote is never closed');
      escaped ||= code === BACKSLASH;
      if (code === BACKSLASH) end++;
    }
    this.#at = end + 1;
    if (!escaped) return text.slice(start + 1, end);
    try {
      return JSON.parse(text.slice(start, end + 1)) as string;
    } catch {
      throw new LineError(this.#line, `invalid escape in ${quote(text.slice(start + 1, end))}`);
    }
  }

  #scalar(): unknown {
    SCALAR.lastIndex = this.#at;
    const typed = SCALAR.exec(this.#text)?.[0] ?? this.#expected('a value');
    this.#at += typed.length;
    if (typed in WORDS) return WORDS[typed];
    return String(Number(typed)) === typed ? Number(typed) : typed;
  }

  /** The next character that is neither space nor comment. */
  #peek(): string | undefined {
    for (; ; this.#at++) {
      const code = this.#text.charCodeAt(this.#at);
      if (code === NEWLINE) this.#line++;
      else if (code === SLASH) this.#skipComment();
      else if (code !== SPACE && code !== TAB) return this.#text[this.#at];
    }
  }

  #skipComment(): void {
    const isBlock = this.#text.startsWith('/*', this.#at);
    if (!isBlock && !this.#text.startsWith('//', this.#at)) this.#expected('a value');
    const end = this.#text.indexOf(isBlock ? '*/' : '\n', this.#at + 2);
    if (end < 0 && isBlock) throw new LineError(this.#line, 'a comment is never closed');
    if (isBlock) this.#line += this.#text.slice(this.#at, end).split('\n').length - 1;
    this.#at = isBlock ? end + 1 : (end < 0 ? this.#text.length : end) - 1;
  }

  #take(character: string): boolean {
    const found = this.#peek() === character;
    if (found) this.#at++;
    return found;
  }

  #expected(what: string): never {
    const rest = this.#text.slice(this.#at, this.#at + 20).split('\n')[0];
    const found = rest ? quote(rest) : 'the end; is it cut short?';
    throw new LineError(this.#line, `invalid JSON: expected ${what}, found ${found}`);
  }
}

function parseEachLine(rows: string[]): Parsed {
  const parsed: Parsed = { documents: [], lines: new Map(), broken: [] };
  rows.forEach((row, index) => {
    try {
      for (const document of new JsonReader(row, index + 1, parsed.lines).documents())
        parsed.documents.push(document);
    } catch (thrown) {
      if (!(thrown instanceof LineError)) throw thrown;
      parsed.broken.push(thrown);
    }
  });
  return parsed;
}

/** One document, several in a row, or JSON Lines, where a broken line costs only itself. */
export function parseJson(text: string): Parsed {
  try {
    const lines: Parsed['lines'] = new Map();
    return { documents: new JsonReader(text, 1, lines).documents(), lines, broken: [] };
  } catch (thrown) {
    if (!(thrown instanceof LineError)) throw thrown;
    const rows = text.split('\n');
    const filled = rows.filter((row) => row.trim() !== '');
    const whole = filled.filter((row) => row.startsWith('{') && row.trimEnd().endsWith('}'));
    const isJsonLines = filled.length > 1 && filled[0]?.startsWith('{') && whole.length * 2 >= filled.length;
    if (!isJsonLines) throw thrown;
    enforce(MAX_RECORDS, filled.length, 'record');
    return parseEachLine(rows);
  }
}
