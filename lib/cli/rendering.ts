import type { Listing } from '../inventory/listing.ts';
import type { Config } from '../model/api/config.ts';
import type { InventoryRecord } from '../model/api/machine.ts';
import { placeOf, placeRecords } from '../placement/placement.ts';
import { Rulebook, type Intent } from '../rules/intent.ts';
import { recordsByCluster } from './inputs.ts';

export interface Rendered {
  record: InventoryRecord;
  cluster: string | null;
  failureDomain?: string;
  intent: Intent;
}

/** Each machine's intent, in the order of the file. No cluster is asked. */
export function renderListing(listing: Listing, source: string, config: Config): Rendered[] {
  const byId = new Map<string, Rendered>();
  for (const [cluster, records] of recordsByCluster(listing, source, config)) {
    const rulebook = new Rulebook(config, cluster);
    const placement = placeRecords(rulebook, records);
    for (const record of records) {
      const place = placeOf(record.machine, placement);
      byId.set(record.machine.id, {
        record,
        cluster: cluster || null,
        failureDomain: place?.failureDomain,
        intent: rulebook.intentFor(record, place),
      });
    }
  }
  return listing.machines.flatMap(({ id }) => byId.get(id) ?? []);
}
