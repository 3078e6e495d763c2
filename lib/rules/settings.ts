// From the rules that match, to the labels, annotations, taints, cordon and drain that a node should have or lose.
import { isPrivileged, targetFault, valueFault } from '../model/k8s/keys.ts';
import type { Node } from '../model/k8s/node.ts';
import { CORDON, DRAIN, keyOf, kindOf, taintId, type SettingId } from '../model/stored/ownership.ts';
import { error, type Problem } from '../util/problem.ts';
import { printable, quote } from '../util/text.ts';
import type { Failure, Result } from './expression.ts';
import type { Subject } from './facts.ts';
import type { MatchedRule } from './kubelet.ts';
import { PrecedenceResolver, SETTLING } from './precedence.ts';
import { byPrecedence, type ComputedLabel, type Rule } from './rule.ts';

export interface Wanted {
  value: string;
  /** Where the value comes from. */
  rule: string;
  /** Set when that is a NodeRule. */
  ruleName?: string;
  once?: boolean;
  /** The rule reads a Node condition. */
  isTransient?: boolean;
}

export interface Settings {
  settings: Map<SettingId, Wanted>;
  /** Keys whose value could not be worked out. They stay as the node has them. */
  frozen: Set<SettingId>;
  /** Keys that the node has and must lose, whoever set them. */
  removed?: Map<SettingId, Omit<Wanted, 'value'>>;
  problems: Problem[];
}

export const describeSetting = (id: SettingId): string => printable(`${kindOf(id)} ${keyOf(id)}`.trim());

export function want(into: Settings, id: SettingId, wanted: Wanted): void {
  const isSwitch = id === CORDON || id === DRAIN;
  const fault = !isSwitch && valueFault(kindOf(id), wanted.value);
  if (fault) freeze(into, id, 'invalid-value', `${wanted.rule}: ${fault}`);
  else if (!isSwitch || wanted.value !== 'false') into.settings.set(id, wanted);
}

/** No rule has set, frozen or removed this key so far. */
export const isUndecided = ({ settings, frozen, removed }: Settings, id: SettingId): boolean =>
  !settings.has(id) && !frozen.has(id) && !removed?.has(id);

function freeze(into: Settings, id: SettingId, code: string, cause: string): void {
  into.settings.delete(id);
  into.frozen.add(id);
  if (code !== SETTLING) into.problems.push(error(code, `${describeSetting(id)}: ${cause}`));
}

export function privilegeFault(id: SettingId, { readsNode }: Pick<Rule, 'readsNode'>): string | undefined {
  if (!readsNode || !isPrivileged(id)) return undefined;
  return `a rule that reads the Node cannot give ${quote(keyOf(id))}, since a kubelet chooses its own labels and status`;
}

/** A computed label whose name could not be worked out. */
interface Unnamed {
  label: ComputedLabel;
  rule: Rule;
  failure: Failure;
}

/** `matched` has the winners first. `node` is absent where no cluster is asked. */
export function addRuleSettings(into: Settings, subject: Subject, matched: MatchedRule[], node?: Node): void {
  const resolver = new PrecedenceResolver<SettingId, string>();
  const unnamed = matched.flatMap((one) => offerSettings(resolver, one, subject));
  const removers = matched.filter(({ rule }) => rule.removes);
  const removerOf = (id: SettingId): MatchedRule | undefined =>
    removers.find(({ rule }) => rule.removes?.(id));

  // Any rule beats a role label.
  for (const id of removers.length > 0 ? into.settings.keys() : [])
    if (removerOf(id)) into.settings.delete(id);
  for (const [id, entry] of resolver.winners) {
    const remover = removerOf(id);
    if (remover && byPrecedence(remover.rule, entry.rule) < 0) continue;
    if ('failure' in entry) {
      freeze(into, id, entry.code, entry.failure);
    } else {
      const { rule, value } = entry;
      // The rare fields are added only where they apply, since a large cluster keeps millions of these.
      const wanted: Wanted = { value, rule: rule.title, ruleName: rule.name };
      if (kindOf(id) === 'taint' && rule.settings.some((one) => one.id === id && one.once))
        wanted.once = true;
      if (rule.readsConditions) wanted.isTransient = true;
      want(into, id, wanted);
    }
  }
  if (unnamed.length + removers.length > 0) freezeOrRemoveOthers(into, unnamed, removerOf, node);
}

