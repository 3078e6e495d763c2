import {
  clusterSettings,
  namesOf,
  type ClusterSettings,
  type Config,
  type KubeletFile,
} from '../model/api/config.ts';
import type { InventoryRecord } from '../model/api/machine.ts';
import { FAILURE_DOMAIN_LABEL, POOL_LABEL, ROLE_PREFIX, keyFault } from '../model/k8s/keys.ts';
import type { Node } from '../model/k8s/node.ts';
import type { SettingId } from '../model/stored/ownership.ts';
import { getOrAdd } from '../util/lists.ts';
import { error } from '../util/problem.ts';
import { RuleBudget } from './budget.ts';
import type { Failure } from './expression.ts';
import { factsOf, type Subject } from './facts.ts';
import { kubeletIntent, type KubeletIntent, type KubeletResult, type MatchedRule } from './kubelet.ts';
import { mayRead, nodeFactsOf, readsDevices, settlingConditions } from './node-facts.ts';
import { filesForCluster, filesForMachine } from './platform9.ts';
import { compileRemoval, prefixPattern, type Removal } from './removal.ts';
import { byPrecedence, compileRule, type Rule } from './rule.ts';
import { addRuleSettings, isUndecided, keepSettingsOf, want, type Settings } from './settings.ts';

/** What one node should have. */
export interface Intent extends Settings {
  kubelet: KubeletIntent;
  /** Some rule matches, or might. */
  isReached: boolean;
  /** A matching rule reads the Node's memory. */
  readsMemory?: boolean;
  /** When a condition that a rule reads will have stood long enough to count. */
  settlesAt?: number;
}

/** A Node as it is at some time. */
export interface Observed {
  node: Node;
  now: number;
  /** It runs no pod yet and has nothing that could flap, so its conditions count at once. */
  isStarting?: boolean;
}

/** A machine's place, when a Pool document describes its pool. */
export interface PoolPlace {
  pool: string;
  failureDomain?: string;
}

const compiled = new WeakMap<Config, Rule[]>();

/** Every rule, the winners first. */
export function rulesOf(config: Config): Rule[] {
  return getOrAdd(compiled, config, () => config.rules.map(compileRule).sort(byPrecedence));
}

/**
 * The configuration as it applies to one cluster, or to machines that name none. Make a new one for each pass:
 * it counts what each rule has cost so far.
 */
export class Rulebook {
  readonly config: Config;
  readonly cluster: ClusterSettings;
  /** Some rule reaches Nodes that have no machine. */
  readonly selectsNodes: boolean;
  /** Some rule reads a part of a Node's status that changes while the node runs. */
  readonly readsStatus: boolean;
  readonly #rules: { rule: Rule; budget: RuleBudget }[];
  readonly #files: KubeletFile[];
  readonly #readsNodes: boolean;
  readonly #isExclusive?: Removal;
  readonly #kubeletCache = new Map<string, KubeletResult>();

