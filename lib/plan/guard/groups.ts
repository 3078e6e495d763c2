// Sorts the changes that need a verdict into groups, each of which is judged by itself.
import type { Policy } from '../../model/api/policy.ts';
import { groupBy } from '../../util/lists.ts';
import { isClosing, type GuardedChange } from './guarded-change.ts';
import type { StandingHold } from './holds.ts';

export interface Group {
  /**
   * - `repair`: one rule's closings on a few nodes. Only other closings count against it.
   * - `undo`: takes back a recent change. Only harm to pods counts against it.
   * - `ordinary`: anything else.
   */
  kind: 'repair' | 'undo' | 'ordinary';
  changes: GuardedChange[];
  /** The hold that has these changes' key and rule. Its window stands still, and they stay in it if they are held. */
  hold?: StandingHold;
}

/** In the order of judging. Each group is judged as if those before it were written. */
export function groupChanges(
  changes: GuardedChange[],
  holds: StandingHold[],
  isUndo: (change: GuardedChange) => boolean,
  { minNodes }: Policy['guard'],
): Group[] {
  const holdOf = (change: GuardedChange): StandingHold | undefined =>
    holds.find(({ members }) => members.has(change)) ??
    holds.find(({ signatures }) => signatures.has(change.signature));
  const kept = holds.filter(({ stays }) => stays).flatMap(({ members }) => [...members.keys()]);
  const groups: Group[] = [];
  const rest = new Set(changes);
  const take = (kind: Group['kind'], some: GuardedChange[], hold?: StandingHold): void => {
    for (const change of some) rest.delete(change);
    if (some.length > 0) groups.push({ kind, changes: some, hold });
  };

  // A change that the inventory caused and that is held already does not become a rollback's.
  const undoes = changes.filter((change) => {
    const member = holdOf(change)?.members.get(change);
    return (
      change.disruptive && (member?.isUndo ?? ((!member || member.revision !== undefined) && isUndo(change)))
    );
  });
  for (const [hold, some] of groupBy(undoes, (change) => holds.find(({ members }) => members.has(change))))
    take('undo', some, hold);

  for (const closings of groupBy([...rest, ...kept].filter(isClosing), ({ rule }) => rule).values()) {
    const isFew =
      new Set(closings.filter(({ plan }) => !plan.isFirstSync).map(({ node }) => node)).size <= minNodes;
    const open = closings.filter((change) => rest.has(change) && !change.plan.isFirstSync);
    if (isFew) take('repair', open, open.map(holdOf).find(Boolean));
  }
  const ordinary = groupBy([...rest], holdOf);
  for (const hold of [...holds, undefined]) take('ordinary', ordinary.get(hold) ?? [], hold);
  return groups.sort((a, b) => Number(b.kind === 'repair') - Number(a.kind === 'repair'));
}
