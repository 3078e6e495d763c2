import type { MachineEvent } from '../model/api/event.ts';
import { machineKey, sourceOf, type Machine } from '../model/api/machine.ts';
import type { Format } from '../model/api/source.ts';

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
  /** What a file was read as. */
  format?: Format;
  warnings?: string[];
  /** Set when the input is not whole, so that a machine's absence proves nothing. A warning or a rejection says why. */
  isPartial?: boolean;
  scope?: Scope;
  /** True if the input has no column or field for this fact, so that the machine's value is unknown rather than empty. */
  isUntold?: (machine: Machine, fact: string) => boolean;
  /** Takes from a stored machine what its Source would not store today. */
  withoutSecrets?: (machine: Machine) => Machine;
}

/** The part of a source that a listing speaks for, such as its devices. */
export interface Scope {
  includes: (id: string, stored: Machine | undefined) => boolean;
  /** Says what is not pruned, and why. */
  limit: string;
}

export const emptyListing = (): Listing => ({ machines: [], deleted: [], rejected: [] });

/** A saved event that names its source keeps it. */
export const keyIn = ({ stated }: Listing, source: string, id: string): string =>
  machineKey(stated?.get(id)?.source ?? source, id);

/** Whether the listing proves that the machine with this id is gone. */
export function absenceFrom(
  { machines, rejected, isPartial, scope }: Listing,
  stored?: ReadonlyMap<string, Machine>,
): (id: string) => boolean {
  const present = new Set([...machines, ...rejected].map(({ id }) => id));
  if (isPartial || present.has(undefined)) return () => false;
  return (id) => !present.has(id) && (scope?.includes(id, stored?.get(id)) ?? true);
}

/** Whether a file speaks for the machine with this key, so that a node which it no longer matches is an orphan. */
export function coverageOf(listing: Listing, source: string, prune: boolean): (key: string) => boolean {
  // A machine whose cluster the file cannot tell has not left the one that it is in.
  const placed = listing.machines.filter((machine) => !listing.isUntold?.(machine, 'cluster'));
  const named = new Set(
    [...placed.map(({ id }) => id), ...listing.deleted].map((id) => keyIn(listing, source, id)),
  );
  const isAbsent = absenceFrom(listing);
  return (key) =>
    named.has(key) || (prune && sourceOf(key) === source && isAbsent(key.slice(source.length + 1)));
}

/** Why `--prune` does less than it was asked to. */
export function pruningLimit({ rejected, isPartial, scope }: Listing): string | undefined {
  if (isPartial) return 'nothing is pruned, because the listing is not whole';
  if (rejected.some(({ id }) => id === undefined))
    return 'nothing is pruned, because a bad record could be any machine';
  return scope?.limit;
}
