import { describeSetting } from '../../rules/intent.ts';
import { countBy } from '../../util/lists.ts';
import { kindOf, type SettingId } from '../../model/stored/ownership.ts';
import type { Hold } from '../../model/stored/status.ts';
import { quote } from '../../util/text.ts';
import type { Proposal } from '../guard/limits.ts';

interface Described {
  id: string;
  before?: string;
  after?: string;
}

/** `label example.com/rack: "r1" -> "r2"`. */
export function describeValues({ id, before, after }: Described): string {
  const setting = describeSetting(id as SettingId);
  const values = [...new Set([before, after])].filter((value) => value !== undefined);
  const isBare = kindOf(id as SettingId) === 'cordon' || values.every((value) => value === '');
  return isBare ? setting : `${setting}: ${values.map(quote).join(' -> ')}`;
}

export const describeChange = (change: Described & { action: string }): string =>
  `${change.action} ${describeValues(change)}`;

/** The commonest changes among the held ones. */
export function describeHeld(held: Proposal[]): Hold['changes'] {
  const changes = held.flatMap((proposal) => proposal.changes);
  return [...countBy(changes, ({ action, id, reason }) => `${action} ${describeSetting(id)} (${reason})`)]
    .sort((a, b) => b[1] - a[1])
    .slice(0, 10)
    .map(([change, nodes]) => ({ change, nodes }));
}
