import { Command } from 'commander';
import { holdsOf } from '../../fleet/rollback.ts';
import type { ClusterEntry } from '../../model/stored/items.ts';
import { approve, heldAgain, prepareReleases, type Part, type Release } from '../../operations/approve.ts';
import { awaitPasses, chooseClusters } from '../../operations/control.ts';
import { MINUTE } from '../../util/duration.ts';
import { InputError } from '../../util/problem.ts';
import { didYouMean, plural, printable, quote, someOf } from '../../util/text.ts';
import { actorOf } from '../actor.ts';
import { findDeployment } from '../deployment.ts';
import { EXIT } from '../exit.ts';
import * as option from '../options.ts';
import { holdLines } from '../output/status.ts';
import { confirmed, note, print, printJson } from '../output/terminal.ts';

interface Options extends option.Options, Pick<Part, 'selector' | 'revision'> {
  node?: string[];
  key?: string[];
  rule?: string[];
  all?: boolean;
}

function chooseHolds(
  clusters: ClusterEntry[],
  which: string | undefined,
): { entry: ClusterEntry; id: string }[] {
  const all = clusters.flatMap((entry) => holdsOf(entry.status).map(({ id }) => ({ entry, id })));
  const chosen = all.filter(({ entry, id }) => [undefined, id, entry.name].includes(which));
  const names = clusters.map(({ name }) => name);
  if (chosen.length > 0 || which === undefined || names.includes(which)) return chosen;
  throw new InputError(
    `no cluster or held change is called ${quote(which)}${didYouMean(which, names)}\n` +
      'If that was an id, it has changed or cleared; look at `nodesync status` again.',
  );
}

function releaseLines({ cluster, hold, nodes, left }: Release): string[] {
  return [
    printable(`${cluster}: a change to ${plural(hold.nodes, 'node')} is held (${hold.id}): ${hold.cause}`),
    ...holdLines(hold),
    ...(left > 0
      ? [
          printable(
            `  This releases a part, on ${someOf(nodes)}. ${plural(left, 'change stays', 'changes stay')} held.`,
          ),
        ]
      : []),
  ];
}

/** In a script, `approve $ID` with an empty variable arrives as a bare `approve`, and there is nobody to ask. */
async function mayApprove(which: string | undefined, { all, cluster }: Options): Promise<boolean> {
  if (all) return true;
  if (process.stdin.isTTY) return confirmed('Approve?');
  if ((which ?? cluster) !== undefined) return true;
  throw new InputError("nothing was approved: without a terminal, pass a hold's id, a cluster or --all");
}

async function run(which: string | undefined, options: Options): Promise<void> {
  if (which?.trim() === '')
    throw new InputError('the id is empty; `nodesync status` shows the id of each hold');
  const part = {
    nodes: options.node,
    selector: options.selector,
    keys: options.key,
    rules: options.rule,
    revision: options.revision,
  };
  const deployment = await findDeployment(options);
  const chosen = chooseHolds(await chooseClusters(deployment, options.cluster), which);
  const releases = await prepareReleases(deployment, chosen, part);
  for (const release of releases)
    (options.output === 'json' ? note : print)(releaseLines(release).join('\n'));
  const isById = chosen.some(({ id }) => id === which);
  if (releases.length > 0 && !isById && !(await mayApprove(which, options)))
    return note('Nothing was approved.');

  const by = releases.length > 0 ? await actorOf(deployment) : '';
  await awaitPasses(deployment, await approve(deployment, releases, by, options.message), {
    timeout: MINUTE,
  });
  const approved = releases.map(({ cluster, hold, nodes, left }) => ({
    cluster,
    id: hold.id,
    nodes: nodes.length,
    left,
    by,
  }));
  if (options.output === 'json') printJson({ approved });
  else print(releases.length > 0 ? 'Approved.' : 'Nothing is held.');

  const again = await heldAgain(deployment, releases);
  if (again.length === 0) return;
  note(
    `error: some of it would now do more harm than was shown, and is held again as ${someOf(again)}; see \`nodesync status\``,
  );
  process.exitCode = EXIT.unfinished;
}

export const command = new Command('approve')
  .summary('release a change that the guard holds')
  .description(
    'Releases exactly the held change that was shown, or a part of it. With its id, it refuses if that change is no longer the same.',
  )
  .argument('[id]', 'the id from `nodesync status`, or a cluster (default on a terminal: every held change)')
  .option('--all', 'every held change, without asking')
  .option('--node <names>', 'only on these nodes', option.list)
  .option(
    '--selector <selector>',
    'only on nodes with these labels, such as rack=r7',
    (text, earlier?: string) => (earlier === undefined ? text : `${earlier},${text}`),
  )
  .option(
    '--key <keys>',
    'only changes to these labels, annotations or taints, or to the cordon, drain or kubelet',
    option.list,
  )
  .option('--rule <names>', 'only what these rules ask for', option.list)
  .option('--revision <n>', 'only what this rule revision caused', option.wholeNumber)
  .addOption(option.onlyCluster())
  .addOption(option.message())
  .addOption(option.stack())
  .addOption(option.output())
  .addHelpText(
    'after',
    option.examples(
      'approve 3fa91c07',
      'approve 3fa91c07 --selector example.com/rack=r7',
      'approve edge-fra --rule location',
    ),
  )
  .action(run);
