// Parses YAML within the limits of a configuration. It uses the `yaml` package, which knows where each field was
// written, and replaces the package's searches for repeated keys and for anchors, which take quadratic time.
import {
  CST,
  Composer,
  Lexer,
  Parser,
  isAlias,
  isCollection,
  isPair,
  isScalar,
  visit,
  type Alias,
  type Document,
  type DocumentOptions,
  type Node,
  type SchemaOptions,
  type YAMLError,
} from 'yaml';
import { MAX_NESTING, TOO_DEEP, measureExpansion } from '../util/limits.ts';
import { InputError } from '../util/problem.ts';
import type { Totals } from './limits.ts';

const VALUE_TOKENS = new Set<unknown>([
  'scalar',
  'single-quoted-scalar',
  'double-quoted-scalar',
  'alias',
  'flow-map-start',
  'flow-seq-start',
  'doc-mode',
]);
const BLANK_TOKENS = new Set<unknown>(['space', 'comment', 'newline']);

/** Counts tokens as they are read, so that an oversized file is refused before its tree is built. */
function* tokensOf(text: string, totals: Totals, onNewLine?: (offset: number) => void): Generator<CST.Token> {
  const parser = new Parser(onNewLine);
  onNewLine?.(0);
  let isScalarText = false;
  for (const lexeme of new Lexer().lex(text)) {
    const type = CST.tokenType(lexeme);
    if (!isScalarText && !BLANK_TOKENS.has(type))
      totals.count(VALUE_TOKENS.has(type) ? 'value' : 'punctuation mark');
    isScalarText = !isScalarText && type === 'scalar';
    yield* parser.next(lexeme);
    if (parser.stack.length > MAX_NESTING && parser.stack.filter(CST.isCollection).length > MAX_NESTING)
      throw new InputError(TOO_DEEP);
  }
  yield* parser.end();
}

/** Throws an InputError beyond a limit. Syntax errors are in each document's `errors`. */
export function* parseYaml(
  text: string,
  totals: Totals,
  options: DocumentOptions & SchemaOptions,
  onNewLine?: (offset: number) => void,
): Generator<Document.Parsed> {
  for (let at = text.indexOf('\n'); at >= 0; at = text.indexOf('\n', at + 1)) totals.count('line');
  const { uniqueKeys, isReal } = repeatedKeys();
  for (const document of new Composer({ ...options, uniqueKeys }).compose(
    tokensOf(text, totals, onNewLine),
  )) {
    document.errors = document.errors.filter(isReal);
    linkAliases(document);
    yield document;
  }
}

/**
 * The package compares each key with the earlier ones of its map until two are equal. `uniqueKeys` ends that search
 * at the map's first key, and looks in a set. Every key then gets an error, and `isReal` picks the true ones.
 */
function repeatedKeys(): {
  uniqueKeys: (first: Node, key: Node) => boolean;
  isReal: (error: YAMLError) => boolean;
} {
  const keysByFirst = new WeakMap<Node, Set<unknown>>();
  const identityOf = (key: Node): unknown => (isScalar(key) ? key.value : key);
  const answers: boolean[] = [];
  let next = 0;
  return {
    uniqueKeys(first, key) {
      const keys = keysByFirst.get(first) ?? new Set([identityOf(first)]);
      answers.push(keys.has(identityOf(key)));
      keysByFirst.set(first, keys.add(identityOf(key)));
      return true;
    },
    isReal: ({ code }) => code !== 'DUPLICATE_KEY' || answers[next++] === true,
  };
}

/** Points each alias at the last anchor of its name before it. */
function linkAliases(document: Document): void {
  const anchors = new Map<string, Exclude<Node, Alias>>();
  visit(document, {
    Alias(_position, alias) {
      const target = anchors.get(alias.source);
      alias.resolve = () => target;
    },
    Value(_position, node) {
      if (node.anchor) anchors.set(node.anchor, node);
    },
  });
}

/** The value of a document from `parseYaml`. It is measured first, because merge keys copy what they name. */
export function valueOf(document: Document, totals: Totals): unknown {
  const resolved = (node: unknown): unknown => (isAlias(node) ? node.resolve(document) : node);
  const contentOf = (node: unknown): string | unknown[] => {
    if (!isCollection(node)) return isScalar(node) ? (node.source ?? '') : '';
    return node.items.flatMap((item) => (isPair(item) ? [item.key, item.value] : [item])).map(resolved);
  };
  totals.addExpanded(measureExpansion(document.contents, contentOf));
  return document.toJS({ maxAliasCount: -1 });
}
