import type { Deployment } from '../aws/deployment.ts';
import { clusterOf } from '../store/inventory-store.ts';
import type { Listing } from '../inventory/listing.ts';
import { machineIdOf, type MachineEvent } from '../model/api/event.ts';
import { chunksByWeight, groupBy, jsonBytes, unique } from '../util/lists.ts';
import type { MachineRecord } from '../model/stored/items.ts';

const MESSAGE = { items: 100, bytes: 200_000 };

type Common = Pick<MachineEvent, 'source' | 'time' | 'force'>;

/** A saved event keeps its own source and its version or time, so that sending an old file cannot undo a newer one. */
export function eventsFor(
  { machines, deleted, stated }: Omit<Listing, 'rejected'>,
  common: Common,
): MachineEvent[] {
  return [
    ...machines.map((machine): MachineEvent => ({
      type: 'machine.upserted',
      ...common,
      ...stated?.get(machine.id),
      machine,
    })),
    ...deleted.map((id): MachineEvent => ({ type: 'machine.deleted', ...common, ...stated?.get(id), id })),
  ];
}

export const liveIds = (records: Map<string, MachineRecord>): string[] =>
  [...records].filter(([, { machine }]) => machine).map(([id]) => id);

/**
 * Sends one source's events as one import, so that the guard sees the change whole.
 * Forced events count as sent at `forcedAt`, so that whatever came after it stands.
 */
export async function sendImport(
  { guard, queues }: Deployment,
  events: MachineEvent[],
  records: Map<string, MachineRecord>,
  forcedAt?: number,
): Promise<void> {
  const parts = [...groupBy(events, ({ force }) => String(force)).values()].flatMap((some) =>
    chunksByWeight(some, jsonBytes, MESSAGE),
  );
  const clusters = unique(
    events.flatMap((event) => [
      ...clusterOf(records.get(machineIdOf(event))),
      ...clusterOf('machine' in event ? event : undefined),
    ]),
  );
  const id =
    events[0] && events.length > 1
      ? await guard.openImport(events[0].source, parts.length, clusters)
      : undefined;
  await queues.sendEvents(
    parts.map((part, index) => ({
      body: JSON.stringify(part),
      part: id ? [id, String(index)] : undefined,
      sentAt: part[0]?.force ? forcedAt : undefined,
    })),
  );
}
