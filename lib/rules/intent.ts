import { clusterSettings, type ClusterSettings, type Config, type KubeletFile } from '../model/api/config.ts';
import type { InventoryRecord } from '../model/api/machine.ts';
import {
  FAILURE_DOMAIN_LABEL,
  POOL_LABEL,
  ROLE_PREFIX,
  keyFault,
  targetFault,
  valueFault,
} from '../model/k8s/keys.ts';
import { CORDON, keyOf, kindOf, type SettingId } from '../model/stored/ownership.ts';
import { error, type Problem } from '../util/problem.ts';
import { printable } from '../util/text.ts';
import { RuleBudget } from './budget.ts';
import { factsOf, type Facts } from './facts.ts';
import { kubeletIntent, type KubeletIntent, type KubeletResult, type MatchedRule } from './kubelet.ts';
import { filesForCluster, filesForMachine } from './platform9.ts';
import { PrecedenceResolver } from './precedence.ts';
import { byPrecedence, compileRule, type Rule } from './rule.ts';

export interface Wanted {
  value: string;
  /** Where the value comes from. */
  rule: string;
  /** Set when that is a NodeRule. */
  ruleName?: string;
  once?: boolean;
}

/** What one machine's node should have. */
export interface Intent {
  settings: Map<SettingId, Wanted>;
  /** Keys whose value could not be worked out. They stay as the node has them. */
  frozen: Set<SettingId>;
  kubelet: KubeletIntent;
  problems: Problem[];
}

/** A machine's place, when a Pool document describes its pool. */
export interface PoolPlace {
  pool: string;
  failureDomain?: string;
}

const compiled = new WeakMap<Config, Rule[]>();

/** Every rule, the winners first. */
export function rulesOf(config: Config): Rule[] {
  const rules = compiled.get(config) ?? config.rules.map(compileRule).sort(byPrecedence);
  compiled.set(config, rules);
  return rules;
}

export const describeSetting = (id: SettingId): string => printable(`${kindOf(id)} ${keyOf(id)}`.trim());

/**
 * The configuration as it applies to one cluster, or to machines that name none. Make a new one for each pass:
 * it counts what each rule has cost so far.
 */
export class Rulebook {
  readonly config: Config;
  readonly cluster: ClusterSettings;
  readonly #rules: { rule: Rule; budget: RuleBudget }[];
  readonly #files: KubeletFile[];
  readonly #kubeletCache = new Map<string, KubeletResult>();

  /** `newest` gives the name and aliases while a cluster is on older rules. `observe` in either one wins. */
  constructor(config: Config, cluster = '', newest?: ClusterSettings) {
    this.config = config;
    const known = [cluster, ...(newest?.aliases ?? [])].find((name) =>
      config.clusters.some((one) => one.name === name),
    );
    this.cluster = clusterSettings(config, known ?? cluster);
    if (newest) {
      const mode = newest.mode === 'observe' ? 'observe' : this.cluster.mode;
      this.cluster = { ...this.cluster, name: newest.name, aliases: newest.aliases, mode };
    }
    const names = cluster ? [this.cluster.name, ...this.cluster.aliases] : [];
    this.#rules = rulesOf(config)
      .filter((rule) => rule.matchesCluster(names))
      .map((rule) => ({ rule, budget: new RuleBudget() }));
    this.#files = filesForCluster(config.kubeletFiles, names);
  }

  intentFor(record: InventoryRecord, place?: PoolPlace): Intent {
    const machine = factsOf(record, this.cluster.name || undefined, place?.failureDomain);
    const matched: MatchedRule[] = [];
    for (const { rule, budget } of this.#rules) {
      budget.addMachine();
      const answer = rule.matches(machine, budget);
      if (answer) matched.push({ rule, budget, matchError: answer === true ? undefined : answer });
    }
    const { kubelet, problems } = kubeletIntent(
      machine,
      matched,
      filesForMachine(this.#files, machine),
      this.#kubeletCache,
    );
    const intent: Intent = { settings: new Map(), frozen: new Set(), kubelet, problems: [...problems] };

    if (this.cluster.roleLabels) addRoleLabels(intent, machine.roles);
    if (place) addPoolLabels(intent, place);
    addRuleSettings(intent, machine, matched);
    return intent;
  }
}

function want(intent: Intent, id: SettingId, wanted: Wanted): void {
  const fault = valueFault(kindOf(id), wanted.value);
  if (fault) freeze(intent, id, 'invalid-value', `${wanted.rule}: ${fault}`);
  else if (id !== CORDON || wanted.value === 'true') intent.settings.set(id, wanted);
}

function freeze(intent: Intent, id: SettingId, code: string, cause: string): void {
  intent.settings.delete(id);
  intent.frozen.add(id);
  intent.problems.push(error(code, `${describeSetting(id)}: ${cause}`));
}

function addRoleLabels(intent: Intent, roles: string[]): void {
  for (const role of roles) {
    const fault = keyFault(ROLE_PREFIX + role);
    if (fault) intent.problems.push(error('invalid-key', `role label: ${fault}`));
    else intent.settings.set(`label:${ROLE_PREFIX}${role}`, { value: '', rule: "the machine's roles" });
  }
}

function addPoolLabels(intent: Intent, { pool, failureDomain }: PoolPlace): void {
  const rule = `pool ${pool}`;
  want(intent, `label:${POOL_LABEL}`, { value: pool, rule });
  if (failureDomain) want(intent, `label:${FAILURE_DOMAIN_LABEL}`, { value: failureDomain, rule });
}

function addRuleSettings(intent: Intent, machine: Facts, matched: MatchedRule[]): void {
  const resolver = new PrecedenceResolver<SettingId, string>();
  for (const { rule, budget, matchError } of matched) {
    for (const { id, template } of rule.settings) {
      resolver.offer(id, rule, matchError ? { failure: matchError } : template.render(machine, budget));
    }
    for (const [key, value] of rule.copies ? machine.labels : []) {
      if (!rule.copies?.(key)) continue;
      const failure = matchError ?? targetFault(`label:${key}`);
      resolver.offer(
        `label:${key}`,
        rule,
        failure ? { failure } : { value },
        matchError ? undefined : 'invalid-key',
      );
    }
  }
  for (const [id, entry] of resolver.winners) {
    if ('failure' in entry) {
      freeze(intent, id, entry.code, entry.failure);
    } else {
      const once =
        kindOf(id) === 'taint' && entry.rule.settings.some((setting) => setting.id === id && setting.once);
      want(intent, id, { value: entry.value, rule: entry.rule.title, ruleName: entry.rule.name, once });
    }
  }
}
