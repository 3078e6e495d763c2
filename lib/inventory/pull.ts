import type { SourceSpec } from '../model/api/source.ts';
import { readFile } from './files/read.ts';
import { askSources } from './sources/index.ts';
import type { PullContext, Snapshot } from './sources/types.ts';

/** Reads a pull source to its end. Throws rather than return a part. */
export async function listSource(source: SourceSpec, context: PullContext): Promise<Snapshot> {
  const snapshot = askSources((kind) => kind.list?.(source, context, readFile));
  if (!snapshot) throw new Error('the source has no pull settings');
  return snapshot;
}
