import { createReadStream } from 'node:fs';
import { loadConfig } from '../config/load.ts';
import { MAX_INVENTORY_BYTES, readInventory } from '../inventory/files/read.ts';
import { emptyListing, keyIn, type Listing } from '../inventory/listing.ts';
import { aliasResolver, sourceSettings, type Config } from '../model/api/config.ts';
import type { InventoryRecord } from '../model/api/machine.ts';
import { groupBy } from '../util/lists.ts';
import { InputError, messageOf } from '../util/problem.ts';
import type { Options } from './options.ts';
import { note, progress } from './output/terminal.ts';

export async function readConfig(path: string | undefined): Promise<Config> {
  const { config, warnings } = await loadConfig(path);
  for (const warning of warnings) note(`warning: ${warning}`);
  return config;
}

/** Bad records are reported here, and the rest go on. */
export async function readListing({ inventory, source, cluster }: Options, config: Config): Promise<Listing> {
  if (inventory === undefined || inventory === false) return emptyListing();
  const spec = sourceSettings(config, source);
  const bytes = await readBytes(inventory);
  if (/^apiVersion: /m.test(bytes.toString('utf8', 0, 2000))) {
    throw new InputError(
      `${inventory} is a configuration or a Kubernetes object, not a list of machines; a configuration goes with -c`,
    );
  }
  const listing = readInventory(bytes, {
    name: inventory === '-' ? 'standard input' : inventory,
    source: { ...spec, cluster: cluster ?? spec.cluster },
    onProgress: (done, total) => progress('records read', done, total),
  });
  for (const { message } of listing.rejected.slice(0, 100)) note(`error: ${message}`);
  if (listing.rejected.length > 100) note(`error: and ${listing.rejected.length - 100} more bad records`);
  return listing;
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
