import type { Match } from '../model/api/rule.ts';
import { InputError } from '../util/problem.ts';
import { allOf, globMatcher, quote, type Condition } from '../util/text.ts';
import type { RuleBudget } from './budget.ts';
import { compileExpression, type Expression } from './expression.ts';
import type { Facts } from './facts.ts';

export interface Matcher {
  facts: string[];
  /** 3 names machines, 2 has another condition on the machine, 1 names clusters, 0 matches all. */
  specificity: number;
  matchesCluster: (namesAndAliases: string[]) => boolean;
  /** Returns the reason, as text, when `match.when` fails. */
  matches: (machine: Facts, budget: RuleBudget) => boolean | string;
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

export function compileMatch(match: Match): Matcher {
  const conditions = listedConditions(match);
  const isListed = allOf([...conditions.values()]);
  const when = match.when === undefined ? undefined : compileCondition(match.when);
  const isNamed = match.machines && globMatcher(match.machines.map((name) => name.toLowerCase()));
  const isCluster = match.clusters && globMatcher(match.clusters);
  const levels = [true, isCluster, when ?? conditions.size, isNamed];

  return {
    facts: [...conditions.keys(), ...(when?.facts ?? [])],
    specificity: levels.findLastIndex(Boolean),
    matchesCluster: (names) => !isCluster || names.some(isCluster),
    matches(machine, budget) {
      if (!isListed(machine)) return false;
      const names = isNamed && [machine.name, machine.id, ...machine.addresses];
      if (names && !names.some((name) => isNamed(name.toLowerCase()))) return false;
      return when ? decide(when, machine, budget) : true;
    },
  };
}

function decide(when: Expression, machine: Facts, budget: RuleBudget): boolean | string {
  const result = when.evaluate(machine, budget);
  if ('failure' in result) return result.failure;
  if ('missing' in result) return false;
  return typeof result.value === 'boolean' ? result.value : 'match.when must give true or false';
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
