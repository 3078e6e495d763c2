import type { Named } from '../model/api/config.ts';
import type { RuleSpec } from '../model/api/rule.ts';
import { CORDON, taintId, type SettingId } from '../model/stored/ownership.ts';
import { hashValue, isRecord } from '../util/hash.ts';
import { globMatcher } from '../util/text.ts';
import { compileMatch, type Matcher } from './match.ts';
import { compileText, compileValue, constant, type Template } from './template.ts';

export interface RuleSetting {
  id: SettingId;
  template: Template<string>;
  once?: boolean;
}

export interface KubeletLeaf {
  path: string[];
  template: Template<unknown>;
}

/** A NodeRule, ready to run. */
export interface Rule extends Matcher {
  name: string;
  /** The name and where it is defined, as messages and `explain` show it. */
  title: string;
  priority: number;
  settings: RuleSetting[];
  copies?: (label: string) => boolean;
  kubelet: KubeletLeaf[];
  uncheckedKubeletFields: string[];
  kubeletHash: string;
}

export function compileRule({ name, origin, spec }: Named<RuleSpec>): Rule {
  const matcher = compileMatch(spec.match);
  const texts = (kind: 'label' | 'annotation', map: Record<string, string>): RuleSetting[] =>
    Object.entries(map).map(([key, text]) => ({ id: `${kind}:${key}`, template: compileText(text) }));
  const settings: RuleSetting[] = [
    ...texts('label', spec.labels),
    ...texts('annotation', spec.annotations),
    ...spec.taints.map(({ key, effect, value, once }) => ({
      id: taintId(key, effect),
      template: compileText(value),
      once,
    })),
    ...(spec.cordon === undefined ? [] : [{ id: CORDON, template: constant(String(spec.cordon)) }]),
  ];
  const kubelet = leavesOf(spec.kubelet).map(({ path, value }) => ({ path, template: compileValue(value) }));
  return {
    ...matcher,
    name,
    title: `rule ${name} (${origin})`,
    priority: spec.priority,
    facts: [...matcher.facts, ...[...settings, ...kubelet].flatMap(({ template }) => template.facts)],
    settings,
    copies: spec.copyLabels.length > 0 ? globMatcher(spec.copyLabels) : undefined,
    kubelet,
    uncheckedKubeletFields: spec.uncheckedKubeletFields,
    kubeletHash: hashValue([spec.priority, spec.kubelet]),
  };
}

/** Negative when `a` wins over `b`, and zero for a tie. */
export const byPrecedence = (a: Rule, b: Rule): number =>
  b.priority - a.priority || b.specificity - a.specificity;

/** Maps merge by key, so each value that is not a map competes on its own. */
export function leavesOf(
  map: Record<string, unknown>,
  parent: string[] = [],
): { path: string[]; value: unknown }[] {
  return Object.entries(map).flatMap(([key, value]) =>
    isRecord(value) ? leavesOf(value, [...parent, key]) : [{ path: [...parent, key], value }],
  );
}
