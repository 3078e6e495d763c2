// What the pull sources have in common.
import type { SourceSpec } from '../../model/api/source.ts';
import { quote, someOf } from '../../util/text.ts';
import { addVerdict, rejected, type RecordResult } from '../admit.ts';
import { absenceFrom, emptyListing, type Listing } from '../listing.ts';
import type { Snapshot } from './types.ts';

/** Verdicts by the source's own name for each record, such as `device-12`. */
export type Verdicts = Map<string, RecordResult>;

/** A Source that maps the id can give two records the same one. */
export function listingOf(verdicts: Verdicts): Listing {
  const claims = new Map<string | undefined, string[]>();
  for (const [place, { kind, id }] of verdicts) {
    if (kind !== 'machine' && kind !== 'rejected') continue;
    if (!claims.get(id)?.push(place)) claims.set(id, [place]);
  }
  const listing = emptyListing();
  for (const [place, verdict] of verdicts) {
    const claimants = claims.get(verdict.id) ?? [];
    if (verdict.kind === 'deleted' && claimants.length > 0) continue;
    const isShared = verdict.kind === 'machine' && claimants.length > 1;
    const settled = isShared
      ? rejected(`duplicate id ${quote(verdict.id)}: ${someOf(claimants)}`, verdict.id)
      : verdict;
    addVerdict(listing, settled, () => place);
  }
  return listing;
}

/** Reads the doubtful records again: just those, unless the source does not know them by our ids. */
export function confirmer(
  source: SourceSpec,
  reread: { all: () => Promise<Verdicts>; some: (ids: string[]) => Promise<Verdicts> },
): Snapshot['confirmGone'] {
  return async (ids) => {
    if (ids.length === 0) return [];
    return ids.filter(absenceFrom(listingOf(await (source.fields?.id ? reread.all() : reread.some(ids)))));
  };
}
