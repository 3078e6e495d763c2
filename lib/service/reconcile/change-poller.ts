import { setTimeout as sleep } from 'node:timers/promises';
import type { PendingChange } from '../../store/inventory-store.ts';
import { SECOND } from '../../util/duration.ts';
import { revisionOf } from '../../fleet/waves.ts';
import type { Pass } from './pass.ts';

const markId = ({ cluster, key }: PendingChange): string => `${cluster}\n${key}`;

/** Looks up every second, while a full pass works, for new events, a pause, or newer rules. */
export class ChangePoller {
  shouldAbort = false;
  /** When the marks that have been taken were read. */
  readAt: number;
  readonly #pass: Pass;
  readonly #taken = new Map<string, PendingChange>();
  #seen: { marks: PendingChange[]; readAt: number };

  constructor(pass: Pass, marks: PendingChange[]) {
    this.#pass = pass;
    this.readAt = pass.input.readAt;
    this.#seen = { marks, readAt: this.readAt };
  }

  get taken(): PendingChange[] {
    return [...this.#taken.values()];
  }

  get hasNews(): boolean {
    return this.#seen.marks.length > 0;
  }

  /** The marks that are new since the last call. The caller must read their records afterwards. */
  take(): PendingChange[] {
    const marks = this.#seen.marks.splice(0);
    for (const mark of marks) this.#taken.set(markId(mark), mark);
    this.readAt = this.#seen.readAt;
    return marks;
  }

  async during<T>(work: () => Promise<T>): Promise<T> {
    const done = new AbortController();
    const watch = async (): Promise<void> => {
      while (await sleep(SECOND, true, { signal: done.signal }).catch(() => false)) await this.#lookUp();
    };
    // Unable to see a pause, the pass had better end; the next one carries on.
    const watching = watch().catch(() => (this.shouldAbort = true));
    try {
      return await work();
    } finally {
      done.abort();
      await watching;
    }
  }

  async #lookUp(): Promise<void> {
    const { invocation, entry, fleet, revision } = this.#pass.input;
    const readAt = Date.now();
    const [marks, fleetNow, { control }] = await Promise.all([
      invocation.inventory.pending(this.#pass.names),
      invocation.rules.fleet(),
      invocation.clusters.get(entry.name),
    ]);
    const isPausedSince = (fleetNow.paused && !fleet.paused) || (control.paused && !entry.control.paused);
    if (isPausedSince || revisionOf(fleetNow, entry.name) !== revision) this.shouldAbort = true;
    const isNew = (mark: PendingChange): boolean => mark.seq > (this.#taken.get(markId(mark))?.seq ?? 0);
    this.#seen = { marks: marks.filter(isNew), readAt };
  }
}
