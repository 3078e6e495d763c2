import { Command, InvalidArgumentError, Option } from 'commander';
import { sumBy, uniqBy } from 'es-toolkit';
import pMap from 'p-map';
import type { Deployment } from '../../aws/deployment.ts';
import { listNodes } from '../../kubernetes/nodes.ts';
import { LOSSES } from '../../model/api/rule.ts';
import type { ClusterEntry, MaintenanceRequest } from '../../model/stored/items.ts';
import { awaitPasses, chooseClusters } from '../../operations/control.ts';
import {
  chooseNodes,
  endMaintenance,
  readMaintenance,
  startMaintenance,
  withRequest,
  type Chosen,
  type ClusterMaintenance,
} from '../../operations/maintenance.ts';
import { previewOf } from '../../operations/preview.ts';
import { nodesMatching } from '../../plan/report/status.ts';
import { requestsByNode } from '../../sync/load-from-table.ts';
import { HOUR, MINUTE, SECOND } from '../../util/duration.ts';
import { InputError } from '../../util/problem.ts';
import { plural, printable, someOf } from '../../util/text.ts';
import { actorOf } from '../actor.ts';
import { connectorFor, forEachCluster } from '../clusters.ts';
import { findDeployment } from '../deployment.ts';
import { planFor } from '../engine.ts';
import { EXIT } from '../exit.ts';
import * as option from '../options.ts';
import { maintenanceLines } from '../output/maintenance.ts';
import { report } from '../output/report.ts';
import { note, paint, print, printJson, progress } from '../output/terminal.ts';

type Options = Omit<option.Options, 'cluster'> & { cluster?: string[]; rack?: string; selector?: string };
type StartOptions = Options & { reason: string; until?: number; allow?: string[] };

async function clustersOf(deployment: Deployment, { cluster }: Options): Promise<ClusterEntry[]> {
  const entries = await pMap(cluster ?? [undefined], (name) => chooseClusters(deployment, name));
  return uniqBy(entries.flat(), ({ name }) => name).filter(({ binding }) => cluster ?? binding);
}

const countChoices = (names: string[], { rack, selector }: Options): number =>
  [names[0], rack, selector].filter((one) => one !== undefined).length;

/** Sites share rack names and labels, so a choice reaches several clusters only if they are named. */
async function choose(deployment: Deployment, names: string[], options: Options): Promise<Chosen[]> {
  const { rack, selector, cluster, dryRun } = options;
  if (countChoices(names, options) !== 1)
    throw new InputError('name some nodes, or pass one of --rack and --selector');
  const entries = await clustersOf(deployment, options);
  if (selector !== undefined && !cluster && entries.length > 1)
    throw new InputError('a selector needs --cluster');
  const nodes = names.flatMap((name) => name.split(',')).filter(Boolean);
  const chosen =
    (dryRun && selector !== undefined && (await selectLive(deployment, entries, selector, options))) ||
    (await chooseNodes(deployment, entries, { nodes, rack, selector }));
  const clusters = chosen.map(({ entry }) => entry.name);
  if (!cluster && clusters.length > 1)
    throw new InputError(
      `that is in ${plural(clusters.length, 'cluster')}; if you mean them all, pass --cluster ${clusters.join()}`,
    );
  const strays = chosen.flatMap(({ withoutNode = [] }) => withoutNode);
  if (strays.length > 0) note(`warning: no node is known for ${someOf(strays)}`);
  return chosen;
}

/** A dry run that reaches the clusters asks them itself, so it needs no right to write. */
async function selectLive(
  deployment: Deployment,
  entries: ClusterEntry[],
  selector: string,
  options: Options,
): Promise<Chosen[] | undefined> {
  const reach = await connectorFor(options.kubeconfig, await deployment.rules.current());
  const all = await pMap(entries, async (entry) => {
    const api = await reach(entry.name)?.();
    return { entry, nodes: api ? nodesMatching(selector, await listNodes(api)) : [] };
  });
  return all.every(({ nodes }) => nodes.length > 0) ? all : undefined;
}

