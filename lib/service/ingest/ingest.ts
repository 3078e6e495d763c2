import { uniq } from 'es-toolkit';
import pMap from 'p-map';
import type { EventMessage, ReceivedMessage } from '../../aws/event-message.ts';
import { unwrap, type Content } from '../../inventory/envelopes.ts';
import { describeIgnored, resolveEvent, type Arrival, type EventResolution } from '../../inventory/order.ts';
import { redactMessage } from '../../inventory/redact.ts';
import { secretRemover } from '../../inventory/secret-fields.ts';
import { aliasResolver, sourceSettings, type Config } from '../../model/api/config.ts';
import { machineIdOf } from '../../model/api/event.ts';
import { machineKey } from '../../model/api/machine.ts';
import { wakeSchema, type MachineRecord } from '../../model/stored/items.ts';
import { ANY_CLUSTER } from '../../model/stored/sources.ts';
import { clustersToTell } from '../../store/inventory-store.ts';
import { UnreadableItemError, type Stored } from '../../store/item.ts';
import { groupBy } from '../../util/lists.ts';
import { InputError, messageOf } from '../../util/problem.ts';
import type { Invocation } from '../invocation.ts';
import { wakeUnlessWaiting } from '../wake.ts';
import { interpret } from './interpret.ts';
import { requestPull } from './request-pull.ts';
import { noteRecordChanges, type RecordChange } from './timeline.ts';

interface Delivery extends Arrival {
  message: ReceivedMessage;
  /** The item as it was sent. */
  item: unknown;
}

/** A message with more events than this is an import, which the guard judges only as a whole. */
const LARGEST_PLAIN_MESSAGE = 3;

/** Lambda's own detection of loops is off, so this ends a chain of messages that makes no headway. */
const MOST_RESENDS = 50;

/** Stores the events of a batch and wakes their clusters. Returns the ids of the messages to deliver again. */
export async function ingest(
  messages: Map<string, ReceivedMessage>,
  invocation: Invocation,
): Promise<string[]> {
  const batch = new Batch(invocation, await invocation.rules.current());
  await batch.run([...messages.values()]);
  return [...messages].filter(([, message]) => batch.failed.has(message)).map(([id]) => id);
}

class Batch {
  readonly failed = new Set<ReceivedMessage>();
  readonly #invocation: Invocation;
  readonly #config: Config;
  readonly #refused: { message: ReceivedMessage; aside: EventMessage }[] = [];
  readonly #unreached: Delivery[] = [];
  readonly #stored: Stored<MachineRecord>[] = [];
  readonly #changes: RecordChange[] = [];

  constructor(invocation: Invocation, config: Config) {
    this.#invocation = invocation;
    this.#config = config;
  }

