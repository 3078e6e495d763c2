import { Command } from 'commander';
import { createInterface } from 'node:readline/promises';
import { awaitPasses, chooseClusters, requestPasses } from '../../operations/control.ts';
import { MINUTE } from '../../util/duration.ts';
import { InputError } from '../../util/problem.ts';
import { didYouMean, plural, printable, quote } from '../../util/text.ts';
import { findDeployment } from '../deployment.ts';
import * as option from '../options.ts';
import { holdLines } from '../output/status.ts';
import { note, print, printJson } from '../output/terminal.ts';

async function confirmed(): Promise<boolean> {
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const answer = await terminal.question('Approve? [y/N] ');
  terminal.close();
  return /^y(es)?$/i.test(answer.trim());
}

async function approve(which: string | undefined, options: option.Options): Promise<void> {
  const deployment = await findDeployment(options);
  const clusters = await chooseClusters(deployment, options.cluster);
  const holds = clusters.flatMap(({ name, status: { hold } }) =>
    hold && [undefined, hold.id, name].includes(which) ? [{ cluster: name, ...hold }] : [],
  );
  if (holds.length === 0 && which !== undefined && !clusters.some(({ name }) => name === which)) {
    throw new InputError(
      `no cluster or held change is called ${quote(which)}${didYouMean(
        which,
        clusters.map(({ name }) => name),
      )}\nIf that was an id, it has changed or cleared; look at \`nodesync status\` again.`,
    );
  }
  const show = options.output === 'json' ? note : print;
  for (const hold of holds) {
    show(
      [
        printable(
          `${hold.cluster}: a change to ${plural(hold.nodes, 'node')} is held (${hold.id}): ${hold.cause}`,
        ),
        ...holdLines(hold),
      ].join('\n'),
    );
  }
  const isById = holds.some(({ id }) => id === which);
  if (holds.length > 0 && !isById && process.stdin.isTTY && !(await confirmed()))
    return note('Nothing was approved.');

  for (const { cluster, id } of holds) {
    const { hold } = await deployment.clusters.report(cluster);
    if (hold?.id !== id)
      throw new InputError(
        `the held change in ${cluster} has just changed; look at \`nodesync status\` again`,
      );
    await deployment.guard.approve(cluster, hold);
  }
  const requests = await requestPasses(
    deployment,
    holds.map(({ cluster }) => cluster),
  );
  await awaitPasses(deployment, requests, { timeout: MINUTE });
  if (options.output === 'json')
    printJson({ approved: holds.map(({ cluster, id, nodes }) => ({ cluster, id, nodes })) });
  else print(holds.length > 0 ? 'Approved.' : 'Nothing is held.');
}

export const command = new Command('approve')
  .summary('release a change that the guard holds')
  .description(
    'Releases exactly the held change that was shown. With its id, it refuses if that change is no longer the same.',
  )
  .argument('[id]', 'the id from `nodesync status`, or a cluster (default: every held change)')
  .addOption(option.onlyCluster())
  .addOption(option.stack())
  .addOption(option.output())
  .addHelpText('after', option.examples('approve 3fa91c07', 'approve edge-fra'))
  .action(approve);
