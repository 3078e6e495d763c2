// A large plan on one screen: one line for each kind of change, instead of some for each node.
import { partition, sumBy, uniqBy } from 'es-toolkit';
import type { Action } from '../../plan/diff/changes.ts';
import { countBy, groupBy } from '../../util/lists.ts';
import { isError } from '../../util/problem.ts';
import { plural, printable, someOf } from '../../util/text.ts';
import { changeText, problemText, type Paint } from './change-lines.ts';
import type { ChangeLine, ClusterDiff } from './diff.ts';

/** A cluster's plan of up to this many lines is shown node by node. */
const LONGEST_IN_FULL = 30;
const MOST_CHANGES = 12;
const MOST_PROBLEMS = 5;

export const isLong = ({ nodes }: ClusterDiff): boolean =>
  sumBy(
    nodes,
    ({ changes, kubelet, problems }) => 1 + changes.length + (kubelet?.changes.length ?? 0) + problems.length,
  ) > LONGEST_IN_FULL;

const onNodes = (some: { node: string }[]): string =>
  `${plural(some.length, 'node')}: ${printable(
    someOf(
      some.map(({ node }) => node),
      3,
    ),
  )}`;

const largestFirst = <T>(groups: Map<string, T[]>): [T, ...T[]][] =>
  ([...groups.values()] as [T, ...T[]][]).sort((a, b) => b.length - a.length);

/** What takes something from a node comes before what only adds to it. */
const ACTIONS: Action[] = ['remove', 'overwrite', 'change', 'add', 'forget'];

export function summaryLines({ nodes }: ClusterDiff, colour: Paint): string[] {
  const all = nodes.flatMap(({ name, changes, kubelet }) =>
    [...changes, ...(kubelet?.changes ?? [])].map((line) => ({ node: name, line })),
  );
  const [adoptions, changes] = partition(all, ({ line }) => line.action === 'adopt');
  const rank = ({ withheld, action }: ChangeLine): number =>
    withheld === 'held' ? -1 : ACTIONS.indexOf(action);
  const groups = largestFirst(
    groupBy(changes, ({ line }) =>
      [line.action, line.kind, line.key, line.reason, line.adopted, line.withheld].join('\n'),
    ),
  ).sort(([a], [b]) => rank(a.line) - rank(b.line));
  const changeLines = groups.slice(0, MOST_CHANGES).flatMap((group) => {
    const values = new Set(group.map(({ line }) => JSON.stringify([line.before, line.after]))).size;
    const others = values > 1 ? `, with ${plural(values - 1, 'other value')}` : '';
    return [changeText(group[0].line, colour), colour('dim', `    on ${onNodes(group)}${others}`)];
  });

  const allProblems = nodes.flatMap(({ name, problems }) =>
    problems.map((problem) => ({ node: name, problem })),
  );
  const problems = largestFirst(groupBy(allProblems, ({ problem }) => problem.code)).sort(
    ([a], [b]) => Number(isError(b.problem)) - Number(isError(a.problem)),
  );
  const problemLines = problems
    .slice(0, MOST_PROBLEMS)
    .flatMap((group) => [
      problemText(group[0].problem, colour),
      colour('dim', `    this or the like on ${onNodes(uniqBy(group, ({ node }) => node))}`),
    ]);

  const phases = [
    ...countBy(
      nodes.flatMap(({ kubelet }) => kubelet ?? []),
      ({ phase }) => phase,
    ),
  ].map(([phase, count]) => `${count} ${phase}`);
  const unshown = Math.max(0, groups.length - MOST_CHANGES) + Math.max(0, problems.length - MOST_PROBLEMS);
  const folded = [
    ...(adoptions.length > 0
      ? [
          `${plural(adoptions.length, 'value')} that nodes have already ${adoptions.length > 1 ? 'are' : 'is'} adopted.`,
        ]
      : []),
    ...(unshown > 0 ? [`${unshown} more not shown.`] : []),
    '--verbose lists every node.',
  ];
  return [
    ...changeLines,
    ...(phases.length > 0 ? [`  kubelets: ${phases.join(', ')}`] : []),
    ...problemLines,
    colour('dim', `  ${folded.join(' ')}`),
  ];
}
