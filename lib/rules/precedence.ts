import { canonicalJson } from '../util/hash.ts';
import { quote } from '../util/text.ts';
import type { Result } from './expression.ts';
import { byPrecedence, type Rule } from './rule.ts';

export type Winner<T> = { rule: Rule } & ({ value: T } | { code: string; failure: string });

/** The code of a value that waits for a condition to settle, which is no problem to report. */
export const SETTLING = 'settling';

const show = (value: unknown): string => (typeof value === 'string' ? value : canonicalJson(value));

/** Decides between rules that set the same key. They must be offered in order of precedence. */
export class PrecedenceResolver<Key, T> {
  readonly winners = new Map<Key, Winner<T>>();

  offer(key: Key, rule: Rule, result: Result<T>, code = 'expression-failed'): void {
    if ('missing' in result) return;
    const leader = this.winners.get(key);
    if (leader && ('failure' in leader || leader.rule === rule || byPrecedence(leader.rule, rule) < 0))
      return;

    if ('failure' in result) {
      this.winners.set(key, {
        rule,
        code: result.kind === 'settling' ? SETTLING : code,
        failure: `${rule.title}: ${result.failure}`,
      });
    } else if (!leader) {
      this.winners.set(key, { rule, value: result.value });
    } else if (show(leader.value) !== show(result.value)) {
      const [first, second] = [quote(show(leader.value)), quote(show(result.value))];
      const failure = `${leader.rule.title} says ${first} and ${rule.title} says ${second}; give one a higher priority`;
      this.winners.set(key, { rule, code: 'tie', failure });
    }
  }
}
