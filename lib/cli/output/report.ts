import type { Rejection } from '../../inventory/listing.ts';
import { InputError } from '../../util/problem.ts';
import type { PerCluster } from '../clusters.ts';
import { EXIT } from '../exit.ts';
import type { Options } from '../options.ts';
import { diffMarkdown, refusalMarkdown } from './diff-markdown.ts';
import { diffText, type Verb } from './diff-text.ts';
import type { ClusterDiff } from './diff.ts';
import { printJson, printLines } from './terminal.ts';

interface Ending {
  output: Options['output'];
  verbose?: boolean;
  verb: Verb;
  rejected?: Rejection[];
  /** Changes whose effect is not among the results. */
  unpreviewed?: string[];
  isUnfinished: (cluster: ClusterDiff) => boolean;
}

/** A kubelet without an agent is awaited, like a node that has not joined. */
export const hasDifferences = ({ nodes }: ClusterDiff): boolean =>
  nodes.some(
    ({ changes, kubelet }) =>
      changes.length > 0 || (kubelet && !['no-agent', 'skipped'].includes(kubelet.phase)),
  );

const hasFailure = ({ counts, nodes }: ClusterDiff): boolean =>
  counts.held + counts.failed + counts.conflicts > 0 ||
  nodes.some(({ problems }) => problems.some(({ severity }) => severity === 'error'));

/** The kubeconfig has none of the clusters, so the command could not run at all. */
export const hasNoContext = (results: PerCluster<unknown>[]): boolean =>
  results.length > 0 && results.every((one) => 'fault' in one && one.fault === 'unknown');

/** Prints the result, and sets the exit status from it. */
export function report(
  results: PerCluster<ClusterDiff>[],
  { output, verbose = false, verb, rejected = [], unpreviewed = [], isUnfinished }: Ending,
): void {
  const clusters = results.flatMap((one) => ('result' in one ? [one.result] : []));
  const errors = results.flatMap((one) =>
    [('error' in one ? one.error : one.result.cutShort?.cause) ?? []]
      .flat()
      .map((message) => ({ cluster: one.name, message })),
  );
  if (output === 'json') printJson({ clusters, errors, rejected, unpreviewed });
  else if (output === 'markdown')
    printLines(
      diffMarkdown(
        clusters,
        [...errors, ...rejected.slice(0, 20)].map(({ message }) => message),
        unpreviewed,
        verbose,
      ),
    );
  else if (clusters.length > 0 || errors.length === 0)
    printLines([...diffText(clusters, verb, verbose), ...unpreviewed.map((text) => `warning: ${text}`)]);

  if (hasNoContext(results)) process.exitCode = EXIT.cannotRun;
  else if (rejected.length > 0 || clusters.some(({ counts }) => counts.invalid > 0))
    process.exitCode = EXIT.invalid;
  else if (
    errors.length + unpreviewed.length > 0 ||
    clusters.some((cluster) => hasFailure(cluster) || isUnfinished(cluster))
  )
    process.exitCode = EXIT.unfinished;
}

/** Input that cannot be used ends the command. A pull request's comment, or a program, should still learn why. */
export function reportRefusal(thrown: unknown, output: Options['output']): never {
  if (thrown instanceof InputError && output === 'json')
    printJson({ clusters: [], errors: [{ cluster: null, message: thrown.message }] });
  return commentOnRefusal(thrown, output, 'plan');
}

export function commentOnRefusal(thrown: unknown, output: Options['output'], command: string): never {
  if (thrown instanceof InputError && output === 'markdown')
    printLines(refusalMarkdown(command, thrown.message));
  throw thrown;
}