async function preview(
  deployment: Deployment,
  chosen: Chosen[],
  asked: Omit<MaintenanceRequest, 'nodes' | 'at'>,
  options: Options,
): Promise<void> {
  const reach = await connectorFor(options.kubeconfig, await deployment.rules.current());
  const results = await forEachCluster(
    chosen.map((one) => ({ ...one, name: one.entry.name })),
    async ({ name, entry, nodes }) => {
      const control = withRequest(entry.control, { ...asked, nodes, at: deployment.clock.now() });
      return planFor(previewOf(deployment, { ...entry, control }, { api: await reach(name)?.() }));
    },
  );
  report(results, {
    ...options,
    verb: 'to change',
    isUnfinished: ({ impact }) => impact.blocking !== undefined,
  });
}

const needsPerson = (clusters: ClusterMaintenance[]): boolean =>
  clusters.some(({ nodes, error }) => error ?? nodes.some(({ phase, hold }) => hold ?? phase === 'blocked'));

function show(clusters: ClusterMaintenance[], { output }: Options): void {
  if (needsPerson(clusters)) process.exitCode = EXIT.unfinished;
  if (output === 'json') return printJson({ clusters });
  const lines = clusters.flatMap(({ name, nodes, error }) => {
    const body = [
      ...maintenanceLines(nodes),
      ...(error ? [printable(`This may be out of date: ${error}`)] : []),
    ];
    return body.length > 0 ? [paint('bold', printable(name)), ...body.map((line) => `  ${line}`)] : [];
  });
  print(...(lines.length > 0 ? lines : ['No such node is in maintenance.']));
}

/** Stays until all are drained, one needs a person, or the time is up. */
async function follow(
  deployment: Deployment,
  chosen: { entry: ClusterEntry; nodes?: string[] }[],
  options: Options,
): Promise<void> {
  const { clock } = deployment;
  for (const giveUpAt = clock.now() + (options.timeout ?? HOUR); ; await clock.sleep(SECOND)) {
    const clusters = await readMaintenance(deployment, chosen);
    const all = clusters.flatMap(({ nodes }) => nodes);
    const total = Math.max(
      all.length,
      sumBy(chosen, ({ nodes = [] }) => nodes.length),
    );
    const drained = all.filter(({ phase }) => phase === 'drained').length;
    const isUnfinished = options.wait === true && (drained < total || total === 0);
    if (isUnfinished && total > 0 && !needsPerson(clusters) && clock.now() < giveUpAt) {
      const next =
        all.find(({ phase }) => phase === 'draining') ?? all.find(({ phase }) => phase === 'waiting');
      progress(
        next ? `drained; ${next.node} is ${next.phase}${next.detail ? `: ${next.detail}` : ''}` : 'drained',
        drained,
        total,
      );
      continue;
    }
    show(clusters, options);
    if (!isUnfinished) return;
    note(
      `error: ${drained} of ${plural(total, 'node')} drained${clock.now() < giveUpAt ? '' : ', and the time is up'}`,
    );
    process.exitCode = EXIT.unfinished;
    return;
  }
}

/** Until the pass has answered, the report says what was true before. */
async function answered(deployment: Deployment, requests: Map<string, number>): Promise<boolean> {
  const late = await awaitPasses(deployment, requests, { timeout: 3 * MINUTE });
  if (late.length === 0) return true;
  note(`error: it is stored, but no pass has taken it up in ${someOf(late)}; \`nodesync status\` says why`);
  process.exitCode = EXIT.unfinished;
  return false;
}

async function start(names: string[], options: StartOptions): Promise<void> {
  const { reason, until, allow = [] } = options;
  if (until !== undefined && until <= Date.now()) throw new InputError('--until is in the past');
  const deployment = await findDeployment(options);
  const chosen = await choose(deployment, names, options);
  const asked = { by: await actorOf(deployment), reason, until, allow };
  if (options.dryRun) return preview(deployment, chosen, asked, options);
  if (await answered(deployment, await startMaintenance(deployment, chosen, asked)))
    await follow(deployment, chosen, options);
}

