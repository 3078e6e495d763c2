import { createReadStream } from 'node:fs';
import { VARIABLES } from '../aws/settings.ts';
import { loadConfig } from '../config/load.ts';
import { MAX_INVENTORY_BYTES } from '../inventory/files/limits.ts';
import { readFile } from '../inventory/files/read.ts';
import { caseWarnings } from '../inventory/letter-case.ts';
import { emptyListing, keyIn, pruningLimit, type Listing } from '../inventory/listing.ts';
import { aliasResolver, sourceSettings, type Config } from '../model/api/config.ts';
import type { InventoryRecord } from '../model/api/machine.ts';
import { rulesOf } from '../rules/intent.ts';
import { groupBy } from '../util/lists.ts';
import { InputError, messageOf } from '../util/problem.ts';
import { plural, quote, someOf } from '../util/text.ts';
import type { Options } from './options.ts';
import { note, progress } from './output/terminal.ts';

export const namesDeployment = ({ stack }: Options): boolean =>
  Boolean(stack ?? process.env[VARIABLES.table] ?? process.env.NODESYNC_STACK);

export async function readConfig(path: string | undefined): Promise<Config> {
  const { config, warnings } = await loadConfig(path);
  for (const warning of warnings) note(`warning: ${warning}`);
  return config;
}

/** Names the format that it chose. Bad records are reported here, and the rest go on. */
export async function readListing(options: Options, config: Config): Promise<Listing> {
  const { inventory, source } = options;
  if (inventory === undefined || inventory === false) return emptyListing();
  const spec = sourceSettings(config, source);
  const { cluster = spec.cluster, format = spec.format, sheet = spec.sheet } = options;
  const name = inventory === '-' ? 'standard input' : inventory;
  const listing = await readFile(await readBytes(inventory), {
    name,
    source: { ...spec, cluster, format, sheet },
    sourceName: source,
    onProgress: (done, total) => progress('records read', done, total),
  }).catch((thrown: unknown) => {
    noteUnusedSources(source, config);
    throw thrown;
  });
  note(
    `Read ${name} as ${listing.title} (--format ${listing.format}): ${plural(listing.machines.length, 'machine')}.`,
  );
  for (const warning of listing.warnings ?? []) note(`warning: ${warning}`);
  noteUncopied(listing, config);
  for (const warning of caseWarnings(listing.machines, config)) note(`warning: ${warning}`);
  if (listing.machines.length === 0) noteUnusedSources(source, config);
  for (const { message } of listing.rejected.slice(0, 100)) note(`error: ${message}`);
  if (listing.rejected.length > 100) note(`error: and ${listing.rejected.length - 100} more bad records`);
  return listing;
}

export function notePruningLimit(listing: Listing): void {
  const limit = pruningLimit(listing);
  if (limit) note(`warning: ${limit}`);
}

/** A machine's own labels and taints reach its node only through a rule. */
function noteUncopied({ machines }: Listing, config: Config): void {
  const rules = rulesOf(config);
  const isRead = (field: string): boolean =>
    rules.some(({ facts }) => facts.some((fact) => fact.startsWith(field)));
  const warn = (field: 'labels' | 'taints', setting: string): void => {
    const count = machines.filter((machine) => Object.keys(machine[field] ?? {}).length > 0).length;
    if (count > 0 && !isRead(field))
      note(
        `warning: the ${field} of ${plural(count, 'machine')} reach no node, since no rule has ${setting}`,
      );
  };
  if (!rules.some(({ copiesLabel }) => copiesLabel) && config.kubeletFiles.length === 0)
    warn('labels', 'copyLabels');
  if (!rules.some(({ copiesTaint }) => copiesTaint)) warn('taints', 'copyTaints');
}

/** A Source reads a file only under its own name, which is easy to forget. */
function noteUnusedSources(source: string, { sources }: Config): void {
  const names = sources.map(({ name }) => name);
  if (names.length > 0 && !names.includes(source))
    note(
      `warning: no Source is named ${quote(source)}; to read the file with ${someOf(names)}, pass --source NAME`,
    );
}

async function readBytes(path: string): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of path === '-'
      ? process.stdin
      : createReadStream(path, { highWaterMark: 1 << 22 })) {
      chunks.push(chunk as Buffer);
      size += (chunk as Buffer).length;
      // The reader names the limit.
      if (size > MAX_INVENTORY_BYTES) break;
    }
  } catch (thrown) {
    throw new InputError(`cannot read the inventory ${path}: ${messageOf(thrown)}`);
  }
  return Buffer.concat(chunks);
}

/** By the cluster's real name; machines that name none are under `otherwise`. */
export function recordsByCluster(
  listing: Listing,
  source: string,
  config: Config,
  otherwise = '',
): Map<string, InventoryRecord[]> {
  const resolve = aliasResolver(config);
  const records = listing.machines.map((machine) => ({ key: keyIn(listing, source, machine.id), machine }));
  return groupBy(records, ({ machine }) => resolve(machine.cluster ?? otherwise));
}
