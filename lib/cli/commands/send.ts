import { Command } from 'commander';
import { uniq } from 'es-toolkit';
import pMap from 'p-map';
import type { Deployment } from '../../aws/deployment.ts';
import { resolveEvent } from '../../inventory/order.ts';
import { absentIds, keepUntold } from '../../inventory/stored.ts';
import { aliasResolver } from '../../model/api/config.ts';
import { machineIdOf, type MachineEvent } from '../../model/api/event.ts';
import { UNASSIGNED, type Machine } from '../../model/api/machine.ts';
import type { MachineRecord } from '../../model/stored/items.ts';
import { eventsFor, sendImport } from '../../operations/send.ts';
import { countBy, groupBy } from '../../util/lists.ts';
import { InputError } from '../../util/problem.ts';
import { didYouMean, plural, quote, someOf } from '../../util/text.ts';
import { findDeployment } from '../deployment.ts';
import { EXIT } from '../exit.ts';
import { notePruningLimit, readConfig, readListing } from '../inputs.ts';
import { stopOnSignal } from '../interruption.ts';
import * as option from '../options.ts';
import { note, print, printJson } from '../output/terminal.ts';

/** The deployment would only set them aside. */
function refuseIncomparable(events: MachineEvent[], records: Map<string, MachineRecord>): void {
  const differs = (event: MachineEvent): boolean => {
    const order = records.get(machineIdOf(event))?.order;
    return order !== undefined && 'version' in order !== (event.version !== undefined);
  };
  const ids = events.filter(differs).map(machineIdOf);
  if (ids.length === 0) return;
  throw new InputError(
    `nothing was sent: for ${someOf(ids)}, only one of the file and the stored record has a version; --force starts the order anew`,
  );
}

/** The events that say something new, and that the deployment will ignore. */
function losingEvents(
  events: MachineEvent[],
  records: Map<string, MachineRecord>,
  now: number,
): MachineEvent[] {
  return events.filter((event) => {
    const stored = records.get(machineIdOf(event));
    const resolution = stored && resolveEvent({ event, id: '', sentAt: now, place: 0 }, stored, now);
    return resolution?.verdict === 'superseded' && resolution.ignored;
  });
}

async function warnOfUnknownClusters({ clusters, rules }: Deployment, machines: Machine[]): Promise<void> {
  const known = (await clusters.all()).filter(({ binding }) => binding).map(({ name }) => name);
  const resolve = aliasResolver(await rules.current());
  for (const [name, count] of countBy(machines, ({ cluster = UNASSIGNED }) => resolve(cluster))) {
    const why =
      name === UNASSIGNED
        ? 'no cluster is named; see --cluster'
        : `the deployment knows no cluster ${quote(name)}${didYouMean(name, known)}`;
    if (!known.includes(name))
      note(`warning: ${plural(count, 'machine')} will be stored but not applied: ${why}`);
  }
}

async function send(options: option.Options & { force?: boolean }): Promise<void> {
  const { source, force, prune } = options;
  const deployment = await findDeployment(options);
  const read = await readListing(
    options,
    await (options.config ? readConfig(options.config) : deployment.rules.current()),
  );
  const records = await deployment.inventory.records(source);
  const { listing, warning } = force
    ? { listing: read }
    : keepUntold(read, records, options.cluster ? ['cluster'] : []);
  if (warning) note(`warning: ${warning}; --force sends the records as they are`);

  if (prune) notePruningLimit(listing);
  const deleted = uniq([...listing.deleted, ...(prune ? absentIds(listing, records) : [])]);
  const events = eventsFor({ ...listing, deleted }, { source, force });

  const imports = await pMap(
    groupBy(events, (event) => event.source),
    async ([name, some]) =>
      [some, name === source ? records : await deployment.inventory.records(name)] as const,
  );

  if (!force) for (const [some, stored] of imports) refuseIncomparable(some, stored);
  await warnOfUnknownClusters(deployment, listing.machines);
  const losing = imports.flatMap(([some, stored]) => losingEvents(some, stored, deployment.clock.now()));
  const signal = stopOnSignal();
  let sent = 0;
  for (const [some, stored] of imports) sent += await sendImport(deployment, some, stored, { signal });
  if (sent < events.length)
    throw new InputError(
      `interrupted after ${sent} of ${plural(events.length, 'event')}; send the file again to finish`,
    );

  const superseded = losing.map(machineIdOf);
  if (options.output === 'json')
    printJson({
      upserted: listing.machines.length,
      deleted: deleted.length,
      rejected: listing.rejected,
      superseded,
    });
  else
    print(
      `Sent ${plural(listing.machines.length, 'machine')}${deleted.length > 0 ? ` and ${plural(deleted.length, 'delete')}` : ''}.`,
    );
  if (losing.length > 0)
    note(
      `warning: this will not change ${someOf(superseded)}: the stored record has a later version or time; --force starts the order anew`,
    );
  // A saved event may well be old. A plain record is meant to count from now.
  if (losing.some(({ version, time }) => (version ?? time) === undefined)) process.exitCode = EXIT.unfinished;
  if (listing.rejected.length > 0) process.exitCode = EXIT.invalid;
}

export const command = new Command('send')
  .summary('send an inventory file to the event queue')
  .description(
    'Sends the machines of an inventory file to a deployment, as events. Those without a version or time of their own are ordered by the time of sending.',
  )
  .addOption(option.inventory().makeOptionMandatory())
  .addOption(option.format())
  .addOption(option.sheet())
  .addOption(option.source())
  .addOption(option.defaultCluster())
  .addOption(option.prune())
  .option('--force', "start each machine's order anew, and keep nothing of what is stored")
  .option('-c, --config <dir>', 'read the file with these Source documents, not the pushed ones')
  .addOption(option.stack())
  .addOption(option.output())
  .addHelpText(
    'after',
    option.examples('send -i machines.yaml', 'send -i export.csv --source netbox --prune'),
  )
  .action(send);
