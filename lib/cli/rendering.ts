import { Rulebook, type Intent } from '../rules/intent.ts';
import type { Listing } from '../inventory/listing.ts';
import type { Config } from '../model/api/config.ts';
import type { Member } from '../model/api/machine.ts';
import { placeOf, placePools, poolsOf } from '../placement/placement.ts';
import { membersByCluster } from './inputs.ts';

export interface Rendered {
  member: Member;
  cluster: string | null;
  failureDomain?: string;
  intent: Intent;
}

/** Each machine's intent, in the order of the file. No cluster is asked. */
export function renderListing(listing: Listing, source: string, config: Config): Rendered[] {
  const byId = new Map<string, Rendered>();
  for (const [cluster, members] of membersByCluster(listing, source, config)) {
    const rulebook = new Rulebook(config, cluster);
    const placement = placePools(
      rulebook.cluster,
      poolsOf(config, rulebook.cluster),
      members.map(({ machine }) => machine),
      new Map(),
    );
    for (const member of members) {
      const place = placeOf(member.machine, placement);
      byId.set(member.machine.id, {
        member,
        cluster: cluster || null,
        failureDomain: place?.failureDomain,
        intent: rulebook.intentFor(member, place),
      });
    }
  }
  return listing.machines.flatMap(({ id }) => byId.get(id) ?? []);
}