  /** While a cluster is on older rules, `newest` gives its name and aliases. It only observes if either says so. */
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
    const names = cluster ? namesOf(this.cluster) : [];
    this.#rules = rulesOf(config)
      .filter((rule) => rule.matchesCluster(names))
      .map((rule) => ({ rule, budget: new RuleBudget() }));
    this.#files = filesForCluster(config.kubeletFiles, names);
    this.selectsNodes = this.#rules.some(({ rule }) => rule.selectsNodes);
    this.readsStatus = this.#rules.some(({ rule }) => rule.readsConditions || readsDevices(rule.facts));
    this.#readsNodes = this.#rules.some(({ rule }) => rule.readsNode);
    this.#isExclusive = compileRemoval(this.cluster.exclusivePrefixes.map(prefixPattern));
  }

  /** For a machine, for a Node that has none, or for both. Without the Node, rules that read it give nothing. */
  intentFor(record: InventoryRecord | undefined, place?: PoolPlace, observed?: Observed): Intent {
    const node = observed?.node;
    const { subject, settling } = this.subjectOf(record, place, observed);
    const { machine } = subject;
    const { matched, lacking } = this.#match(subject);
    const files = machine ? filesForMachine(this.#files, machine) : [];
    const { kubelet, problems } = kubeletIntent(subject, matched, files, this.#kubeletCache);
    const isReached = matched.length > 0;
    const intent: Intent = {
      settings: new Map(),
      frozen: new Set(),
      kubelet,
      problems: [...problems],
      isReached,
    };

    if (machine && this.cluster.roleLabels)
      addRoleLabels(intent, machine.roles, this.cluster.roleLabelValue, node);
    if (place) addPoolLabels(intent, place);
    addRuleSettings(intent, subject, matched, node);
    if (!node) return intent;
    for (const [rule, failure] of lacking) keepEarlierResults(intent, rule, failure, node);
    if (machine) this.#addExclusive(intent, node);
    if (settling) noteNodeFactsRead(intent, matched, settling);
    return intent;
  }

  /** What the rules see. `settling` says when each condition that has just changed will count. */
  subjectOf(
    record: InventoryRecord | undefined,
    place?: PoolPlace,
    observed?: Observed,
  ): { subject: Subject; settling?: Map<string, number> } {
    const machine = record && factsOf(record, this.cluster.name || undefined, place?.failureDomain);
    if (!observed || !this.#readsNodes) return { subject: { machine, node: undefined, settling: undefined } };
    const settling = settlingConditions(observed.node, observed.isStarting ? Infinity : observed.now);
    return {
      settling,
      subject: { machine, node: nodeFactsOf(observed.node), settling: [...settling.keys()] },
    };
  }

  rulesMatching(subject: Subject): Rule[] {
    return this.#match(subject).matched.map(({ rule }) => rule);
  }

  #match(subject: Subject): { matched: MatchedRule[]; lacking: [Rule, Failure][] } {
    const matched: MatchedRule[] = [];
    const lacking: [Rule, Failure][] = [];
    for (const { rule, budget } of this.#rules) {
      budget.addMachine();
      const answer = rule.matches(subject, budget);
      if (answer === true) matched.push({ rule, budget });
      else if (answer && answer.kind === 'lacking') lacking.push([rule, answer]);
      else if (answer) matched.push({ rule, budget, matchError: answer });
    }
    return { matched, lacking };
  }

  #addExclusive(intent: Intent, { settings, ownership }: Node): void {
    for (const id of this.#isExclusive ? settings.keys() : []) {
      if (isUndecided(intent, id) && ownership?.owned[id] === undefined && this.#isExclusive?.(id))
        (intent.removed ??= new Map()).set(id, { rule: 'under an exclusive prefix' });
    }
  }
}

/** A role label that somebody else set satisfies the role, whatever its value: selectors may depend on that. */
function addRoleLabels(intent: Intent, roles: string[], usualValue: string, node: Node | undefined): void {
  for (const role of roles) {
    const id: SettingId = `label:${ROLE_PREFIX}${role}`;
    const found = node?.ownership?.found?.[id];
    const weAddedIt = node?.ownership?.owned[id] !== undefined && found === undefined;
    const value = weAddedIt ? usualValue : (node?.settings.get(id) ?? found ?? usualValue);
    const fault = keyFault(ROLE_PREFIX + role);
    if (fault) intent.problems.push(error('invalid-key', `role label: ${fault}`));
    else intent.settings.set(id, { value, rule: "the machine's roles" });
  }
}

function addPoolLabels(intent: Intent, { pool, failureDomain }: PoolPlace): void {
  const rule = `pool ${pool}`;
  want(intent, `label:${POOL_LABEL}`, { value: pool, rule });
  if (failureDomain) want(intent, `label:${FAILURE_DOMAIN_LABEL}`, { value: failureDomain, rule });
}

function keepEarlierResults(intent: Intent, rule: Rule, failure: Failure, node: Node): void {
  keepSettingsOf(intent, rule, failure, node);
  if (rule.kubelet.length === 0 || intent.kubelet !== 'none' || !node.pointer?.revision) return;
  intent.kubelet = 'withheld';
  intent.problems.push(error('expression-failed', `kubelet: ${rule.title}: ${failure.failure}`));
}

function noteNodeFactsRead(intent: Intent, matched: MatchedRule[], settling: Map<string, number>): void {
  const isRead = (fact: string): boolean => matched.some(({ rule }) => mayRead(rule.facts, fact));
  const times = [...settling].flatMap(([type, at]) => (isRead(`node.conditions.${type}`) ? [at] : []));
  intent.settlesAt = times.length > 0 ? Math.max(...times) : undefined;
  intent.readsMemory = isRead('node.capacity.memory');
}