async function end(names: string[], options: Options & { all?: boolean }): Promise<void> {
  const deployment = await findDeployment(options);
  const requested = ({ control }: ClusterEntry): string[] => [
    ...requestsByNode(control, deployment.clock.now()).keys(),
  ];
  if (options.all && countChoices(names, options) > 0)
    throw new InputError('--all takes no nodes, rack or selector');
  const chosen = options.all
    ? (await clustersOf(deployment, options)).map((entry) => ({ entry, nodes: requested(entry) }))
    : await choose(deployment, names, options);
  const ending = chosen
    .map(({ entry, nodes }) => ({ entry, nodes: requested(entry).filter((node) => nodes.includes(node)) }))
    .filter(({ nodes }) => nodes.length > 0);
  if (!(await answered(deployment, await endMaintenance(deployment, ending, await actorOf(deployment)))))
    return;

  const ended = ending.flatMap(({ entry, nodes }) => nodes.map((node) => ({ cluster: entry.name, node })));
  const clusters = (await readMaintenance(deployment, chosen)).filter(({ nodes }) => nodes.length > 0);
  if (clusters.length > 0) process.exitCode = EXIT.unfinished;
  if (options.output === 'json') return printJson({ ended, clusters });
  print(
    ended.length > 0
      ? printable(`Ended for ${someOf(ended.map(({ node }) => node))}.`)
      : 'No request was open there.',
  );
  if (clusters.length === 0) return;
  print(
    "These stay out. A rule's drain ends when the rule no longer matches, so change the machine's record.",
  );
  show(clusters, options);
}

async function status(names: string[], options: Options): Promise<void> {
  const deployment = await findDeployment(options);
  const chosen =
    countChoices(names, options) > 0
      ? await choose(deployment, names, options)
      : (await clustersOf(deployment, options))
          .filter((entry) => entry.status.maintenance)
          .map((entry) => ({ entry }));
  await follow(deployment, chosen, options);
}

function losses(text: string, earlier?: string[]): string[] {
  return option.list(text, earlier).map((typed) => {
    const loss = LOSSES.find((one) => one.toLowerCase() === typed.toLowerCase());
    if (!loss) throw new InvalidArgumentError(`Expected any of ${LOSSES.join(', ')}.`);
    return loss;
  });
}

export const command = new Command('maintenance')
  .summary('take nodes out for maintenance, and bring them back')
  .description('Drains nodes within the maintenance budget, shows how far that is, and brings them back.');

const subcommand = (name: string, description: string): Command =>
  command
    .command(name)
    .description(description)
    .argument('[nodes...]')
    .option('--rack <name>', 'the nodes of the machines in this rack')
    .option('-l, --selector <selector>', 'the nodes that have these labels now')
    .option('--cluster <names>', 'only in these clusters', option.list)
    .addOption(option.stack())
    .addOption(option.output());

const wait = (): Option => new Option('--wait', 'stay until all are empty');

subcommand('start', 'cordon and empty nodes, and edit no record')
  .requiredOption('--reason <text>', 'why, for `status` and the history', option.note)
  .option('--until <time>', 'bring them back then: a duration such as 4h, or a time', option.moment(1))
  .option('--allow <losses>', `also evict pods that have something to lose: ${LOSSES.join(', ')}`, losses)
  .addOption(new Option('--dry-run', 'show what it would do, and store nothing').conflicts('wait'))
  .addOption(option.kubeconfig())
  .addOption(option.verbose())
  .addOption(wait())
  .addOption(option.timeout('1h'))
  .addHelpText(
    'after',
    option.examples(
      "maintenance start --rack r7 --reason 'new PDU' --wait",
      'maintenance start w-1 w-2 --reason BIOS --until 4h',
    ),
  )
  .action(start);
subcommand('end', 'bring back what `start` took out').option('--all', 'end every request').action(end);
subcommand('status', 'show the nodes that are in maintenance, or wait for it')
  .addOption(wait())
  .addOption(option.timeout('1h'))
  .action(status);
