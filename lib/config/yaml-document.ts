import {
  LineCounter,
  isMap,
  isNode,
  isPair,
  isScalar,
  isSeq,
  parseAllDocuments,
  visit,
  type Document,
} from 'yaml';
import { messageOf } from '../util/problem.ts';
import type { FieldPath } from '../util/validation.ts';

/** One document of a file, which remembers where each of its fields was written. */
export interface YamlDocument {
  value: unknown;
  /** `file:line` of the field, or of its nearest parent when the field is absent. */
  locate: (path: FieldPath) => string;
}

export function parseDocuments(file: string, text: string): { documents: YamlDocument[]; errors: string[] } {
  const lineCounter = new LineCounter();
  const at = (offset: number): string => `${file}:${lineCounter.linePos(offset).line}`;
  const documents: YamlDocument[] = [];
  const errors: string[] = [];

  let parsed: Document.Parsed[] = [];
  try {
    parsed = parseAllDocuments(text, { lineCounter, prettyErrors: false, merge: true });
  } catch (thrown) {
    if (!(thrown instanceof RangeError)) throw thrown;
    errors.push(`${file}:1: is nested too deeply`);
  }
  for (const document of parsed) {
    const locate = (path: FieldPath): string => at(offsetOf(document.contents, path) ?? 0);
    const [fault] = [...document.errors, ...document.warnings];
    if (fault) {
      errors.push(`${at(fault.pos[0])}: ${fault.message.slice(0, 300)}${hintFor(text, fault.pos)}`);
      continue;
    }
    try {
      keepAsTyped(document);
      const value: unknown = document.toJS();
      // JSON.stringify also refuses an alias that contains itself.
      if (JSON.stringify(value).includes('"__proto__":')) throw new Error('"__proto__" cannot be a key');
      if (value !== null) documents.push({ value, locate });
    } catch (thrown) {
      errors.push(`${locate([])}: ${messageOf(thrown).split('\n')[0] ?? ''}`);
    }
  }
  return { documents, errors };
}

/** The usual causes of a syntax error, which the parser's message does not name. */
function hintFor(text: string, [start, end]: [number, number]): string {
  const near = text.slice(Math.max(0, start - 200), end + 200);
  if (/^```/m.test(near)) return '; remove the ``` lines around the documents';
  if (near.includes('\u00a0')) return '; there is a non-breaking space here, as web pages give';
  return /[{[][^\n]*\$\{/.test(near) ? '; put a value with ${...} in quotes' : '';
}

const TEXT_FIELDS = new Set<unknown>([
  'labels',
  'annotations',
  'taints',
  'match',
  'current',
  'name',
  'aliases',
]);
const NAME_FIELDS = new Set<unknown>(['cluster', 'failureDomain', 'failureDomains']);

/** Where text is expected, `1.10` and `007` must not become `1.1` and `7`. */
function keepAsTyped(document: Document): void {
  visit(document, {
    Scalar(position, node, ancestors) {
      if (node.value === null || node.source === undefined || node.source === '<<') return;
      const keys = ancestors.flatMap((parent) =>
        isPair(parent) && isScalar(parent.key) ? [parent.key.value] : [],
      );
      const isText = keys.some((key) => TEXT_FIELDS.has(key) || NAME_FIELDS.has(key));
      if (position === 'key' || (isText && keys.at(-1) !== 'once' && !keys.includes('kubelet')))
        node.value = node.source;
    },
  });
}

function offsetOf(node: unknown, [step, ...rest]: FieldPath): number | undefined {
  if (!isNode(node)) return undefined;
  if (step === undefined) return node.range?.[0];
  if (isSeq(node)) return offsetOf(node.items[Number(step)], rest) ?? node.range?.[0];
  const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && key.value === step) : undefined;
  if (!pair) return node.range?.[0];
  return (rest.length > 0 ? offsetOf(pair.value, rest) : undefined) ?? offsetOf(pair.key, []);
}
