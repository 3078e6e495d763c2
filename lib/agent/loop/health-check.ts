import { SECOND, formatDuration } from '../../util/duration.ts';
import { NOT_READY } from '../cluster/own-node.ts';

/** A kubelet answers /healthz before it has checked its reservations and checkpoints, and may still exit. */
const SETTLING_TIME = 3 * SECOND;
/** Longer than a service manager waits between two starts. */
const LONGEST_ABSENCE = 20 * SECOND;
const LONGEST_UNHEALTHY = 10 * SECOND;
const MOST_STARTS = 3;

export interface HealthSample {
  at: number;
  pid?: number;
  /** What is wrong with /healthz. */
  fault?: string;
  /** The Node's conditions that have turned bad since the change. */
  badConditions: string[];
}

export type HealthResult = { state: 'starting' | 'up' | 'soaked' } | { state: 'failed'; reason: string };

export interface HealthCheckOptions {
  startedAt: number;
  timeout: number;
  /** Whether a kubelet process should be in sight. */
  expectsProcess: boolean;
  /** The process from before the restart, whose health proves nothing. */
  oldPid?: number;
}

const failed = (reason: string): HealthResult => ({ state: 'failed', reason });

/** Decides from a series of samples whether a restarted kubelet is healthy. */
export class HealthCheck {
  readonly #options: HealthCheckOptions;
  readonly #pids = new Set<number>();
  #steady?: { pid?: number; since: number };
  #isUp = false;
  #lastHealthyAt = 0;

  constructor(options: HealthCheckOptions) {
    this.#options = options;
  }

  assess(sample: HealthSample, soak: number): HealthResult {
    return this.#isUp ? this.#assessSoak(sample, soak) : this.#assessStart(sample);
  }

  #assessStart({ at, pid, fault: healthzFault }: HealthSample): HealthResult {
    const { startedAt, timeout, expectsProcess, oldPid } = this.#options;
    if (pid !== undefined && pid !== oldPid) this.#pids.add(pid);
    if (this.#pids.size >= MOST_STARTS) return failed('the kubelet keeps exiting');

    const isAbsent = expectsProcess && pid === undefined;
    const isOld = pid !== undefined && pid === oldPid;
    if (isAbsent || isOld || healthzFault) {
      this.#steady = undefined;
      const patience = isAbsent ? Math.min(timeout, LONGEST_ABSENCE) : timeout;
      if (at - startedAt < patience) return { state: 'starting' };
      if (isAbsent) return failed('the kubelet exited');
      if (isOld) return failed('the restart command left the old kubelet running');
      return failed(`the kubelet was not healthy within ${formatDuration(timeout)}: ${healthzFault ?? ''}`);
    }
    if (!this.#steady || this.#steady.pid !== pid) this.#steady = { pid, since: at };
    this.#lastHealthyAt = at;
    this.#isUp = !expectsProcess || at - this.#steady.since >= SETTLING_TIME;
    return { state: this.#isUp ? 'up' : 'starting' };
  }

  #assessSoak({ at, pid, fault, badConditions }: HealthSample, soak: number): HealthResult {
    const { timeout, expectsProcess } = this.#options;
    if (expectsProcess && pid !== this.#steady?.pid) return failed('the kubelet exited during the soak');
    const pressure = badConditions.find((condition) => condition !== NOT_READY);
    if (pressure) return failed(`the node came under ${pressure} during the soak`);
    if (fault) {
      const isBrief = at - this.#lastHealthyAt < Math.min(timeout, LONGEST_UNHEALTHY);
      return isBrief ? { state: 'up' } : failed(`the kubelet turned unhealthy during the soak: ${fault}`);
    }
    this.#lastHealthyAt = at;
    const upFor = at - (this.#steady?.since ?? at);
    // Any restart may show as a moment of NotReady, so it counts only if it lasts.
    if (badConditions.length === 0) return { state: upFor >= soak ? 'soaked' : 'up' };
    return upFor < Math.max(soak, timeout) ? { state: 'up' } : failed('the node is no longer Ready');
  }
}
