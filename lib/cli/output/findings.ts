import type { Finding } from '../../model/stored/probe.ts';
import { printable } from '../../util/text.ts';
import { paint } from './terminal.ts';

const TINTS = { ok: 'green', warning: 'yellow', error: 'red', unchecked: 'cyan' } as const;

/** A title, then a line for each finding, with its remedy below it. */
export function findingLines(title: string, findings: Finding[]): string[] {
  const width = findings.some(({ result }) => result === 'unchecked') ? 'unchecked'.length : 'warning'.length;
  return [
    paint('bold', printable(title)),
    ...findings.flatMap(({ result, message, remedy }) => [
      `  ${paint(TINTS[result], result.padEnd(width))} ${printable(message)}`,
      ...(remedy === undefined
        ? []
        : [`  ${' '.repeat(width)} ${paint('dim', 'remedy:')} ${printable(remedy)}`]),
    ]),
  ];
}
