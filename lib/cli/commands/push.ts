import { Command, Option } from 'commander';
import type { Deployment } from '../../aws/deployment.ts';
import { loadConfig } from '../../config/load.ts';
import { holdsOf } from '../../fleet/rollback.ts';
import type { Config } from '../../model/api/config.ts';
import { awaitPasses, push, type Pushed } from '../../operations/control.ts';
import { SECOND, isoTime } from '../../util/duration.ts';
import { InputError } from '../../util/problem.ts';
import { plural, printable, someOf } from '../../util/text.ts';
import { findDeployment } from '../deployment.ts';
import { EXIT } from '../exit.ts';
import * as option from '../options.ts';
import { note, print, printJson, printLines, table } from '../output/terminal.ts';

type Options = option.Options & { now?: boolean; revision?: number; list?: boolean; allowEmpty?: boolean };

const ROLLBACK_WAIT = 15 * SECOND;

async function list({ rules }: Deployment, output: Options['output']): Promise<void> {
  const [stored, fleet] = await Promise.all([rules.revisions(), rules.fleet()]);
  const revisions = stored.map(({ number, at }) => ({
    revision: number,
    storedAt: isoTime(at),
    current: number === fleet.revision,
    pinned: fleet.pins.filter(([, revision]) => revision === number).map(([name]) => name),
  }));
  if (output === 'json') return printJson({ revisions });
  const rows = revisions.map(({ revision, storedAt, current, pinned }) => [
    String(revision),
    storedAt,
    current ? 'current' : printable(someOf(pinned)),
  ]);
  printLines(table([['REVISION', 'STORED', 'IN USE'], ...rows]));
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

async function run(options: Options): Promise<void> {
  if (options.list) return list(await findDeployment(options), options.output);
  if ((options.config ?? options.revision) === undefined)
    throw new InputError('pass -c DIR, --revision N or --list');
  const isRollback = options.revision !== undefined;
  const what = options.revision ?? (await readRules(options));
  const deployment = await findDeployment(options);
  const pushed = await push(deployment, what, options.now ?? isRollback);

  const { before, after } = pushed;
  const changed =
    before.movedAt !== after.movedAt && (before.revision !== after.revision || before.pins.length > 0);
  const waiting = after.pins.map(([name]) => name);
  const held = isRollback ? await holdsOfRollback(deployment, pushed) : [];
  if (held.length > 0) process.exitCode = EXIT.unfinished;
  if (options.output === 'json')
    return printJson({ revision: after.revision, changed, waiting, ...(isRollback && { held }) });
  print(
    `Revision ${after.revision} is in force${changed ? '' : ' already'}.`,
    ...(waiting.length > 0
      ? [
          printable(
            `${plural(waiting.length, 'cluster waits', 'clusters wait')} for a later wave: ${someOf(waiting)}`,
          ),
        ]
      : []),
    ...held.map(({ cluster, id, cause }) =>
      printable(
        `In ${cluster} a part of it is held, because ${cause}. If that is intended: nodesync approve ${id}`,
      ),
    ),
  );
}

export const command = new Command('push')
  .summary('put a configuration in force')
  .description('Checks a configuration, stores it as a revision, and puts it in force wave by wave.')
  .addOption(option.config())
  .option('--now', 'reach every cluster at once')
  .option('--allow-empty', 'push a folder with no documents, which drops every rule')
  .addOption(
    new Option('--revision <n>', 'go back to an earlier revision, at once')
      .argParser(option.wholeNumber)
      .conflicts('config'),
  )
  .addOption(new Option('--list', 'show the stored revisions').conflicts(['config', 'revision']))
  .addOption(option.stack())
  .addOption(option.output())
  .addHelpText('after', option.examples('push -c config', 'push --revision 12'))
  .action(run);
