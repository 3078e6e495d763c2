import type { MachineEvent } from '../model/api/event.ts';
import { machineKey, type Machine } from '../model/api/machine.ts';

export interface Rejection {
  /** Set when the record's identity could be read, so that it is not taken for deleted. */
  id?: string;
  message: string;
}

/** What a saved event says of itself. */
export type Stated = Partial<Pick<MachineEvent, 'source' | 'version' | 'time'>>;

/** What a file or a source holds. */
export interface Listing {
  machines: Machine[];
  /** Ids that the input says are gone. */
  deleted: string[];
  /** While one of these lacks an id, a machine's absence proves nothing. */
  rejected: Rejection[];
  /** By id. */
  stated?: Map<string, Stated>;
}

export const emptyListing = (): Listing => ({ machines: [], deleted: [], rejected: [] });

/** A saved event that names its source keeps it. */
export const keyIn = ({ stated }: Listing, source: string, id: string): string =>
  machineKey(stated?.get(id)?.source ?? source, id);

/** Whether a complete listing proves that the machine with this id is gone. */
export function absenceFrom({ machines, rejected }: Listing): (id: string) => boolean {
  const present = new Set([...machines, ...rejected].map(({ id }) => id));
  return (id) => !present.has(undefined) && !present.has(id);
}
