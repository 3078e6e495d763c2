import { sumBy, uniq } from 'es-toolkit';
import type { Deployment } from '../aws/deployment.ts';
import type { EventMessage } from '../aws/event-message.ts';
import type { Listing } from '../inventory/listing.ts';
import { machineIdOf, type MachineEvent } from '../model/api/event.ts';
import type { MachineRecord } from '../model/stored/items.ts';
import { clusterOf } from '../store/inventory-store.ts';
import { chunksByWeight, groupBy, jsonBytes } from '../util/lists.ts';

const MESSAGES_AT_ONCE = 50;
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
 * Returns how many were sent, which is fewer than all if the signal came first.
 */
export async function sendImport(
  { imports, queues }: Deployment,
  events: MachineEvent[],
  records: Map<string, MachineRecord>,
  { forcedAt, signal }: { forcedAt?: number; signal?: AbortSignal } = {},
): Promise<number> {
  const parts = [...groupBy(events, ({ force }) => String(force)).values()].flatMap((some) =>
    chunksByWeight(some, jsonBytes, MESSAGE),
  );
  const clusters = uniq(
    events.flatMap((event) => [
      ...clusterOf(records.get(machineIdOf(event))),
      ...clusterOf('machine' in event ? event : undefined),
    ]),
  );
  const id =
    events[0] && events.length > 1 && !signal?.aborted
      ? await imports.open(events[0].source, parts.length, clusters)
      : undefined;
  const messages = parts.map((part, index): EventMessage => ({
    body: JSON.stringify(part),
    part: id ? [id, String(index)] : undefined,
    sentAt: part[0]?.force ? forcedAt : undefined,
  }));
  let sent = 0;
  try {
    for (; sent < messages.length && !signal?.aborted; sent += MESSAGES_AT_ONCE)
      await queues.sendEvents(messages.slice(sent, sent + MESSAGES_AT_ONCE));
  } finally {
    // The guard must not wait for parts that will never come.
    const unsent = messages.slice(sent).map(({ part }) => part?.[1] ?? '');
    if (id && unsent.length > 0) await queues.wake(await imports.finish(id, unsent));
  }
  return sumBy(parts.slice(0, sent), (part) => part.length);
}
