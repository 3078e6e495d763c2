import { isDeepStrictEqual } from 'node:util';
import { kubeletPinOf, revisionOf } from '../../fleet/waves.ts';
import type { PendingChange } from '../../store/inventory-store.ts';
import { SECOND } from '../../util/duration.ts';
import type { Pass } from './pass.ts';

const idOf = ({ cluster, key }: PendingChange): string => `${cluster}\n${key}`;

/** A pass looks for events this often, and for all else once a second. */
const EVENT_INTERVAL = SECOND / 4;

/** A smaller cluster's pass is mostly over within a second, and spares the table until then. */
const LARGE_CLUSTER = 1000;

/** Checks the table while a full pass works: for new events, a pause, or newer rules. */
export class ChangePoller {
  /** The pass was planned for other rules or controls than those now in force. */
  shouldAbort = false;
  /** When the events that have been taken were read. */
  readAt: number;
  readonly #pass: Pass;
  readonly #taken = new Map<string, PendingChange>();
  #seen: { events: PendingChange[]; readAt: number };
  #onNewEvents?: (found: true) => void;

  constructor(pass: Pass, events: PendingChange[]) {
    this.#pass = pass;
    this.readAt = pass.invocation.clock.now();
    this.#seen = { events: [...events], readAt: this.readAt };
  }

  get taken(): PendingChange[] {
    return [...this.#taken.values()];
  }

  get hasNewEvents(): boolean {
    return this.#seen.events.length > 0;
  }

  /** The events that are new since the last call. The caller must read their records afterwards. */
  take(): PendingChange[] {
    const events = this.#seen.events.splice(0);
    for (const event of events) this.#taken.set(idOf(event), event);
    this.readAt = this.#seen.readAt;
    return events;
  }

  /** Calls `serve` whenever there are new events, until `work` is done or `serve` returns false. */
  async serveDuring(work: Promise<unknown>, serve: () => Promise<boolean>): Promise<void> {
    const ended = Promise.allSettled([work]).then(() => false);
    const nextEvents = (): Promise<boolean> => new Promise((resolve) => (this.#onNewEvents = resolve));
    try {
      while (await Promise.race([ended, this.hasNewEvents || nextEvents()])) if (!(await serve())) break;
    } finally {
      await ended;
    }
  }

  async during<T>(work: () => Promise<T>): Promise<T> {
    const done = new AbortController();
    const pollUntilDone = async (): Promise<void> => {
      const { clock } = this.#pass.invocation;
      let checkedAt = clock.now();
      const isLarge = this.#pass.cluster.status.counts.nodes > LARGE_CLUSTER;
      for (let pause = isLarge ? EVENT_INTERVAL : SECOND; ; pause = EVENT_INTERVAL) {
        await clock.sleep(pause, done.signal);
        const isDue = clock.now() >= checkedAt + SECOND;
        if (isDue) checkedAt = clock.now();
        await Promise.all([this.#pollEvents(), isDue ? this.#pollControls() : undefined]);
      }
    };
    // A pass that cannot see a pause had better end. The next one carries on.
    const polling = pollUntilDone().catch(() => (this.shouldAbort = true));
    try {
      return await work();
    } finally {
      done.abort();
      await polling;
    }
  }

  async #pollControls(): Promise<void> {
    const { invocation, cluster } = this.#pass;
    const [fleet, { control }] = await Promise.all([
      invocation.rules.fleet(),
      invocation.clusters.get(cluster.name),
    ]);
    this.shouldAbort ||=
      (fleet.paused && !cluster.fleet.paused) ||
      (control.paused && !cluster.control.paused) ||
      !isDeepStrictEqual(control.rollout, cluster.control.rollout) ||
      revisionOf(fleet, cluster.name) !== cluster.ruleRevision ||
      kubeletPinOf(fleet, cluster.name) !== kubeletPinOf(cluster.fleet, cluster.name);
  }

  async #pollEvents(): Promise<void> {
    const { invocation, cluster } = this.#pass;
    const readAt = invocation.clock.now();
    const events = await invocation.inventory.pending(cluster.names);
    const isNew = (event: PendingChange): boolean => event.seq !== this.#taken.get(idOf(event))?.seq;
    this.#seen = { events: events.filter(isNew), readAt };
    if (this.hasNewEvents) this.#onNewEvents?.(true);
  }
}
