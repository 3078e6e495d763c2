import { Command, Option } from 'commander';
import type { Deployment } from '../../aws/deployment.ts';
import { push } from '../../operations/control.ts';
import { isoTime } from '../../util/duration.ts';
import { InputError } from '../../util/problem.ts';
import { plural, printable, someOf } from '../../util/text.ts';
import { findDeployment } from '../deployment.ts';
import { readConfig } from '../inputs.ts';
import * as option from '../options.ts';
import { print, printJson, printLines, table } from '../output/terminal.ts';

type Options = option.Options & { now?: boolean; revision?: number; list?: boolean };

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

async function run(options: Options): Promise<void> {
  if (options.list) return list(await findDeployment(options), options.output);
  if ((options.config ?? options.revision) === undefined)
    throw new InputError('pass -c DIR, --revision N or --list');
  const what = options.revision ?? (await readConfig(options.config));
  const [before, after] = await push(
    await findDeployment(options),
    what,
    options.now ?? options.revision !== undefined,
  );

  const changed =
    before.movedAt !== after.movedAt && (before.revision !== after.revision || before.pins.length > 0);
  const waiting = after.pins.map(([name]) => name);
  if (options.output === 'json') return printJson({ revision: after.revision, changed, waiting });
  print(
    changed ? `Revision ${after.revision} is in force.` : `Revision ${after.revision} is in force already.`,
  );
  if (waiting.length > 0)
    print(
      printable(
        `${plural(waiting.length, 'cluster waits', 'clusters wait')} for a later wave: ${someOf(waiting)}`,
      ),
    );
}

export const command = new Command('push')
  .summary('put a configuration in force')
  .description('Checks a configuration, stores it as a revision, and puts it in force wave by wave.')
  .addOption(option.config())
  .option('--now', 'reach every cluster at once')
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
