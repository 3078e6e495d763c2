import type { Action } from '../../plan/diff/changes.ts';
import type { Problem } from '../../util/problem.ts';
import { printable, quote } from '../../util/text.ts';
import type { ChangeLine, NodeDiff } from './diff.ts';
import { paint, type Colour } from './terminal.ts';

export type Paint = typeof paint;

const STYLES: Record<Action, [sign: string, Colour]> = {
  add: ['+', 'green'],
  change: ['~', 'yellow'],
  remove: ['-', 'red'],
  adopt: ['=', 'cyan'],
  overwrite: ['!', 'magenta'],
  forget: ['.', 'dim'],
};

export function changeText(
  { action, kind, key, before, after, reason, adopted, withheld }: ChangeLine,
  colour: Paint = paint,
): string {
  const [sign, tint] = STYLES[action];
  const values = [...new Set([before, after])].filter((value) => value !== undefined);
  const isBare = kind === 'cordon' || values.every((value) => value === '');
  const shown = isBare ? '' : ` = ${values.map(kind === 'kubelet' ? printable : quote).join(' -> ')}`;
  const what = `${sign} ${action.padEnd(9)} ${printable(`${kind} ${key}`.trim())}${shown}`;
  const marks = [adopted && 'was there before nodesync', withheld].flatMap((mark) =>
    mark ? colour('bold', ` [${mark}]`) : [],
  );
  return `${colour(tint, what)}${marks.join('')}  ${colour('dim', `# ${printable(reason)}`)}`;
}

export const problemText = ({ severity, message }: Problem, colour: Paint = paint): string =>
  `${colour(severity === 'error' ? 'red' : 'yellow', `${severity}:`)} ${printable(message)}`;

export function nodeLines({ changes, kubelet, problems }: NodeDiff, colour: Paint = paint): string[] {
  const revisions =
    kubelet && `kubelet ${kubelet.from ?? 'original'} -> ${kubelet.to ?? 'original'}: ${kubelet.phase}`;
  return [
    ...[...changes, ...(kubelet?.changes ?? [])].map((change) => changeText(change, colour)),
    ...(revisions ? [colour('dim', `  ${revisions}`)] : []),
    ...problems.map((problem) => problemText(problem, colour)),
  ];
}
