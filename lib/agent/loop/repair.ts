import type { Context } from '../context.ts';
import type { Change } from './change.ts';

/** Puts the last good layer back when a person or the distribution has changed our file. */
export class Repair {
  readonly #context: Context;
  readonly #change: Change;
  /** The kubelet that was running when the files were last seen to be right. */
  #trustedPid?: number;

  constructor(context: Context, change: Change) {
    this.#context = context;
    this.#change = change;
  }

  check(troubles: string[]): void {
    const { store, files, kubelet, log } = this.#context;
    const { good, outcome } = store.state;
    if (!outcome) return;
    const pid = kubelet.find();
    const [changed] = files.differing(good);
    if (!changed) {
      this.#trustedPid = pid;
      return;
    }
    log(`${changed} was changed by someone else; repairing it`);
    // A kubelet reads its files only as it starts, so the same process has not seen the edit.
    if (pid !== undefined && pid === this.#trustedPid) {
      files.install(good);
      if (kubelet.find() === pid) return;
    }
    // Restart with the last good layer. If that fails, fall back to the node's original configuration.
    this.#change.begin({
      id: outcome.id,
      isRepair: true,
      target: good,
      fallback: null,
      soakSeconds: 0,
      staleCheckpoints: [],
      troublesBefore: troubles,
    });
  }
}
