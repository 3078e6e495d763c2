import fc from 'fast-check';
import { RE2JS } from 're2js';
import { expect, it } from 'vitest';
import { stringify } from 'yaml';
import { parseConfig } from '../../lib/config/parse.ts';
import { Meter, RuleBudget } from '../../lib/rules/budget.ts';
import { Rulebook } from '../../lib/rules/intent.ts';
import { toRe2, toRe2Text } from '../../lib/rules/pattern-syntax.ts';
import { matches } from '../../lib/rules/pattern.ts';
import { rule } from '../support/documents.ts';
import { record } from '../support/planning.ts';

const SLOW_NAME = `gpuworkerfrankfurt${'0123456789'.repeat(5)}.lan`;
const SLOW_LOOKAHEAD = '^(?!x)([a-z0-9]+-?)+$';

function run(pattern, name, argument = JSON.stringify(pattern)) {
  const labels = { a: `\${machine.name.matches(${argument})}`, other: 'x' };
  const { config, warnings } = parseConfig([{ name: 'r.yaml', text: stringify(rule('r', { labels })) }]);
  const { settings, problems } = new Rulebook(config).intentFor(record({ name, attributes: { pattern } }));
  expect(settings.has('label:other')).toBe(true);
  return { result: settings.get('label:a')?.value ?? problems[0].message, warnings };
}

it.each([
  ['^([a-z0-9]+-?)+$', SLOW_NAME, 'false', undefined],
  ['(?i)^GPU[[:digit:]]\\z', 'gpu1', 'true', undefined],
  ['^a\\sb$', 'a\u00a0b', 'true', undefined],
  ['^..$', '😀', 'true', undefined],
  ['^(?!test-)', 'test-1', 'false', 'cannot run in linear time'],
  ['(?<=a)b', 'ab', 'true', 'cannot run in linear time'],
  ['^(.)+\\1$', 'abb', 'true', 'cannot run in linear time'],
  ['^a{1001}', 'a', 'false', 'cannot run in linear time'],
  [SLOW_LOOKAHEAD, SLOW_NAME, 'needed more than 100 ms', 'cannot run in linear time'],
  ['^[[:alpha:]]$', 'a', 'false', '[:alpha:] is plain text'],
  ['(?-i)^[[:alpha:]]$', 'a', 'true', undefined],
  ['a\\z', 'az', 'true', '\\z is plain text'],
  ['(', 'a', 'Invalid regular expression: (', undefined],
])('%s on %s gives %s, written out or from the record', (pattern, name, result, warning) => {
  expect(run(pattern, name)).toEqual({
    result: expect.stringContaining(result),
    warnings: warning ? [expect.stringContaining(warning)] : [],
  });
  expect(run(pattern, name, 'machine.attributes.pattern').result).toContain(result);
});

it('does not start a backtracking match when the pass has no time left for it', () => {
  const budget = Object.assign(new RuleBudget(), { steps: 100_000 });
  const meter = new Meter(budget);
  const attempt = () => {
    meter.start();
    expect(() => matches(SLOW_NAME, SLOW_LOOKAHEAD, meter)).toThrow("over all of the cluster's machines");
    meter.finish();
  };
  attempt();
  expect(budget.steps).toBe(0);
  budget.steps = 1000;
  attempt();
  expect(budget.steps).toBe(1000);
});

it('gives every pattern that JavaScript accepts the meaning that it has there', () => {
  const pieces =
    String.raw`a b z A - . ^ $ | * + ? ( ) (?: (?<n> [ [^ ] [a-z] {2} {1,} {,2} {02} { } \ \s \S \w \W
    \d \b \B \z \A \pL \Q \E \x41 \x{41} \u00a0 \ud83d \uffff \cJ \c \0 \1 \v \n \- [:alpha:] 😀 é`.split(
      /\s+/,
    );
  const characters = [...'abzAQ-:]{}\\1 \n\r\v\b\0\u00a0\u2028\ufeff😀é', '\ud83d', '\ude00'];
  const joined = (parts, maxLength) =>
    fc.array(fc.constantFrom(...parts), { maxLength }).map((all) => all.join(''));
  const isValid = (pattern) => {
    try {
      return Boolean(new RegExp(pattern));
    } catch {
      return false;
    }
  };
  const patterns = fc
    .oneof(
      joined(pieces, 5),
      joined(pieces, 4).map((inner) => `^[${inner}]`),
    )
    .filter(isValid);
  fc.assert(
    fc.property(
      patterns,
      fc.array(joined(characters, 3), { minLength: 20, maxLength: 20 }),
      (pattern, texts) => {
        const translated = toRe2(pattern);
        if (translated === undefined) return void expect(pattern).toMatch(/\\[\dck]|\(\?/);
        const re2 = RE2JS.compile(translated);
        expect(texts.filter((text) => re2.test(toRe2Text(text)))).toEqual(
          texts.filter((text) => new RegExp(pattern).test(text)),
        );
      },
    ),
    { numRuns: 1000 },
  );
});
