import { uniq } from 'es-toolkit';
import { readSecret } from '../../aws/secrets.ts';
import { absenceFrom } from '../../inventory/listing.ts';
import { microseconds } from '../../inventory/order.ts';
import { listSource } from '../../inventory/pull.ts';
import type { Named } from '../../model/api/config.ts';
import { machineIdOf } from '../../model/api/event.ts';
import { pullInterval, type SourceSpec } from '../../model/api/source.ts';
import type { MachineRecord, SourceState } from '../../model/stored/items.ts';
import { eventsFor, liveIds, sendImport } from '../../operations/send.ts';
import { SECOND } from '../../util/duration.ts';
import { canonicalJson } from '../../util/hash.ts';
import { messageOf } from '../../util/problem.ts';
import type { Invocation } from '../invocation.ts';

/** Ticks do not come to the second, and one that is a moment early must not cost a whole minute. */
const SLACK = 30 * SECOND;

/** Reads a pull source if it is due and no other invocation is at it. */
export async function pullSource(
  source: Named<SourceSpec>,
  invocation: Invocation,
  isForced: boolean,
): Promise<void> {
  const { sources, telemetry, deadline } = invocation;
  const interval = pullInterval(source.spec);
  if (interval === undefined) return;

  const now = invocation.clock.now();
  const isDue = ({ busyUntil, triedAt = 0, error }: SourceState): boolean =>
    busyUntil < now &&
    (isForced || now - triedAt > (error ? Math.min(interval, 300 * SECOND) : interval) - SLACK);
  if (
    !(await sources.update(source.name, (state) =>
      isDue(state) ? { ...state, busyUntil: deadline, triedAt: now } : undefined,
    ))
  )
    return;

  const result = await bringInLine(source, invocation).catch((thrown: unknown) => {
    telemetry.log.error('source could not be read', { source: source.name, cause: messageOf(thrown) });
    return { error: messageOf(thrown).slice(0, 1000) };
  });
  await sources.update(source.name, (state) => ({ ...state, busyUntil: 0, error: undefined, ...result }));
}

async function bringInLine(
  { name, spec }: Named<SourceSpec>,
  invocation: Invocation,
): Promise<Partial<SourceState>> {
  const signal = AbortSignal.timeout(Math.max(1, invocation.deadline - invocation.clock.now()));
  const { listing, startedAt, confirmGone } = await listSource(spec, { readSecret, signal });
  const records = await invocation.inventory.records(name);

  // The events carry the time at which the listing began, so whatever has arrived since then wins.
  const isOlder = (record: MachineRecord | undefined): boolean =>
    !record ||
    ('version' in record.order ? record.sentAt * 1000 : record.order.microseconds) <= microseconds(startedAt);
  const machines = listing.machines.filter((machine) => {
    const record = records.get(machine.id);
    return isOlder(record) && canonicalJson(record?.machine ?? null) !== canonicalJson(machine);
  });
  const known = liveIds(records).filter((id) => isOlder(records.get(id)));
  const saidGone = new Set(listing.deleted);
  const doubtful = known.filter(absenceFrom(listing)).filter((id) => !saidGone.has(id));
  const deleted = uniq([...known.filter((id) => saidGone.has(id)), ...(await confirmGone(doubtful))]);

  // A record that has a version is corrected under that version, so its producer's next event still follows.
  const events = eventsFor({ machines, deleted }, { source: name, time: startedAt }).map((event) => {
    const order = records.get(machineIdOf(event))?.order;
    return order && 'version' in order ? { ...event, ...order, force: true } : event;
  });
  await sendImport(invocation, events, records, { forcedAt: Date.parse(startedAt) });
  invocation.telemetry.log.info('source read', {
    source: name,
    machines: listing.machines.length,
    changed: machines.length,
    deleted: deleted.length,
  });
  if (listing.rejected.length > 0) invocation.telemetry.measure('RejectedInput', listing.rejected.length);
  const rejected = listing.rejected.slice(0, 20).map(({ message }) => message.slice(0, 500));
  return { readAt: invocation.clock.now(), machines: listing.machines.length, rejected };
}
