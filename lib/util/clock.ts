import { setTimeout } from 'node:timers/promises';

/** Passed in, so that tests move time instead of waiting for it. */
export interface Clock {
  now: () => number;
  /** Rejects when the signal is aborted. */
  sleep: (ms: number, signal?: AbortSignal) => Promise<void>;
}

export const systemClock: Clock = {
  now: Date.now,
  sleep: (ms, signal) => setTimeout(ms, undefined, { signal }),
};
