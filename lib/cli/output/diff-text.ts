import type { Action } from '../../plan/diff/changes.ts';
import { countBy } from '../../util/lists.ts';
import type { Problem } from '../../util/problem.ts';
import { plural, printable, quote, someOf } from '../../util/text.ts';
import type { ChangeLine, ClusterDiff, NodeDiff } from './diff.ts';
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
  { action, kind, key, before, after, reason, withheld }: ChangeLine,
  colour: Paint = paint,
): string {
  const [sign, tint] = STYLES[action];
  const values = [...new Set([before, after])].filter((value) => value !== undefined);
  const isBare = kind === 'cordon' || values.every((value) => value === '');
  const shown = isBare ? '' : ` = ${values.map(kind === 'kubelet' ? printable : quote).join(' -> ')}`;
  const what = `${sign} ${action.padEnd(9)} ${printable(`${kind} ${key}`.trim())}${shown}`;
  return `${colour(tint, what)}${withheld ? colour('bold', ` [${withheld}]`) : ''}  ${colour('dim', `# ${printable(reason)}`)}`;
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

export function clusterNotes({
  live,
  mode,
  awaited,
  hold,
  rolloutBlocked,
  drains,
  cutShort,
}: ClusterDiff): string[] {
  return [
    ...(live
      ? []
      : [
          'No kubeconfig context reaches it, so this is compared with the rules in force, not with its nodes.',
        ]),
    ...(mode === 'observe' ? ['It is in observe mode, so no node is changed.'] : []),
    ...(awaited.length > 0
      ? [`${plural(awaited.length, 'machine has', 'machines have')} no node yet: ${someOf(awaited)}`]
      : []),
    ...drains
      .filter(({ pods }) => pods.length > 0)
      .map(({ node, pods }) => `${node} is drained before its kubelet restarts: ${someOf(pods)}`),
    ...(cutShort
      ? [
          `Cut short (${cutShort.cause}), with ${plural(cutShort.left, 'node')} left. Run this again to finish.`,
        ]
      : []),
    ...(rolloutBlocked ? [`Kubelet rollout: ${rolloutBlocked}`] : []),
    ...(hold ? [`A change to ${plural(hold.nodes, 'node')} is held: ${hold.cause}.`] : []),
  ].map(printable);
}

/** `2 nodes to change (3 add, 1 remove), 10 in sync.` */
export function totalsText(clusters: ClusterDiff[], verb: string): string {
  const nodes = clusters.flatMap((cluster) => cluster.nodes);
  const carriedOut = ({ changes, kubelet }: NodeDiff): ChangeLine[] => [
    ...changes.filter(({ withheld }) => !withheld || withheld === 'observing'),
    ...(kubelet && ['current', 'updating', 'draining'].includes(kubelet.phase) ? kubelet.changes : []),
  ];
  const changed = nodes.filter((node) => carriedOut(node).length > 0).length;
  const actions = [...countBy(nodes.flatMap(carriedOut), ({ action }) => action)].map(
    ([action, count]) => `${count} ${action}`,
  );
  const sum = (count: (cluster: ClusterDiff) => number): number =>
    clusters.reduce((total, cluster) => total + count(cluster), 0);
  const others = Object.entries({
    held: sum(({ counts }) => counts.held),
    failed: sum(({ counts }) => counts.failed + counts.conflicts),
    'with invalid values': sum(({ counts }) => counts.invalid),
    'with kubelet configuration to come': nodes.filter(
      ({ kubelet }) => kubelet && ['waiting', 'no-agent', 'left-alone'].includes(kubelet.phase),
    ).length,
    paused: sum(({ counts }) => counts.paused),
  }).flatMap(([what, count]) => (count > 0 ? [`, ${count} ${what}`] : []));
  return `${changed} of ${plural(
    sum(({ counts }) => counts.nodes),
    'node',
  )} ${verb}${actions.length > 0 ? ` (${actions.join(', ')})` : ''}${others.join('')}.`;
}

export function diffText(clusters: ClusterDiff[], verb: string): string[] {
  const sections = clusters.flatMap((cluster) => {
    const nodes = cluster.nodes.flatMap((node) => [
      `  ${paint('bold', printable(node.name))}`,
      ...nodeLines(node).map((line) => `    ${line}`),
    ]);
    const body = [...nodes, ...clusterNotes(cluster).map((line) => `  ${line}`)];
    return body.length > 0 ? [paint('bold', `cluster ${printable(cluster.name)}`), ...body, ''] : [];
  });
  return [...sections, totalsText(clusters, verb)];
}
