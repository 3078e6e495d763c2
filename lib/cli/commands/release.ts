import { Command } from 'commander';
import { KubeconfigFile } from '../../clusters/kubeconfig-file.ts';
import { disown, release } from '../../operations/release.ts';
import { Rulebook } from '../../rules/intent.ts';
import { systemClock } from '../../util/clock.ts';
import { InputError } from '../../util/problem.ts';
import { plural } from '../../util/text.ts';
import { connect } from '../clusters.ts';
import { describeApplied } from '../engine.ts';
import { EXIT } from '../exit.ts';
import { readConfig } from '../inputs.ts';
import { stopOnSignal } from '../interruption.ts';
import * as option from '../options.ts';
import { report } from '../output/report.ts';
import { note, print, printJson, progress } from '../output/terminal.ts';

async function run(node: string | undefined, options: option.Options & { keep?: boolean }): Promise<void> {
  const kubeconfig = await KubeconfigFile.load(options.kubeconfig);
  const name =
    options.cluster ??
    kubeconfig.currentContext ??
    (kubeconfig.contexts.length === 1 ? kubeconfig.contexts[0] : undefined);
  if (name === undefined) throw new InputError('the kubeconfig has no current context; pass --cluster NAME');
  const rulebook = new Rulebook(await readConfig(options.config), name);
  const api = await connect(rulebook.cluster, kubeconfig);
  const request = { node, rulebook, takeOver: options.takeOver ?? false };

  if (options.keep) {
    const { released, skipped } = await disown(api, request);
    for (const message of skipped) note(`error: ${message}`);
    if (options.output === 'json') printJson({ cluster: name, released, skipped });
    else print(`Dropped the ownership of ${plural(released.length, 'node')} in ${name}. The values stay.`);
    if (skipped.length > 0) process.exitCode = EXIT.unfinished;
    return;
  }
  const released = await release(api, request, {
    clock: systemClock,
    signal: stopOnSignal(),
    onProgress: progress,
  });
  const result = await describeApplied(released, api);
  const isUnfinished = (): boolean => result.counts.outOfSync > 0 || result.rolloutBlocked !== undefined;
  report([{ name, result }], {
    output: options.output,
    verbose: options.verbose,
    verb: 'released',
    isUnfinished,
  });
}

export const command = new Command('release')
  .summary('put nodes back as nodesync found them')
  .description(
    'Puts one node, or every node of a cluster, back as nodesync found it. Kubelets go back one rollout step at a time.',
  )
  .argument('[node]')
  .option('--keep', 'drop only the ownership, and leave every value')
  .option('--cluster <name>', "the cluster (default: the kubeconfig's current context)")
  .addOption(option.kubeconfig())
  .addOption(option.config())
  .addOption(option.takeOver())
  .addOption(option.verbose())
  .addOption(option.output())
  .addHelpText(
    'after',
    option.examples('release w-1', "release --cluster edge-fra --take-over   # a deployment's nodes"),
  )
  .action(run);
