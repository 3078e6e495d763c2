// Faults in how a rule selects Nodes, names and removes keys, and uses what a Node says of itself.
import { taintEffectSchema } from '../model/api/machine.ts';
import type { RuleSpec } from '../model/api/rule.ts';
import { isOutOfService, keyFault, targetFault, valueFault } from '../model/k8s/keys.ts';
import { kindOf, taintId, taintOf } from '../model/stored/ownership.ts';
import { didYouMean, quote } from '../util/text.ts';
import type { FieldIssue, FieldPath } from '../util/validation.ts';
import { compileMatch, nodeRequirements } from './match.ts';
import { mayRead, readsDevices } from './node-facts.ts';
import { removalPatterns } from './removal.ts';
import { compileRule, fixedPartOf } from './rule.ts';
import { privilegeFault } from './settings.ts';

const issue = (path: FieldPath, message: string | false | undefined): FieldIssue[] =>
  message ? [{ path, message }] : [];

export function selectorFaults({ match }: RuleSpec): FieldIssue[] {
  return nodeRequirements(match).flatMap(({ key, operator, values = [] }) => {
    const takesValues = operator === 'In' || operator === 'NotIn';
    const fault =
      keyFault(key) ??
      values.map((value) => valueFault('label', value)).find(Boolean) ??
      (takesValues !== values.length > 0 &&
        `${operator} ${takesValues ? 'needs' : 'takes no'} values, for ${quote(key)}`);
    return issue(['match', 'nodeSelector'], fault);
  });
}

/** Tried with a sample name, since the real ones are checked on each node. */
export function computedNameFault(key: string): string | undefined {
  if (/\}[^{}]*\/[^{}]*(\$\{|$)/.test(key))
    return 'the name after "/" can be computed, but the prefix before it cannot';
  return targetFault(`label:${fixedPartOf(key)}x`);
}

export function removalFaults(spec: RuleSpec): FieldIssue[] {
  return (['removeLabels', 'removeTaints'] as const).flatMap((field) =>
    (spec[field] ?? []).flatMap((pattern, index) => issue([field, index], removalFault(field, pattern))),
  );
}

function removalFault(field: 'removeLabels' | 'removeTaints', pattern: string): string | undefined {
  if (/^[*/]*(:|$)/.test(pattern)) return 'it must name a key or a part of one, such as example.com/*';
  const [id = 'label:'] = removalPatterns({ [field]: [pattern.replaceAll('*', 'x')] });
  const effects: string[] = taintEffectSchema.options;
  const { effect } = taintOf(id);
  if (kindOf(id) === 'taint' && !effects.includes(effect))
    return `${quote(effect)} is no effect${didYouMean(effect, effects)}`;
  // A pattern passes over reserved keys, so only one that is named in full is refused.
  const fault = targetFault(id);
  return pattern.includes('*') && fault ? keyFault(pattern.replaceAll('*', 'x').replace(/:.*/, '')) : fault;
}

const NO_EVICTIONS =
  'a rule that reads the condition Ready cannot evict, since a network partition changes it on every node at once';

/** What would let a kubelet promote itself, restart itself for ever, or turn a partition into evictions. */
export function nodeRuleFaults(spec: RuleSpec): FieldIssue[] {
  const rule = compileRule({ name: '', origin: '', spec });
  if (!rule.readsNode) return [];
  const kubeletFacts = [
    ...compileMatch(spec.match).facts,
    ...rule.kubelet.flatMap(({ template }) => template.facts),
  ];
  const setsKubelet = rule.kubelet.length > 0;
  const readsReady = mayRead(rule.facts, 'node.conditions.Ready');
  return [
    ...Object.keys(spec.labels).flatMap((key) =>
      issue(['labels', key], privilegeFault(`label:${key}`, rule)),
    ),
    ...issue(
      ['kubelet'],
      setsKubelet &&
        rule.readsConditions &&
        'a rule that reads conditions cannot set this, since a restart changes them',
    ),
    ...issue(
      ['kubelet'],
      setsKubelet &&
        readsDevices(kubeletFacts) &&
        'of node.capacity it may depend only on cpu and memory, since devices drop out at a restart',
    ),
    ...spec.taints.flatMap(({ key, effect }, index) =>
      issue(
        ['taints', index],
        (effect === 'NoExecute' || isOutOfService(taintId(key, effect))) && readsReady && NO_EVICTIONS,
      ),
    ),
    ...issue(['drain'], Boolean(spec.drain) && readsReady && NO_EVICTIONS),
    ...issue(
      ['copyTaints'],
      rule.copiesTaint &&
        readsReady &&
        'a rule that reads the condition Ready cannot copy taints, which might evict',
    ),
  ];
}
