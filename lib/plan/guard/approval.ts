import type { Approval, StoredHold } from '../../model/stored/guard.ts';
import { groupBy } from '../../util/lists.ts';
import { fingerprintOf, type GuardedChange } from './guarded-change.ts';
import { harmKey, type Harm } from './harm.ts';

/** By change: who approved it, or empty text if nobody is on record. */
export function approvedAmong(
  changes: GuardedChange[],
  approval: Approval,
  holds: StoredHold[],
): Map<GuardedChange, string> {
  const approvers = new Map(approval.fingerprints.map((fingerprint) => [fingerprint, '']));
  for (const { name, fingerprints } of approval.by ?? [])
    for (const one of fingerprints) approvers.set(one, name);
  const ids = new Set(approval.ids);
  const holdOf = new Map(
    holds.flatMap((hold) => hold.changes.map(({ node, id }) => [`${node} ${id}`, hold])),
  );

  const approved = new Map<GuardedChange, string>();
  for (const [node, some] of groupBy(changes, (change) => change.node)) {
    const shown = some.filter(({ id }) => ids.has(id));
    // The `approve` of release 1 has one fingerprint for all of a node's changes in a hold.
    const byHold = groupBy(some, ({ id }) => holdOf.get(`${node} ${id}`)).values();
    const together = [
      shown,
      ...byHold,
      ...[shown, some].map((list) => list.filter(({ disruptive }) => disruptive)),
    ];
    for (const part of [...some.map((change) => [change]), ...together.filter(({ length }) => length > 1)]) {
      const approver = approvers.get(fingerprintOf(node, part));
      if (approver === undefined) continue;
      for (const change of part) approved.set(change, approver);
    }
  }
  return approved;
}

/** Release 1 showed no pods, so its approvals cover whatever they do. */
export const isCovered = (harm: Harm, { harm: shown }: Approval): boolean =>
  !shown || harm.pods <= (shown[harmKey(harm)] ?? 0);
