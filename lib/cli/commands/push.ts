import { Command, Option } from 'commander';
import { execFile } from 'node:child_process';
import { stat } from 'node:fs/promises';
import { basename, dirname } from 'node:path';
import { promisify } from 'node:util';
import type { Deployment } from '../../aws/deployment.ts';
import { loadConfig } from '../../config/load.ts';
import { holdsOf } from '../../fleet/rollback.ts';
import type { Config } from '../../model/api/config.ts';
import { awaitPasses } from '../../operations/control.ts';
import { describeRollback, push, type PushOptions, type Pushed } from '../../operations/push.ts';
import { SECOND, isoTime } from '../../util/duration.ts';
import { InputError } from '../../util/problem.ts';
import { plural, printable, someOf } from '../../util/text.ts';
import { actorOf } from '../actor.ts';
import { findDeployment } from '../deployment.ts';
import { EXIT } from '../exit.ts';
import { awaitLanding } from '../landing.ts';
import * as option from '../options.ts';
import { documentLines } from '../output/documents.ts';
import { note, paint, printJson, printLines, table } from '../output/terminal.ts';

type Options = option.Options &
  PushOptions & { now?: boolean; revision?: number; list?: boolean; allowEmpty?: boolean };

const ROLLBACK_WAIT = 15 * SECOND;

async function list({ rules }: Deployment, output: Options['output']): Promise<void> {
  const [stored, fleet] = await Promise.all([rules.revisions(), rules.fleet()]);
  const revisions = stored.map(({ number, at, by = null, commit = null, message = null }) => {
    const rollback = fleet.rolledBack?.find(({ revision }) => revision === number);
    return {
      revision: number,
      storedAt: isoTime(at),
      current: number === fleet.revision,
      pinned: fleet.pins.filter(([, revision]) => revision === number).map(([name]) => name),
      rolledBack: rollback !== undefined,
      blocked: rollback?.isBlocked ?? false,
      by,
      commit,
      message,
    };
  });
  if (output === 'json') return printJson({ revisions });
  const rows = revisions.map(({ revision, storedAt, current, pinned, rolledBack, blocked, ...origin }) => {
    const use = current
      ? 'current'
      : someOf(pinned) || (blocked ? 'blocked' : rolledBack ? 'rolled back' : '');
    return [String(revision), storedAt, use, origin.by, origin.commit, origin.message].map((cell) =>
      printable(cell ?? ''),
    );
  });
  printLines(table([['REVISION', 'STORED', 'IN USE', 'BY', 'COMMIT', 'MESSAGE'], ...rows]));
}

/** Undefined outside a Git checkout. */
async function commitOf(path: string): Promise<string | undefined> {
  const [cwd, files] = (await stat(path)).isDirectory() ? [path, '.'] : [dirname(path), basename(path)];
  const git = async (...args: string[]): Promise<string> =>
    (await promisify(execFile)('git', args, { cwd })).stdout.trim();
  try {
    const [commit, edits] = await Promise.all([
      git('rev-parse', '--short=12', 'HEAD'),
      git('status', '--porcelain', '--', files),
    ]);
    return edits ? `${commit}-dirty` : commit;
  } catch {
    return undefined;
  }
}

/** An empty folder is more often a wrong path or a failed checkout than a wish to drop every rule. */
async function readRules({ config: path, allowEmpty }: Options): Promise<Config> {
  const { config, warnings, documents } = await loadConfig(path);
  if (documents === 0 && !allowEmpty)
    throw new InputError(
      `nothing was pushed: ${path ?? ''} holds no documents; to drop every rule, pass --allow-empty`,
    );
  for (const warning of warnings) note(`warning: ${warning}`);
  return config;
}

/** Waits a moment for a rollback's passes, and returns the holds that it has run into. */
async function holdsOfRollback(
  deployment: Deployment,
  { after, requests }: Pushed,
): Promise<{ cluster: string; id: string; cause: string }[]> {
  const late = await awaitPasses(deployment, requests, { timeout: ROLLBACK_WAIT });
  if (late.length > 0) note(`Still being carried out in ${someOf(late)}; \`nodesync status\` shows how far.`);
  return (await deployment.clusters.all()).flatMap(({ name, status }) =>
    holdsOf(status)
      .filter(({ revisions }) => revisions?.includes(after.revision))
      .map(({ id, cause }) => ({ cluster: name, id, cause })),
  );
}

