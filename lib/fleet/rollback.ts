// `push --revision` takes back what later revisions did, and the guard lets that through unless it harms pods.
// Equal content reuses a revision's number, so numbers say nothing about order, and these logs do.
import { uniq } from 'es-toolkit';
import type { FleetState } from '../model/stored/items.ts';
import type { ClusterStatus, Hold } from '../model/stored/status.ts';
import { DAY } from '../util/duration.ts';

/** How long ago a revision may have been in force for a return to it to count as an undo. */
const UNDO_LIFE = DAY;
const MOST_LOGGED = 20;

const recent = <T extends { until: number }>(log: T[], now: number): T[] =>
  log.filter(({ until }) => until > now - UNDO_LIFE).slice(-MOST_LOGGED);

/** The fleet's log after a push of this revision. */
export function logPush(
  fleet: FleetState,
  revision: number,
  isRollback: boolean,
  now: number,
): Pick<FleetState, 'left' | 'rollback'> {
  const isSame = revision === fleet.revision;
  const left = recent(
    [...(fleet.left ?? []), ...(isSame ? [] : [{ revision: fleet.revision, until: now }])],
    now,
  );
  if (!isRollback) return { left, rollback: isSame ? fleet.rollback : undefined };
  const since = left.slice(left.findLastIndex((one) => one.revision === revision) + 1);
  return { left, rollback: { at: now, from: uniq(since.map((one) => one.revision)) } };
}

export const holdsOf = ({ holds, hold }: ClusterStatus): Hold[] => holds ?? (hold ? [hold] : []);

/** Release 1 did not store a hold's keys, so any change may be one of them. */
export const heldKeysOf = (status: ClusterStatus): string[] =>
  holdsOf(status).flatMap(({ keys = ['*'] }) => keys);

/** The revisions that a cluster was on within a day, once it has moved to `revision`. The latest is last. */
export function pastRevisions(
  status: ClusterStatus,
  revision: number | undefined,
  now: number,
): NonNullable<ClusterStatus['past']> {
  const leaving = status.revision === undefined || status.revision === revision ? [] : [status.revision];
  return recent(
    [
      ...(status.past ?? []),
      ...leaving.map((one) => ({ revision: one, until: now, heldKeys: heldKeysOf(status) })),
    ],
    now,
  );
}

/** The rollback that a cluster has yet to carry out, if the revision that it returns to was in force there. */
export function openRollback(
  { rollback, revision }: FleetState,
  status: ClusterStatus,
  now: number,
): { from: number[]; heldKeys: string[] } | undefined {
  if (!rollback || rollback.at === status.rolledBackAt || rollback.at < now - UNDO_LIFE) return undefined;
  const past = pastRevisions(status, revision, now).findLast((one) => one.revision === revision);
  // A cluster that never finished a pass under the bad revision is still on the good one.
  const neverLeft = status.revision === revision && (status.revisionSince ?? 0) < rollback.at;
  return (past ?? neverLeft)
    ? { from: rollback.from, heldKeys: past?.heldKeys ?? heldKeysOf(status) }
    : undefined;
}
