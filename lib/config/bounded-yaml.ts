// Parses YAML within the limits of a configuration. It uses the `yaml` package, which knows where each field was
// written, and replaces the package's searches for repeated keys and for anchors, which take quadratic time.
import {
  CST,
  Composer,
  Lexer,
  Parser,
  YAMLParseError,
  isAlias,
  isCollection,
  isMap,
  isPair,
  isScalar,
  visit,
  type Document,
  type DocumentOptions,
  type Node,
  type SchemaOptions,
  type YAMLMap,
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
  const composer = new Composer({ ...options, uniqueKeys: false });
  for (const document of composer.compose(tokensOf(text, totals, onNewLine))) {
    const repeat = linkAliasesAndFindRepeat(document);
    if (repeat && repeat.pos[0] < (document.errors[0]?.pos[0] ?? Infinity)) document.errors.unshift(repeat);
    yield document;
  }
}

/** Points each alias at its anchor, and returns the error for the first key that a map has twice. */
function linkAliasesAndFindRepeat(document: Document): YAMLParseError | undefined {
  const anchors = new Map<string, Exclude<Node, { source: string; resolve: unknown }>>();
  let first = Infinity;
  visit(document, {
    Alias(_position, alias) {
      const target = anchors.get(alias.source);
      alias.resolve = () => target;
    },
    Value(_position, node) {
      if (node.anchor) anchors.set(node.anchor, node);
      if (isMap(node)) first = Math.min(first, offsetOfRepeat(node));
    },
  });
  if (first === Infinity) return undefined;
  return new YAMLParseError([first, first + 1], 'DUPLICATE_KEY', 'Map keys must be unique');
}

function offsetOfRepeat({ items }: YAMLMap): number {
  const seen = new Set<unknown>();
  for (const { key } of items) {
    if (!isScalar(key)) continue;
    if (seen.has(key.value)) return key.range?.[0] ?? 0;
    seen.add(key.value);
  }
  return Infinity;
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
