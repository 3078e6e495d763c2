// CEL's `matches()`. It runs on RE2, in linear time. A JavaScript pattern that RE2 cannot express runs on
// JavaScript's backtracking engine, under a time limit.
import { EvaluationError } from '@marcbachmann/cel-js';
import { Script, createContext } from 'node:vm';
import { RE2JS } from 're2js';
import { orUndefined } from '../util/problem.ts';
import { quote } from '../util/text.ts';
import { MAX_STEPS, type Meter, type Pattern } from './budget.ts';
import { backtrackingBound, expandedLength, re2OnlySyntax, toRe2, toRe2Text } from './pattern-syntax.ts';

const MAX_RE2_LENGTH = 10_000;
const MAX_CACHED_PATTERNS = 1000;

/** Backtracking cannot be counted, so its time is charged as steps. */
const STEPS_PER_MS = 10_000;
const TIME_LIMIT = `${MAX_STEPS / STEPS_PER_MS} ms`;
/** Arming the time limit costs this much, so a match that is sure to be short goes without. */
const STEPS_PER_TIMER = 800;
const SHORT_MATCH = 1_000_000;

/** A pattern that JavaScript accepts has JavaScript's meaning. Any other, such as `(?i)gpu`, has RE2's. */
function compile(source: string): { native?: RegExp; re2?: RE2JS } {
  const native = orUndefined(() => new RegExp(source));
  if (expandedLength(source) > MAX_RE2_LENGTH) return { native };
  const translated = native ? toRe2(source) : source;
  return { native, re2: translated === undefined ? undefined : orUndefined(() => RE2JS.compile(translated)) };
}

function toPattern(source: string): Pattern {
  const { native, re2 } = compile(source);
  if (re2) {
    const size = re2.programSize();
    return (text, meter) => {
      // At worst, each character makes RE2 build a new state from the whole program.
      meter.spend(10 + text.length * (8 + Math.floor(size / 8)));
      return re2.test(native ? toRe2Text(text) : text);
    };
  }
  if (native) return timeLimited(native, source);
  return () => {
    throw new EvaluationError(`Invalid regular expression: ${source}`);
  };
}

let sandbox: { script: Script; context: { run?: () => void } } | undefined;

/** Returns false if `run` was interrupted. Only `node:vm` can interrupt a regular expression. */
function runWithin(timeout: number, run: () => void): boolean {
  sandbox ??= { script: new Script('run()'), context: createContext({}) };
  sandbox.context.run = run;
  try {
    sandbox.script.runInContext(sandbox.context, { timeout });
    return true;
  } catch (thrown) {
    if ((thrown as NodeJS.ErrnoException).code === 'ERR_SCRIPT_EXECUTION_TIMEOUT') return false;
    throw thrown;
  }
}

function timeLimited(native: RegExp, source: string): Pattern {
  const boundFor = backtrackingBound(source);
  const tooSlow = `matches() needed more than ${TIME_LIMIT}; without lookaround and backreferences it runs in linear time`;
  return (text, meter) => {
    let isMatch = false;
    let steps = 0;
    const run = (): void => {
      const startedAt = performance.now();
      isMatch = native.test(text);
      steps = (performance.now() - startedAt) * STEPS_PER_MS;
    };
    const bound = boundFor(text.length);
    if (bound <= SHORT_MATCH) {
      run();
      // The cap keeps a pause of the whole process from being blamed on the pattern.
      steps = Math.min(steps, bound / 50);
    } else {
      const timeout = Math.round(meter.left / STEPS_PER_MS);
      if (timeout === 0) meter.stop(tooSlow);
      meter.spend(STEPS_PER_TIMER);
      if (!runWithin(timeout, run)) steps = Infinity;
    }
    if (steps > meter.left) {
      meter.spend(meter.left);
      meter.stop(tooSlow);
    }
    meter.spend(Math.ceil(steps));
    return isMatch;
  };
}

function compilationCost(source: string): number {
  const length = Math.max(source.length, Math.min(expandedLength(source), MAX_RE2_LENGTH));
  const count = (syntax: RegExp): number => source.match(syntax)?.length ?? 0;
  // RE2 copies a table for each Unicode class, and folds the case of a range one character at a time.
  const wideRanges = /\(\?[a-zA-Z]*i/.test(source) ? count(/-(\\x\{|[\u0100-\uffff])/g) : 0;
  return 200 + 30 * length + 10_000 * count(/\\p/gi) + 200_000 * wideRanges;
}

export function matches(text: string, source: string, meter: Meter): boolean {
  let pattern = meter.patterns.get(source);
  if (!pattern) {
    meter.spend(compilationCost(source));
    if (meter.patterns.size >= MAX_CACHED_PATTERNS) meter.patterns.clear();
    meter.patterns.set(source, (pattern = toPattern(source)));
  }
  return pattern(text, meter);
}

/** What the author of a rule should know about a pattern. */
export function patternWarning(source: string): string | undefined {
  if (!orUndefined(() => new RegExp(source))) return undefined;
  if (!compile(source).re2) {
    return `the pattern ${quote(source)} cannot run in linear time, so it fails on a machine where it needs more than ${TIME_LIMIT}; avoid lookaround, backreferences and very large patterns`;
  }
  const piece = re2OnlySyntax(source);
  return (
    piece &&
    `the pattern ${quote(source)} is read as JavaScript reads it, where ${piece} is plain text; start it with (?-i) for RE2's meaning`
  );
}
