// Makes a checked CEL program count its steps. The library has no hook for that, so this wraps the functions
// that it keeps on each syntax node. No other file relies on those internals.
import { Optional, type ASTNode } from '@marcbachmann/cel-js';
import type { Meter } from './budget.ts';
import { matches } from './pattern.ts';
import { childrenOf, isAccess, isLoop } from './syntax.ts';

type Evaluate = (evaluator: unknown, node: unknown, scope: unknown) => unknown;

interface Internals {
  evaluate: Evaluate;
  /** Calls a function with its evaluated arguments, the receiver first. */
  handle: (values: unknown[], second: unknown, third: unknown) => unknown;
  meta: { evaluate: Evaluate; alternate?: { evaluate: Evaluate }; macro?: { evaluate: Evaluate } };
}

const CHARACTERS_PER_STEP = 8;
const STEPS_PER_ERROR = 200;
const STEPS_PER_TIME_ZONE = 2000;
/** A list or map in a result is copied, checked and hashed afterwards. */
const RESULT_WEIGHT = 50;

const lengthOf = (value: unknown): number =>
  typeof value === 'string' || Array.isArray(value) ? value.length : 0;

const searchCost = ([text, part]: unknown[]): number => (lengthOf(text) * lengthOf(part)) / 64;

/** Functions that can take longer than reading their arguments does. They pay before they run. */
const CALL_COSTS = new Map<string, (values: unknown[]) => number>([
  ['contains', searchCost],
  ['indexOf', searchCost],
  ['lastIndexOf', searchCost],
  ['split', (values) => searchCost(values) + lengthOf(values[0]) / 2],
  ['join', ([list, separator]) => (lengthOf(list) * lengthOf(separator)) / CHARACTERS_PER_STEP],
  ['json', ([bytes]) => (bytes instanceof Uint8Array ? bytes.length : 0)],
  ['slug', ([text]) => 20 + 2 * lengthOf(text)],
  ['timestamp', () => 10],
  // The library reads a duration with a regular expression that backtracks.
  ['duration', ([text]) => 20 + lengthOf(text) ** 3 / 64],
]);

const timeZoneCost = (values: unknown[]): number => (values.length > 1 ? STEPS_PER_TIME_ZONE : 0);

/** Pays for a value in full. A part that occurs twice counts twice, as it would when compared or printed. */
function payFor(value: unknown, meter: Meter, weight: number): void {
  if (typeof value === 'string' || value instanceof Uint8Array)
    return meter.spend(weight + Math.floor(value.length / CHARACTERS_PER_STEP));
  meter.spend(weight);
  if (typeof value !== 'object' || value === null) return;
  if (value instanceof Optional) return payFor(value.hasValue() && value.value(), meter, weight);
  const parts: Iterable<unknown> =
    Array.isArray(value) || value instanceof Map ? value : Object.entries(value);
  for (const part of parts) payFor(part, meter, weight);
}

function meterCall(node: Internals, name: string, meter: () => Meter): void {
  const cost = name.startsWith('get') ? timeZoneCost : CALL_COSTS.get(name);
  if (!cost && name !== 'matches') return;
  const { handle } = node;
  node.handle = (values, second, third) => {
    const [text, pattern] = values;
    if (cost) meter().spend(Math.floor(cost(values)));
    else if (typeof text === 'string' && typeof pattern === 'string') return matches(text, pattern, meter());
    return handle(values, second, third);
  };
}

/** Returns a function that runs the program and charges the meter. It throws if the meter stops it. */
export function metered<Input>(
  program: { ast: ASTNode } & ((input: Input) => unknown),
  sourceLength: number,
): (input: Input, meter: Meter) => unknown {
  let meter: Meter;

  const meterValue = (node: Internals): void => {
    const expanded = node.meta.alternate ?? node.meta.macro;
    const { evaluate } = node.meta;
    node.evaluate = (evaluator, self, scope) => {
      meter.spend(1);
      const value = expanded
        ? expanded.evaluate(evaluator, expanded, scope)
        : evaluate(evaluator, self, scope);
      if (typeof value === 'string' || typeof value === 'object') payFor(value, meter, 1);
      return value;
    };
  };

  // CEL carries on after some errors, and the library formats the source into each of them.
  const meterErrors = (node: Internals): void => {
    const { evaluate } = node;
    node.evaluate = (evaluator, self, scope) => {
      try {
        return meter.stopped ?? evaluate(evaluator, self, scope);
      } catch (thrown) {
        meter.spend(STEPS_PER_ERROR + Math.floor(sourceLength / CHARACTERS_PER_STEP));
        throw thrown;
      }
    };
  };

  const visit = (node: ASTNode, parent?: ASTNode): void => {
    const internals = node as unknown as Internals;
    for (const child of childrenOf(node)) visit(child, node);
    if (node.op === 'call' || node.op === 'rcall') meterCall(internals, node.args[0], () => meter);
    const isSwallowed = mayFailUnnoticed(node, parent);
    if (isSwallowed || !isFree(node, parent)) meterValue(internals);
    if (isSwallowed) meterErrors(internals);
  };
  visit(program.ast);

  return (input, given) => {
    meter = given;
    meter.start();
    try {
      const value = program(input);
      if (typeof value === 'object') payFor(value, meter, RESULT_WEIGHT);
      if (meter.stopped) throw meter.stopped;
      return value;
    } catch (thrown) {
      throw meter.stopped ?? thrown;
    } finally {
      meter.finish();
    }
  };
}

/** Numbers cost nothing, nor does the map from which one key is read. */
function isFree(node: ASTNode, parent: ASTNode | undefined): boolean {
  if (node.op === 'value') return typeof node.args === 'bigint';
  return (
    parent !== undefined &&
    isAccess(parent) &&
    parent.args[0] === node &&
    (node.op === 'id' || isAccess(node))
  );
}

function mayFailUnnoticed(node: ASTNode, parent: ASTNode | undefined): boolean {
  if (parent?.op === '||' || parent?.op === '&&') return parent.args[0] === node;
  return parent?.op === 'rcall' && isLoop(parent) && parent.args[2][1] === node;
}