  async run(messages: ReceivedMessage[]): Promise<void> {
    const { inventory, imports } = this.#invocation;
    const opened = await pMap(messages, (message) => this.#guarded([message], () => this.#open(message)));
    const deliveries = opened.flatMap((some) => some ?? []);

    // All of a machine's events in the batch come down to one write.
    const byMachine = groupBy(deliveries, ({ event }) => machineKey(event.source, machineIdOf(event)));
    await pMap(
      byMachine.values(),
      (some) =>
        this.#guarded(
          some.map(({ message }) => message),
          () => this.#store(some),
        ),
      { concurrency: 25 },
    );

    const done = await pMap(messages, (message) => this.#guarded([message], () => this.#finish(message)));
    const parts = messages.filter((message, index) => done[index] && message.part);
    const finished = await pMap(
      groupBy(parts, ({ part }) => part?.[0] ?? ''),
      ([id, some]) =>
        this.#guarded(some, () =>
          imports.finish(
            id,
            some.map(({ part }) => part?.[1] ?? ''),
          ),
        ),
    );
    const touched = [
      ...this.#stored.flatMap(({ value }) => clustersToTell(value)),
      ...finished.flatMap((some) => some ?? []),
    ];
    await wakeUnlessWaiting(this.#invocation, touched.map(aliasResolver(this.#config)));
    await pMap(this.#stored, (record) => inventory.forgetLeft(record), { concurrency: 25 });
    // The records are stored, so another delivery would find no change to tell of.
    await noteRecordChanges(this.#invocation, this.#changes, aliasResolver(this.#config)).catch(
      (thrown: unknown) =>
        this.#invocation.telemetry.log.warn('timeline not written', { cause: messageOf(thrown) }),
    );
  }

  async #guarded<T>(messages: ReceivedMessage[], step: () => Promise<T>): Promise<T | undefined> {
    try {
      return await step();
    } catch (thrown) {
      const ids = uniq(messages.map(({ id }) => id));
      this.#invocation.telemetry.log.error('message failed, and will be delivered again', {
        messages: ids,
        cause: messageOf(thrown),
      });
      for (const message of messages) this.failed.add(message);
      return undefined;
    }
  }

  async #open(message: ReceivedMessage): Promise<Delivery[]> {
    const contents = this.#unwrap(message);
    const wake = wakeSchema.safeParse(contents[0]?.value).data;
    if (wake && contents.length === 1) {
      await this.#invocation.queues.wake([wake.cluster], wake.hops);
      return [];
    }

    const deliveries: Delivery[] = [];
    for (const [index, { value: item, id = message.id }] of contents.entries()) {
      const place = (message.place ?? 0) + index;
      const origin = {
        message,
        item,
        place,
        sentAt: message.sentAt,
        id: contents.length > 1 ? `${id}#${place}` : id,
      };
      const meaning = await interpret(item, this.#config, message.source);
      const { events, refusal, again, pull, remarks = [] } = meaning;
      if (again) await this.#invocation.queues.sendEvents([{ ...again, id: origin.id }]);
      if (pull !== undefined) await requestPull(pull, this.#config, this.#invocation);
      for (const [cause, field] of remarks)
        this.#invocation.telemetry.log.warn('field not stored', { event: origin.id, field, cause });
      if (refusal) this.#refuse(origin, refusal, contents.length === 1 ? message.body : undefined);
      deliveries.push(...events.map((event) => ({ ...origin, event })));
    }
    await this.#openImport(message, deliveries);
    return deliveries;
  }

  #unwrap(message: ReceivedMessage): Content[] {
    try {
      return unwrap(message.body);
    } catch (thrown) {
      if (!(thrown instanceof InputError)) throw thrown;
      this.#refused.push({ message, aside: { ...message, part: undefined, reason: thrown.message } });
      return [];
    }
  }

  async #openImport(message: ReceivedMessage, deliveries: Delivery[]): Promise<void> {
    const [first] = deliveries;
    if (message.part || !first || deliveries.length <= LARGEST_PLAIN_MESSAGE) return;
    message.part = [await this.#invocation.imports.open(first.event.source, 1, [ANY_CLUSTER], message), '0'];
  }

  #refuse(
    { message, item, id, sentAt, place }: Omit<Delivery, 'event'>,
    reason: string,
    body = JSON.stringify(item),
  ): void {
    this.#refused.push({ message, aside: { body, id, sentAt, place, source: message.source, reason } });
  }

  async #store(deliveries: Delivery[]): Promise<void> {
    const { inventory, deadline, clock } = this.#invocation;
    const [{ event }] = deliveries as [Delivery];
    if (clock.now() > deadline) return void this.#unreached.push(...deliveries);

    const resolutions = new Map<Delivery, EventResolution>();
    let before: MachineRecord | undefined;
    const decide = (present?: MachineRecord): MachineRecord | undefined => {
      before = present;
      let latest = present;
      for (const delivery of deliveries) {
        const resolution = resolveEvent(delivery, latest, clock.now());
        resolutions.set(delivery, resolution);
        if (resolution.verdict === 'newer')
          latest = { ...present, ...resolution.record, import: delivery.message.part?.[0] };
      }
      return [...resolutions.values()].some(({ verdict }) => verdict === 'newer' || verdict === 'repeated')
        ? latest
        : undefined;
    };
    try {
      const stored = await inventory.store(event.source, machineIdOf(event), decide);
      if (stored) this.#stored.push(stored);
      const message = deliveries.findLast((one) => resolutions.get(one)?.verdict === 'newer')?.message;
      if (stored && message)
        this.#changes.push({
          key: machineKey(event.source, machineIdOf(event)),
          // A record may have been stored with secrets, which must not reach the timeline as they go.
          before:
            before?.machine && secretRemover(sourceSettings(this.#config, event.source))(before.machine),
          after: stored.value.machine,
          message,
        });
    } catch (thrown) {
      if (!(thrown instanceof UnreadableItemError)) throw thrown;
      for (const delivery of deliveries)
        resolutions.set(delivery, { verdict: 'refused', reason: thrown.message });
    }
    await this.#report(machineKey(event.source, machineIdOf(event)), resolutions);
  }

  async #report(machine: string, resolutions: Map<Delivery, EventResolution>): Promise<void> {
    const { inventory, telemetry } = this.#invocation;
    for (const [delivery, resolution] of resolutions) {
      if (resolution.verdict === 'refused') this.#refuse(delivery, resolution.reason);
      else telemetry.log.info('event', { event: delivery.id, machine, verdict: resolution.verdict });
    }
    // A machine has one such note, so only the last is written.
    const lost = [...resolutions.values()].flatMap((one) => ('ignored' in one && one.ignored) || []).at(-1);
    if (!lost) return;
    const { cluster, ...ignored } = lost;
    const about = { event: ignored.event, machine, verdict: 'superseded', cause: describeIgnored(ignored) };
    telemetry.log.warn('event lost to an earlier one', about);
    await inventory.noteIgnored(cluster, machine, ignored);
  }

  /** Sets aside what was refused and sends on what time did not allow. Returns whether the message is done with. */
  async #finish(message: ReceivedMessage): Promise<boolean> {
    const { queues, telemetry } = this.#invocation;
    // It comes again whole, so nothing of it is passed on now.
    if (this.failed.has(message)) return false;

    const refused = this.#refused
      .filter((entry) => entry.message === message)
      .map(({ aside }) => redactMessage(aside, this.#config));
    await queues.setAside(refused);
    for (const { id, reason } of refused) telemetry.log.warn('event set aside', { event: id, reason });
    if (refused.length > 0) telemetry.measure('RejectedInput', refused.length);

    const rest = this.#unreached
      .filter((delivery) => delivery.message === message)
      .sort((a, b) => a.place - b.place);
    if (rest.length === 0) return true;
    const resent = (message.resent ?? 0) + 1;
    if (resent > MOST_RESENDS) throw new Error(`time ran out for its events ${resent} times`);
    // Unlike the items that they came from, the events hold no secrets.
    const body = JSON.stringify(rest.map(({ event }) => event));
    await queues.sendEvents([{ ...message, body, resent, place: rest[0]?.place, reason: undefined }]);
    return false;
  }
}
