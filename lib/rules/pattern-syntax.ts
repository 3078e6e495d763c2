// Rewrites a JavaScript regular expression as an RE2 one with the same meaning. Handing it over as it is would
// change the labels of deployed rules, since the two read `.`, `\s`, `\z`, `[[:alpha:]]` and more differently.

const ESCAPE = String.raw`\\(?:x[\da-fA-F]{2}|u[\da-fA-F]{4}|c[a-zA-Z]|0\d|[^])`;
const TOKEN = new RegExp(
  String.raw`${ESCAPE}|\[(?:\\[^]|[^\]\\])*\]|\(\?(?:<?[=!]|<[^>]*>|[^])|\{\d+(?:,\d*)?\}|[^]`,
  'g',
);
const CLASS_ITEM = new RegExp(`(${ESCAPE}|[^])(?:-(${ESCAPE}|[^]))?`, 'g');

/** Lookaround and flags; backreferences, and the octal and control escapes that look like them. */
const INEXPRESSIBLE = /^(\(\?(<?[=!]|[^:<])|\\([1-9k]|0\d|c$))/;

const CONTROLS: Record<string, number> = { 0: 0, b: 8, t: 9, n: 10, v: 11, f: 12, r: 13 };
const SETS: Record<string, string> = {
  '\\d': '\\d',
  '\\D': '\\D',
  '\\w': '\\w',
  '\\W': '\\W',
  '\\s': String.raw`\t-\r \xa0\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}\x{1feff}`,
  '\\S':
    String.raw`\x00-\x08\x0e-\x1f!-\x9f\xa1-\x{167f}\x{1681}-\x{1fff}\x{200b}-\x{2027}\x{202a}-\x{202e}` +
    String.raw`\x{2030}-\x{205e}\x{2060}-\x{2fff}\x{3001}-\x{1fefe}\x{1ff00}-\x{1ffff}`,
};
const ANYTHING = String.raw`\x00-\x{10ffff}`;

// JavaScript matches UTF-16 units, and RE2 code points. Units from the surrogates upwards are moved to code
// points of their own, in the pattern and in the text alike, so that RE2 sees each as one character.
const moved = (unit: number): number => (unit < 0xd800 ? unit : unit + 0x10000);

export const toRe2Text = (text: string): string =>
  text.replace(/[\ud800-\uffff]/g, (unit) => String.fromCodePoint(moved(unit.charCodeAt(0))));

function unitOf(token: string): number {
  if (token.length === 1) return token.charCodeAt(0);
  if (token.length === 2) return CONTROLS[token.charAt(1)] ?? token.charCodeAt(1);
  return token[1] === 'c' ? token.charCodeAt(2) % 32 : parseInt(token.slice(2), 16);
}

const literal = (token: string): string => `\\x{${moved(unitOf(token)).toString(16)}}`;

function characterClass(token: string): string | undefined {
  const isNegated = token[1] === '^';
  let items = '';
  for (const [, first = '', last] of token.slice(isNegated ? 2 : 1, -1).matchAll(CLASS_ITEM)) {
    if (INEXPRESSIBLE.test(first) || INEXPRESSIBLE.test(last ?? '')) return undefined;
    items += SETS[first] ?? literal(first);
    // Beside a set such as `\w`, a dash stands for itself.
    if (last) items += (first in SETS || last in SETS ? '\\-' : '-') + (SETS[last] ?? literal(last));
  }
  if (items === '') return isNegated ? `[${ANYTHING}]` : `[^${ANYTHING}]`;
  return `[${isNegated ? '^' : ''}${items}]`;
}

function translate(token: string): string | undefined {
  if (INEXPRESSIBLE.test(token)) return undefined;
  if (token.startsWith('(')) return '(?:';
  if (token.startsWith('[')) return characterClass(token);
  if (token === '.') return String.raw`[^\n\r\x{2028}\x{2029}]`;
  if (/^\{\d/.test(token)) return token.replace(/\d+/g, (count) => String(Number(count)));
  if (/^([\^$|)*+?]|\\[bB])$/.test(token)) return token;
  const set = SETS[token];
  return set ? `[${set}]` : literal(token);
}

const tokensOf = (pattern: string): string[] => pattern.match(TOKEN) ?? [];

/** Takes a pattern that JavaScript accepts. Undefined if RE2 cannot express it. */
export function toRe2(pattern: string): string | undefined {
  const parts = tokensOf(pattern).map(translate);
  return parts.includes(undefined) ? undefined : parts.join('');
}

/** The first piece of RE2's own syntax in the pattern. JavaScript takes these for plain characters. */
export function re2OnlySyntax(pattern: string): string | undefined {
  const pieces = pattern.match(/\[:\^?[a-z]+:\](?<=\[[^\]]{0,100}\[:\^?[a-z]+:\])|\\x\{|\\[^]/g);
  return pieces?.find((piece) => /^(\[|\\([AzpPQa]|x\{))/.test(piece));
}

/** At most how large the pattern is with its counted repeats written out, as RE2 compiles it. */
export function expandedLength(pattern: string): number {
  let length = pattern.length;
  for (const [, group, least, most] of pattern.matchAll(/(\)|\\E)?\{(\d+)(?:,(\d*))?\}/g)) {
    const count = Math.max(1, Number(least), Number(most ?? 0));
    length = group ? length * count : length + 2 * count;
  }
  // RE2 refuses repeats that nest to more than 1,000.
  return Math.min(length, pattern.length * 1000);
}

/** Returns a bound on the ways in which a backtracking engine can try the pattern on text of a given length. */
export function backtrackingBound(pattern: string): (length: number) => number {
  const tokens = tokensOf(pattern);
  const isRepeat = (token = ''): boolean => /^([*+?]|\{\d)/.test(token);
  const isUnbounded = (token: string, index: number): boolean =>
    (token === ')' && isRepeat(tokens[index + 1])) || /^\{\d{3}/.test(token);
  if (tokens.some(isUnbounded)) return () => Infinity;
  const repeats = tokens.filter((token) => isRepeat(token)).length;
  const branches = 2 ** tokens.filter((token) => token === '|').length;
  return (length) => (length + 1) ** (repeats + 1) * branches * (length + tokens.length);
}
