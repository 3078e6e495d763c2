import { checkKubeletConfig } from '../kubelet/check.ts';
import { mergeKubelet } from '../kubelet/merge.ts';
import { kubeletRevision } from '../kubelet/revision.ts';
import type { KubeletFile } from '../model/api/config.ts';
import { hashValue, isRecord } from '../util/hash.ts';
import type { KubeletFields } from '../model/stored/kubelet-annotations.ts';
import { error, isError, warning, type Problem } from '../util/problem.ts';
import { describeIssue } from '../util/validation.ts';
import { PrecedenceResolver } from './precedence.ts';
import type { Result } from './expression.ts';
import type { Facts } from './facts.ts';
import { leavesOf, type Rule } from './rule.ts';

export interface KubeletConfig {
  fields: KubeletFields;
  revision: string;
  /** A hash of the rules behind the fields. Machines with different values may share it. */
  basis: string;
  /** Each value, with the rule that set it. */
  values: { path: string[]; value: unknown; rule: string }[];
}

/** `none` asks for the node's original configuration; `withheld` leaves the node as it is. */
export type KubeletIntent = KubeletConfig | 'none' | 'withheld';

export interface KubeletResult {
  kubelet: KubeletIntent;
  problems: Problem[];
}

/** A rule that matches, or of which that could not be decided, for the reason in `doubt`. */
export interface MatchedRule {
  rule: Rule;
  matchError?: string;
}

const NONE: KubeletResult = { kubelet: 'none', problems: [] };
const titleOf = ({ name, origin }: KubeletFile): string => `ConfigMap ${name} (${origin})`;

/** Most machines share their result with many others, so `cache` spares the checks. */
export function kubeletIntent(
  machine: Facts,
  matched: MatchedRule[],
  files: KubeletFile[],
  cache: Map<string, KubeletResult>,
): KubeletResult {
  const withKubelet = matched.filter(({ rule }) => rule.kubelet.length > 0);
  if (withKubelet.length === 0 && files.length === 0) return NONE;
  if (files.length > 1) {
    const message = `kubelet: ${files.map(titleOf).join(' and ')} match equally well`;
    return { kubelet: 'withheld', problems: [error('tie', message)] };
  }

  const resolver = new PrecedenceResolver<string, unknown>();
  for (const { rule, matchError } of withKubelet) {
    for (const { path, template } of rule.kubelet) {
      offer(resolver, path, rule, matchError ? { failure: matchError } : template.render(machine));
    }
  }
  const values: KubeletConfig['values'] = [];
  const problems: Problem[] = [];
  for (const [key, entry] of resolver.winners) {
    if ('value' in entry) values.push({ path: key.split('\n'), value: entry.value, rule: entry.rule.title });
    else problems.push(error(entry.code, `kubelet ${key.replaceAll('\n', '.')}: ${entry.failure}`));
  }
  if (problems.length > 0) return { kubelet: 'withheld', problems };

  const rules = withKubelet.map(({ rule }) => rule);
  const cacheKey = JSON.stringify([files[0]?.origin, rules.map(({ kubeletHash }) => kubeletHash), values]);
  const result = cache.get(cacheKey) ?? assemble(values, rules, files[0]);
  if (cache.size < 10_000) cache.set(cacheKey, result);
  return result;
}

/** An expression may give a whole map, whose keys compete one by one like any others. */
function offer(
  resolver: PrecedenceResolver<string, unknown>,
  path: string[],
  rule: Rule,
  result: Result<unknown>,
): void {
  if (!('value' in result && isRecord(result.value))) return resolver.offer(path.join('\n'), rule, result);
  for (const leaf of leavesOf(result.value, path)) offer(resolver, leaf.path, rule, { value: leaf.value });
}

function assemble(
  fromRules: KubeletConfig['values'],
  rules: Rule[],
  file: KubeletFile | undefined,
): KubeletResult {
  const fromFile = file ? leavesOf(file.spec.fields).map((leaf) => ({ ...leaf, rule: titleOf(file) })) : [];
  const layers = [...fromFile, ...fromRules.toReversed()];
  if (layers.length === 0) return NONE;

  const merged = layers.reduce<KubeletFields>(
    (fields, { path, value }) => mergeKubelet(fields, nest(path, value)),
    {},
  );
  const unchecked = rules.flatMap((rule) => rule.uncheckedKubeletFields);
  const { fields, errors, warnings } = checkKubeletConfig(merged, { unchecked });
  const ruleBehind = (path: readonly PropertyKey[]): string | undefined =>
    layers.findLast((layer) =>
      layer.path.every((step, index) => index >= path.length || path[index] === step),
    )?.rule;
  const describe = (issue: (typeof errors)[number]): string =>
    `kubelet ${describeIssue(issue)}; set by ${ruleBehind(issue.path) ?? 'the rules together'}`;

  const problems = [
    ...errors.map((issue) => error('invalid-kubelet', describe(issue))),
    ...warnings.map((issue) => warning('kubelet', describe(issue))),
  ];
  if (problems.some(isError)) return { kubelet: 'withheld', problems };
  const values = leavesOf(fields).map((leaf) => ({ ...leaf, rule: ruleBehind(leaf.path) ?? '' }));
  const basis = hashValue([file?.spec.fields, rules.map(({ kubeletHash }) => kubeletHash).sort()], 12);
  return { kubelet: { fields, revision: kubeletRevision(fields), basis, values }, problems };
}

function nest(path: string[], value: unknown): KubeletFields {
  return path.reduceRight((inner, key) => ({ [key]: inner }), value) as KubeletFields;
}
