import type { Match } from '../model/api/rule.ts';
import { InputError } from '../util/problem.ts';
import { globMatcher, quote } from '../util/text.ts';
import type { RuleBudget } from './budget.ts';
import { compileExpression, type Expression } from './expression.ts';
import type { Facts } from './facts.ts';

export interface Matcher {
  facts: string[];
  /** 3 names machines, 2 has another condition on the machine, 1 names clusters, 0 matches all. */
  specificity: number;
  matchesCluster: (namesAndAliases: string[]) => boolean;
  /** Text is the reason why the answer is unknown. */
  matches: (machine: Facts, budget: RuleBudget) => boolean | string;
}

const SINGLE_FACTS = [
  ['pools', 'pool'],
  ['racks', 'rack'],
  ['zones', 'zone'],
  ['states', 'state'],
  ['failureDomains', 'failureDomain'],
] as const;

interface Condition {
  fact: string;
  holds: (machine: Facts) => boolean;
}

export function compileCondition(source: string): Expression {
  const expression = compileExpression(source);
  if (['bool', 'dyn'].includes(expression.type)) return expression;
  throw new InputError(`in ${quote(source)}: expected true or false, but this gives ${expression.type}`);
}

export function compileMatch(match: Match): Matcher {
  const conditions = listedConditions(match);
  const when = match.when === undefined ? undefined : compileCondition(match.when);
  const isNamed = match.machines && globMatcher(match.machines.map((name) => name.toLowerCase()));
  const isCluster = match.clusters && globMatcher(match.clusters);
  const levels = [true, isCluster, when ?? conditions[0], isNamed];

  return {
    facts: [...conditions.map(({ fact }) => fact), ...(when?.facts ?? [])],
    specificity: levels.findLastIndex(Boolean),
    matchesCluster: (names) => !isCluster || names.some(isCluster),
    matches(machine, budget) {
      if (!conditions.every(({ holds }) => holds(machine))) return false;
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

function listedConditions(match: Match): Condition[] {
  const conditions: Condition[] = [];
  const add = (fact: string, patterns: string[], read: (machine: Facts) => string | undefined): void => {
    const isWanted = globMatcher(patterns);
    const holds = (machine: Facts): boolean => {
      const value = read(machine);
      return value !== undefined && isWanted(value);
    };
    conditions.push({ fact, holds });
  };
  if (match.roles) {
    const isWanted = globMatcher(match.roles);
    conditions.push({ fact: 'roles', holds: (machine) => machine.roles.some(isWanted) });
  }
  for (const [field, fact] of SINGLE_FACTS) {
    if (match[field]) add(fact, match[field], (machine) => machine[fact]);
  }
  for (const [name, patterns] of Object.entries(match.attributes ?? {})) {
    add(`attributes.${name}`, patterns, (machine) => machine.attributes.get(name));
  }
  return conditions;
}
