import { createInterface } from 'node:readline/promises';
import { stripVTControlCharacters, styleText } from 'node:util';
import { SECOND, formatDuration } from '../../util/duration.ts';
import { printable } from '../../util/text.ts';

export type Colour = 'green' | 'red' | 'yellow' | 'cyan' | 'magenta' | 'bold' | 'dim';

const { FORCE_COLOR, NO_COLOR, TERM } = process.env;
const hasColour = FORCE_COLOR ? FORCE_COLOR !== '0' : process.stdout.isTTY && !NO_COLOR && TERM !== 'dumb';

export function paint(colour: Colour, text: string): string {
  return hasColour ? styleText(colour, text, { validateStream: false }) : text;
}

/** Results go to stdout. */
export function print(...lines: string[]): void {
  if (lines.length > 0) printLines(lines);
}

export function printLines(lines: readonly string[]): void {
  endProgress();
  if (lines.length > 0) process.stdout.write(`${lines.join('\n')}\n`);
}

export function printJson(value: unknown): void {
  // JSON.stringify lets C1 controls and direction marks through, and terminals obey those too.
  printLines(JSON.stringify(value, null, 2).split('\n').map(printable));
}

const CLEAR_LINE = process.stderr.isTTY ? '\r\x1b[K' : '';

/** Everything else goes to stderr. */
export function note(message: string): void {
  process.stderr.write(`${CLEAR_LINE}${message.split('\n').map(printable).join('\n')}\n`);
}

const LOG_INTERVAL = 10 * SECOND;

const elapsed = (): number => process.uptime() * SECOND;

let lastProgressAt = elapsed();
let lastProgress = '';

function endProgress(): void {
  if (lastProgress && CLEAR_LINE) process.stderr.write(CLEAR_LINE);
}

/** A bar that redraws itself on a terminal. A log gets a plain line now and then, so that a long wait shows its cause. */
export function progress(what: string, done: number, total: number): void {
  const { isTTY } = process.stderr;
  if (isTTY && done >= total) return endProgress();
  if (elapsed() - lastProgressAt < (isTTY ? 100 : LOG_INTERVAL)) return;
  lastProgressAt = elapsed();
  const line = `${howFar(done, total, process.stderr)} ${printable(what)}`;
  if (isTTY) process.stderr.write(CLEAR_LINE + line.slice(0, (process.stderr.columns || 80) - 1));
  else if (line !== lastProgress) process.stderr.write(`${line}\n`);
  lastProgress = line;
}

/** `3/4`, behind a bar if the stream is a terminal. */
export function howFar(done: number, total: number, { isTTY }: { isTTY?: boolean }): string {
  const filled = total > 0 ? Math.floor((Math.min(done, total) / total) * 20) : 20;
  return `${isTTY ? `[${'#'.repeat(filled).padEnd(20, '-')}] ` : ''}${done}/${total}`;
}

/** Aligned columns under a bold first row. Cells must be printable already. */
export function table(rows: readonly (readonly string[])[]): string[] {
  const width = (cell: string): number => stripVTControlCharacters(cell).length;
  const widths: number[] = [];
  for (const row of rows)
    row.forEach((cell, column) => (widths[column] = Math.max(widths[column] ?? 0, width(cell))));
  return rows.map((row, index) => {
    const line = row.map((cell, column) => cell + ' '.repeat((widths[column] ?? 0) - width(cell))).join('  ');
    return index === 0 ? paint('bold', line.trimEnd()) : line.trimEnd();
  });
}

export const ago = (time: string | null): string =>
  time ? `${formatDuration(Date.now() - Date.parse(time))} ago` : 'never';

export async function confirmed(question: string): Promise<boolean> {
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const answer = await terminal.question(`${printable(question)} [y/N] `);
  terminal.close();
  return /^y(es)?$/i.test(answer.trim());
}
