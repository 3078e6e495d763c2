import { InvokeCommand, LambdaClient } from '@aws-sdk/client-lambda';
import { Command } from 'commander';
import type { Deployment } from '../../aws/deployment.ts';
import { awaitPasses, chooseClusters, requestPasses } from '../../operations/control.ts';
import { MINUTE } from '../../util/duration.ts';
import { someOf } from '../../util/text.ts';
import { findDeployment } from '../deployment.ts';
import { EXIT } from '../exit.ts';
import * as option from '../options.ts';
import { showStatus } from '../output/status.ts';
import { note, progress } from '../output/terminal.ts';

/** The function lists clusters and reads sources, since only its role may. */
async function tick({ settings }: Deployment): Promise<void> {
  const Payload = JSON.stringify({ readAllSources: true });
  const answer = await new LambdaClient({ maxAttempts: 1 }).send(
    new InvokeCommand({ FunctionName: settings.sweepFunction, Payload }),
  );
  if (answer.FunctionError)
    throw new Error(`the sweep function failed: ${answer.Payload?.transformToString() ?? ''}`);
}

async function sweep(name: string | undefined, options: option.Options & { timeout: number }): Promise<void> {
  const deployment = await findDeployment(options);
  await tick(deployment);
  const chosen = name ?? options.cluster;
  const names = (await chooseClusters(deployment, chosen)).map((cluster) => cluster.name);
  const requests = await requestPasses(deployment, names, ({ requests }) =>
    options.takeOver ? { takeOverRequest: requests } : {},
  );
  const late = await awaitPasses(deployment, requests, {
    timeout: options.timeout,
    onProgress: (done, total) => progress('clusters swept', done, total),
  });
  if (late.length > 0) note(`error: no pass has finished yet in ${someOf(late)}`);
  process.exitCode = Math.max(
    await showStatus(deployment, chosen, options.output),
    late.length > 0 ? EXIT.unfinished : EXIT.clean,
  );
}

export const command = new Command('sweep')
  .summary('reconcile now, and show the result')
  .description(
    'Finds clusters, reads pull sources and makes a full pass over every cluster now, then shows the status.',
  )
  .argument('[cluster]', 'only this cluster')
  .addOption(option.onlyCluster().hideHelp())
  .addOption(option.takeOver())
  .option('--timeout <duration>', 'how long to wait for the passes (default: 10m)', option.duration)
  .addOption(option.stack())
  .addOption(option.output())
  .addHelpText(
    'after',
    option.examples('sweep', 'sweep edge-fra --take-over   # from the CLI or another deployment'),
  )
  .action((name: string | undefined, options: option.Options & { timeout?: number }) =>
    sweep(name, { timeout: 10 * MINUTE, ...options }),
  );
