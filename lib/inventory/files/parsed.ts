import type { Order } from '../../model/stored/items.ts';
import type { RecordResult } from '../admit.ts';
import type { Stated } from '../listing.ts';

/** A fault that makes a whole file unreadable. */
export class LineError extends Error {
  readonly line: number;

  constructor(line: number, message: string) {
    super(message);
    this.line = line;
  }
}

/** JSON or YAML documents, with the line on which each map and list near the top starts. */
export interface Parsed {
  documents: { value: unknown; line: number }[];
  lines: Map<unknown, number>;
  /** Lines of a JSON Lines file that are not JSON. */
  broken: LineError[];
}

/** Deep enough for `_meta.hostvars.HOST` and `Reservations[0].Instances[0]`. */
export const LOCATED_DEPTH = 4;

/** Where a saved event stands among those of its machine. */
export interface Sequence {
  by: 'version' | 'time' | 'place in the file';
  order: Order;
  stated?: Stated;
}

export type FileResult = RecordResult & { sequence?: Sequence };

/** One record of a file. It is checked later, so that the total is known and progress can be shown. */
export interface Entry {
  line: number;
  judge: () => FileResult;
}