function describe({ after, changes }: Pushed, changed: boolean, dryRun = false): string[] {
  const later = after.pins.map(([name]) => name);
  const kubelets = after.kubeletPins?.map(([name]) => name) ?? [];
  const state = dryRun && changed ? 'would be in force' : `is in force${changed ? '' : ' already'}`;
  const lines = [
    `Revision ${after.revision} ${state}${later.length > 0 ? ' in the first wave' : ''}.`,
    later.length > 0 &&
      `${plural(later.length, 'cluster waits', 'clusters wait')} for a later wave: ${someOf(later)}`,
    kubelets.length > 0 &&
      `A kubelet change still goes through the waves by itself, and has yet to reach ${someOf(kubelets)}.`,
    dryRun && 'Nothing was stored. `nodesync plan -c` shows what it would do to the nodes.',
  ];
  return [
    ...(dryRun ? documentLines(changes, paint) : []),
    ...lines.filter((line) => line !== false).map(printable),
  ];
}

async function run(options: Options): Promise<void> {
  if (options.list) return list(await findDeployment(options), options.output);
  const { config: path, message, block, force, dryRun } = options;
  if ((path ?? options.revision) === undefined) throw new InputError('pass -c DIR, --revision N or --list');
  const isRollback = options.revision !== undefined;
  if (block && !isRollback)
    throw new InputError('--block goes with --revision N, and blocks what that backs out of');
  const what = options.revision ?? (await readRules(options));
  const deployment = await findDeployment(options);
  const [by, commit] = await Promise.all([actorOf(deployment), options.commit ?? (path && commitOf(path))]);
  const pushed = await push(deployment, what, options.now ?? isRollback, {
    by,
    commit,
    message,
    block,
    force,
    dryRun,
  });
  for (const one of pushed.putBack) note(`warning: this puts back the changes of ${describeRollback(one)}`);
  for (const { rollback, fields, documents } of pushed.partlyBack)
    note(
      `warning: this puts back a part of ${describeRollback(rollback)}: ${someOf(fields) || someOf(documents)}`,
    );
  if (block && !pushed.after.rolledBack?.some(({ to }) => to === what))
    note('warning: nothing is blocked, since no other revision was in force within the last day');
  await conclude(deployment, pushed, options);
}

async function conclude(deployment: Deployment, pushed: Pushed, options: Options): Promise<void> {
  const { before, after, changes, putBack } = pushed;
  const { dryRun, output } = options;
  const changed = before.revision !== after.revision || before.pins.length !== after.pins.length;
  const held =
    options.revision !== undefined && !dryRun ? await holdsOfRollback(deployment, pushed) : undefined;
  if (held?.length) process.exitCode = EXIT.unfinished;
  const holdLines = (held ?? []).map(({ cluster, id, cause }) =>
    printable(
      `In ${cluster} a part of it is held, because ${cause}. If that is intended: nodesync approve ${id}`,
    ),
  );
  if (output !== 'json') printLines([...describe(pushed, changed, dryRun), ...holdLines]);

  const isRepeated = before.revision === after.revision;
  // A fix that is pushed again with --now does not wait for the kubelet change that it overtakes.
  const overtakes = changed && after.kubeletPins !== undefined;
  const concerns = {
    withKubelet: pushed.changesKubelets || (isRepeated && !overtakes),
    withDrains: pushed.changesDrains || isRepeated,
  };
  const landing = options.wait && (await awaitLanding(deployment, after.revision, concerns, options));
  if (output !== 'json') return;
  const waiting = after.pins.map(([name]) => name);
  printJson({
    revision: after.revision,
    changed,
    waiting,
    held,
    changes,
    putBack: putBack.map(({ revision }) => revision),
    ...landing,
  });
}

export const command = new Command('push')
  .summary('put a configuration in force')
  .description('Checks a configuration, stores it as a revision, and puts it in force wave by wave.')
  .addOption(option.config())
  .addOption(option.message())
  .option('--commit <id>', "for the history (default: the folder's Git commit)", option.note)
  .option('--now', 'reach every cluster at once')
  .option('--allow-empty', 'push a folder with no documents, which drops every rule')
  .addOption(new Option('--dry-run', 'show what would be pushed, and store nothing').conflicts('wait'))
  .option('--wait', 'stay until it has landed everywhere, or cannot go on')
  .addOption(option.timeout('30m'))
  .addOption(
    new Option('--revision <n>', 'go back to an earlier revision, at once')
      .argParser(option.wholeNumber)
      .conflicts('config'),
  )
  .option('--block', 'with --revision: refuse later pushes that put back what this backs out of')
  .option('--force', 'push what was blocked')
  .addOption(new Option('--list', 'show the stored revisions').conflicts(['config', 'revision']))
  .addOption(option.stack())
  .addOption(option.output())
  .addHelpText(
    'after',
    option.examples("push -c config -m 'Taint the GPU nodes' --wait", 'push --revision 12 --block'),
  )
  .action(run);
