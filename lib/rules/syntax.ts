// Questions about the syntax tree of a CEL expression.
import type { ASTNode } from '@marcbachmann/cel-js';

const LOOPS = new Set(['all', 'exists', 'exists_one', 'map', 'filter']);

export const isLoop = (node: ASTNode): boolean => node.op === 'rcall' && LOOPS.has(node.args[0]);

export const isAccess = (node: ASTNode): node is Extract<ASTNode, { op: '.' | '.?' | '[]' | '[?]' }> =>
  node.op === '.' || node.op === '.?' || node.op === '[]' || node.op === '[?]';

export function childrenOf(node: ASTNode): ASTNode[] {
  const parts: unknown[] = [node.args].flat(3);
  return parts.filter((part): part is ASTNode => typeof part === 'object' && part !== null && 'op' in part);
}

/** The patterns that are written out in calls of `matches()`. */
export function literalPatterns(node: ASTNode): string[] {
  const pattern = node.op === 'rcall' && node.args[0] === 'matches' ? node.args[2][0] : undefined;
  const own = pattern?.op === 'value' && typeof pattern.args === 'string' ? [pattern.args] : [];
  return [...own, ...childrenOf(node).flatMap(literalPatterns)];
}
