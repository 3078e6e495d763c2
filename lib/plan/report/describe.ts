import { kindOf, type SettingId } from '../../model/stored/ownership.ts';
import { describeSetting } from '../../rules/settings.ts';
import { quote } from '../../util/text.ts';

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
