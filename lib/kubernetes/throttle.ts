import { systemClock } from '../util/clock.ts';

export interface Limits {
  concurrency: number;
  requestsPerSecond?: number;
}

/** Paces one cluster's requests. A 429 halves the concurrency, and successes win it back. */
export class Throttle {
  limits: Limits;
  clock = systemClock;
  #share = 1;
  #active = 0;
  #nextStart = 0;
  #pausedUntil = 0;
  readonly #waiting: (() => void)[] = [];

  constructor(limits: Limits) {
    this.limits = limits;
  }

  async run<T>(request: () => Promise<T>): Promise<T> {
    while (this.#active >= this.#allowed()) await new Promise<void>((resume) => this.#waiting.push(resume));
    this.#active++;
    try {
      const now = this.clock.now();
      const start = Math.max(now, this.#nextStart, this.#pausedUntil);
      this.#nextStart = start + 1000 / (this.limits.requestsPerSecond ?? Infinity);
      if (start > now) await this.clock.sleep(start - now);
      return await request();
    } finally {
      this.#active--;
      this.#share = Math.min(1, this.#share + 0.002);
      for (const resume of this.#waiting.splice(0, Math.max(0, this.#allowed() - this.#active))) resume();
    }
  }

  slowDown(pauseMs: number): void {
    // Requests in flight are refused together, and count as one signal.
    if (this.clock.now() >= this.#pausedUntil)
      this.#share = Math.max(this.#share / 2, 1 / this.limits.concurrency);
    this.#pausedUntil = Math.max(this.#pausedUntil, this.clock.now() + pauseMs);
  }

  #allowed(): number {
    return Math.max(1, Math.round(this.limits.concurrency * this.#share));
  }
}
