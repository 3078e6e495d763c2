// Keys that must be absent, whoever set them: a rule's `removeLabels` and `removeTaints`, and exclusive prefixes.
import { taintEffectSchema } from '../model/api/machine.ts';
import type { RuleSpec } from '../model/api/rule.ts';
import { isSetWhereAbsent, reservedFor } from '../model/k8s/keys.ts';
import type { SettingId } from '../model/stored/ownership.ts';
import { globMatcher } from '../util/text.ts';

export type Removal = (id: SettingId) => boolean;

/** Patterns for setting ids. A taint is named by its key, with or without an effect. */
export function removalPatterns({
  removeLabels = [],
  removeTaints = [],
}: Pick<RuleSpec, 'removeLabels' | 'removeTaints'>): SettingId[] {
  return [
    ...removeLabels.map((key): SettingId => `label:${key}`),
    ...removeTaints.flatMap((key) =>
      (key.includes(':') ? [key] : taintEffectSchema.options.map((effect) => `${key}:${effect}`)).map(
        (one): SettingId => `taint:${one}`,
      ),
    ),
  ];
}

/** It never takes a reserved key, and the zone or the control-plane role only by its exact name. */
export function compileRemoval(patterns: SettingId[]): Removal | undefined {
  if (patterns.length === 0) return undefined;
  const [matches, exact] = [globMatcher(patterns), new Set(patterns)];
  return (id) => matches(id) && !reservedFor(id) && (!isSetWhereAbsent(id) || exact.has(id));
}

/** A bare domain means that domain, not also example.community. */
export const prefixPattern = (prefix: string): SettingId =>
  `label:${/^[^/]+\.\w+$/.test(prefix) ? `${prefix}/` : prefix.replace(/\*$/, '')}*`;
