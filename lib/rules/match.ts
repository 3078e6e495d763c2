import type { Match } from '../model/api/rule.ts';
import { canonicalAddress, canonicalName, isAddress } from '../model/k8s/identity.ts';
import { meets, requirementsOf, type Requirement } from '../model/k8s/selector.ts';
import { InputError, orUndefined } from '../util/problem.ts';
import { allOf, globMatcher, printable, quote, type Condition } from '../util/text.ts';
import type { RuleBudget } from './budget.ts';
import { compileExpression, type Expression, type Failure } from './expression.ts';
import { describeFacts, type Facts, type Subject } from './facts.ts';

export interface Matcher {
  facts: string[];
  /** 3 names machines, 2 has another condition on the machine or the Node, 1 names clusters, 0 matches all. */
  specificity: number;
  /** It has a `nodeSelector`, and so also reaches Nodes that have no machine. */
  selectsNodes: boolean;
  matchesCluster: (namesAndAliases: string[]) => boolean;
  matches: (subject: Subject, budget: RuleBudget) => boolean | Failure;
}

const LISTED_FACTS = [
  ['roles', 'roles'],
  ['pools', 'pool'],
  ['racks', 'rack'],
  ['zones', 'zone'],
  ['states', 'state'],
  ['failureDomains', 'failureDomain'],
] as const;

export function compileCondition(source: string): Expression {
  const expression = compileExpression(source);
  if (['bool', 'dyn'].includes(expression.type)) return expression;
  throw new InputError(`in ${quote(source)}: expected true or false, but this gives ${expression.type}`);
}

export function nodeRequirements({ nodeSelector }: Match): Requirement[] {
  const { matchLabels = {}, matchExpressions = [], ...labels } = nodeSelector ?? {};
  return [...requirementsOf(labels), ...requirementsOf(matchLabels), ...matchExpressions];
}

export function compileMatch(match: Match): Matcher {
  const conditions = listedConditions(match);
  const isListed = allOf([...conditions.values()]);
  const when = match.when === undefined ? undefined : compileCondition(match.when);
  const isNamed = match.machines && namesMachine(match.machines);
  const isCluster = match.clusters && globMatcher(match.clusters);
  const requirements = nodeRequirements(match);
  const selectsNodes = match.nodeSelector !== undefined;
  const needsMachine = !selectsNodes || conditions.size > 0 || isNamed !== undefined;
  // The last of these that holds gives the specificity.
  const levels = [true, isCluster, when ?? conditions.size + requirements.length, isNamed];

  return {
    facts: [
      ...conditions.keys(),
      ...requirements.map(({ key }) => `node.labels.${key}`),
      ...(when?.facts ?? []),
    ],
    specificity: levels.findLastIndex(Boolean),
    selectsNodes,
    matchesCluster: (names) => !isCluster || names.some(isCluster),
    matches(subject, budget) {
      const { machine, node } = subject;
      if (machine ? !isListed(machine) || isNamed?.(machine) === false : needsMachine) return false;
      if (!requirements.every((one) => node && meets(node.labels.get(one.key), one))) return false;
      return when ? decide(when, subject, budget) : true;
    },
  };
}

/** The first condition of `match` that does not hold, with the facts that it was tried on. */
export function whyNoMatch(
  match: Match,
  subject: Subject,
  cluster: string[],
  budget: RuleBudget,
): string | undefined {
  const { machine, node } = subject;
  const { clusters, machines, when } = match;
  const wants = (field: string, patterns: readonly string[], facts: string[]): string =>
    `match.${field} wants ${patterns.map(quote).join(' or ')}, but ${describeFacts(facts, subject)}`;
  if (clusters && !cluster.some(globMatcher(clusters)))
    return `match.clusters wants ${clusters.map(quote).join(' or ')}, but the cluster is ${quote(cluster[0] ?? '')}`;
  const conditions = listedConditions(match);
  if (!machine && !match.nodeSelector)
    return 'the node has no machine, and the rule has no match.nodeSelector';
  if (!machine && (machines ?? conditions.size))
    return 'the rule has conditions on a machine, and the node has none';
  for (const [fact, condition] of conditions) {
    const field = LISTED_FACTS.find(([, name]) => name === fact)?.[0] ?? fact;
    if (machine && !allOf([condition])(machine)) return wants(field, condition[0], [fact]);
  }
  if (machine && machines && !namesMachine(machines)(machine)) return wants('machines', machines, ['name']);
  const unmet = nodeRequirements(match).find((one) => !(node && meets(node.labels.get(one.key), one)));
  if (unmet) {
    const wanted = [unmet.key, unmet.operator, unmet.values?.join(', ')].filter(Boolean).join(' ');
    return `match.nodeSelector wants ${wanted}, but ${describeFacts([`node.labels.${unmet.key}`], subject)}`;
  }
  return when === undefined ? undefined : whyFalse(when, subject, budget);
}

function whyFalse(when: string, subject: Subject, budget: RuleBudget): string | undefined {
  const whole = decide(compileCondition(when), subject, budget);
  if (whole !== false) return whole === true ? undefined : `match.when fails: ${whole.failure}`;
  // Of a plain chain of conditions, the first that is false says most.
  const links = /\|\||\?/.test(when)
    ? undefined
    : orUndefined(() => when.split('&&').map((text) => ({ text, link: compileCondition(text) })));
  const { text, link } = links?.find((one) => decide(one.link, subject, budget) === false) ?? {
    text: when,
    link: compileCondition(when),
  };
  return `match.when wants ${printable(text.trim())}, but ${describeFacts(link.facts, subject) || 'that is false'}`;
}

function namesMachine(patterns: string[]): (machine: Facts) => boolean {
  const spellings = (text: string): string[] => [
    text.toLowerCase(),
    isAddress(text) && !text.includes('*') ? canonicalAddress(text) : canonicalName(text),
  ];
  const isWanted = globMatcher(patterns.flatMap(spellings));
  return ({ name, id, addresses }) =>
    isWanted(id.toLowerCase()) || [name, ...addresses].flatMap(spellings).some(isWanted);
}

function decide(when: Expression, subject: Subject, budget: RuleBudget): boolean | Failure {
  const result = when.evaluate(subject, budget);
  if ('failure' in result) return result;
  if ('missing' in result) return false;
  return typeof result.value === 'boolean' ? result.value : { failure: 'match.when must give true or false' };
}

/** By the name of the fact that each reads. */
function listedConditions(match: Match): Map<string, Condition<Facts>> {
  const conditions = new Map<string, Condition<Facts>>();
  for (const [field, fact] of LISTED_FACTS) {
    if (match[field]) conditions.set(fact, [match[field], (machine) => machine[fact]]);
  }
  for (const [name, patterns] of Object.entries(match.attributes ?? {})) {
    conditions.set(`attributes.${name}`, [patterns, (machine) => machine.attributes.get(name)]);
  }
  return conditions;
}