/** Of the node's keys that no rule sets, keeps those that a failed name might have been, and marks those to remove. */
function freezeOrRemoveOthers(
  into: Settings,
  unnamed: Unnamed[],
  removerOf: (id: SettingId) => MatchedRule | undefined,
  node?: Node,
): void {
  const present = [...(node?.settings.keys() ?? [])];
  for (const { label, rule, failure } of unnamed) {
    if (failure.kind !== 'settling')
      into.problems.push(error('invalid-key', `a label's name: ${rule.title}: ${failure.failure}`));
    for (const id of present) if (label.couldBe(id) && isUndecided(into, id)) into.frozen.add(id);
  }
  for (const id of present.filter((one) => isUndecided(into, one))) {
    const { rule, matchError } = removerOf(id) ?? {};
    if (!rule) continue;
    if (matchError)
      freeze(
        into,
        id,
        matchError.kind === 'settling' ? SETTLING : 'expression-failed',
        `${rule.title}: ${matchError.failure}`,
      );
    else (into.removed ??= new Map()).set(id, { rule: `${rule.title} removes it`, ruleName: rule.name });
  }
}

function offerSettings(
  resolver: PrecedenceResolver<SettingId, string>,
  { rule, budget, matchError }: MatchedRule,
  subject: Subject,
): Unnamed[] {
  for (const { id, template } of rule.settings)
    resolver.offer(id, rule, matchError ?? template.render(subject, budget));

  const unnamed: Unnamed[] = [];
  for (const label of rule.computedLabels) {
    const name = checkedName(matchError ?? label.key.render(subject, budget), label, rule);
    if ('value' in name) resolver.offer(name.value, rule, label.value.render(subject, budget));
    else if ('failure' in name) unnamed.push({ label, rule, failure: name });
  }

  const copy = (id: SettingId, value: string): void => {
    const failure = targetFault(id) ?? privilegeFault(id, rule);
    if (matchError) resolver.offer(id, rule, matchError);
    else resolver.offer(id, rule, failure ? { failure } : { value }, 'invalid-key');
  };
  const { machine } = subject;
  for (const [key, value] of (rule.copiesLabel && machine?.labels) ?? [])
    if (rule.copiesLabel?.(key)) copy(`label:${key}`, value);
  for (const { key, value, effect } of (rule.copiesTaint && machine?.taints) ?? [])
    if (rule.copiesTaint?.(key)) copy(taintId(key, effect), value);
  return unnamed;
}

function checkedName(name: Result<string>, label: ComputedLabel, rule: Rule): Result<SettingId> {
  if (!('value' in name)) return name;
  const id: SettingId = `label:${name.value}`;
  const failure = label.couldBe(id)
    ? (targetFault(id) ?? privilegeFault(id, rule))
    : `${quote(name.value)} is not a valid key: a computed name cannot hold "/"`;
  return failure ? { failure } : { value: id };
}

/**
 * A rule whose `when` reads a fact that the Node lacks does not match. But a fact that has gone missing must
 * remove nothing, so what the rule could have set stays, unless another rule decides on it.
 */
export function keepSettingsOf(
  into: Settings,
  rule: Rule,
  { failure }: Failure,
  { ownership, settings }: Node,
): void {
  for (const id of Object.keys(ownership?.owned ?? {}) as SettingId[]) {
    const couldSet = (): boolean =>
      rule.settings.some((one) => one.id === id) || rule.computedLabels.some(({ couldBe }) => couldBe(id));
    if (settings.has(id) && isUndecided(into, id) && couldSet())
      freeze(into, id, 'expression-failed', `${rule.title}: ${failure}`);
  }
}
