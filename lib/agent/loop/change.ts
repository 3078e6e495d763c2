// One attempt, from the first write to its outcome. Each phase is saved before it is carried out,
// and can be carried out twice, so that a new agent takes up wherever the last one was killed.
import { join } from 'node:path';
import { SECOND } from '../../util/duration.ts';
import { messageOf } from '../../util/problem.ts';
import { fieldsOf } from '../config/fields.ts';
import { overriddenFields } from '../config/overrides.ts';
import type { Context } from '../context.ts';
import { foreignCheckpoints, staleCheckpoints } from '../host/checkpoints.ts';
import { healthzFault, healthzUrlOf, readConfigz } from '../host/probes.ts';
import type { Attempt, Layer, Outcome } from '../state.ts';
import { Trial, type HealthResult } from './trial.ts';

const MOST_INTERRUPTIONS = 3;

export const nameOf = (layer: Layer): string =>
  layer ? `revision ${layer.revision}` : 'the original configuration';

export class Change {
  readonly #context: Context;
  #running?: { trial: Trial; healthzUrl?: string };

  constructor(context: Context) {
    this.#context = context;
  }

  begin(plan: Omit<Attempt, 'phase' | 'interruptions'>): void {
    this.#context.store.save({ attempt: { ...plan, phase: 'applying', interruptions: 0 } });
    this.#running = undefined;
    this.#context.log(`applying ${nameOf(plan.target)}`);
  }

  /** Takes up what an earlier agent left unfinished. */
  resume(): void {
    const { store, log } = this.#context;
    const { attempt } = store.state;
    if (!attempt) return;
    log(`resuming ${nameOf(attempt.target)}, which was left ${attempt.phase}`);
    store.save({ attempt: { ...attempt, interruptions: attempt.interruptions + 1 } });
    // The new configuration may be the very thing that kills the agent.
    if (attempt.interruptions >= MOST_INTERRUPTIONS && attempt.phase !== 'rolling-back') {
      this.#fail(attempt, `the agent was stopped ${attempt.interruptions + 1} times during the change`);
    }
  }

  /** One short step of the attempt under way. */
  async advance(attempt: Attempt, troubles: string[]): Promise<void> {
    const verdict = await this.#observe(attempt, troubles).catch((thrown: unknown): HealthResult => ({
      state: 'failed',
      reason: messageOf(thrown),
    }));
    if (verdict.state === 'failed') {
      const lastWords = await this.#context.kubelet.exitReason();
      this.#fail(attempt, lastWords ? `${verdict.reason}: ${lastWords}` : verdict.reason);
    } else if (verdict.state === 'soaked') {
      this.#finish(attempt.target, await this.#success(attempt));
    } else if (verdict.state === 'up' && attempt.phase === 'rolling-back') {
      this.#finish(attempt.fallback, { id: attempt.id, state: 'failed', reason: attempt.reason });
    } else if (verdict.state === 'up' && attempt.phase === 'applying') {
      this.#context.store.save({ attempt: { ...attempt, phase: 'soaking', staleCheckpoints: [] } });
    }
  }

  async #observe(attempt: Attempt, troubles: string[]): Promise<HealthResult> {
    const layer = attempt.phase === 'rolling-back' ? attempt.fallback : attempt.target;
    this.#running ??= await this.#start(attempt, layer);
    const { trial, healthzUrl } = this.#running;
    const fault = healthzUrl && (await healthzFault(healthzUrl));
    const pid = this.#context.kubelet.find();
    const newTroubles = troubles.filter((trouble) => !attempt.troublesBefore.includes(trouble));
    const verdict = trial.judge(
      { at: Date.now(), pid, fault, troubles: newTroubles },
      attempt.soakSeconds * SECOND,
    );
    // The old kubelet may have written its checkpoint once more on its way out.
    if (verdict.state === 'starting' && fault) this.#removeCheckpoints([], layer);
    if (verdict.state === 'up' && attempt.phase === 'applying') this.#requireLoaded(layer);
    return verdict;
  }

  async #start(attempt: Attempt, layer: Layer): Promise<{ trial: Trial; healthzUrl?: string }> {
    const { kubelet, files, options } = this.#context;
    const needsRestart = attempt.phase !== 'soaking' || files.differing(layer).length > 0;
    const oldPid = needsRestart ? kubelet.find() : undefined;
    if (needsRestart) {
      files.install(layer);
      this.#removeCheckpoints(attempt.staleCheckpoints, layer);
      await kubelet.restart();
    }
    const terms = {
      startedAt: Date.now(),
      timeout: options.healthTimeout,
      expectsProcess: kubelet.isKnown,
      oldPid,
    };
    return {
      trial: new Trial(terms),
      healthzUrl: options.healthzUrl ?? healthzUrlOf(files.effective(layer)),
    };
  }

  #removeCheckpoints(stale: string[], layer: Layer): void {
    const { host, kubelet, files } = this.#context;
    // Without the kubelet's flags and main file, the effective policy is only a guess.
    const foreign = kubelet.isKnown ? foreignCheckpoints(host, kubelet.rootDir, files.effective(layer)) : [];
    for (const file of [...stale, ...foreign]) host.remove(join(kubelet.rootDir, file));
  }

  /** A healthy kubelet proves nothing about a file that it did not read. */
  #requireLoaded(layer: Layer): void {
    const { kubelet, files } = this.#context;
    const [rewritten] = files.differing(layer);
    if (rewritten) throw new Error(`something rewrote ${rewritten} while the kubelet started`);
    if (layer && kubelet.isKnown && kubelet.configDir && !kubelet.pathIn('config-dir')) {
      throw new Error(`the kubelet runs without --config-dir, so it does not read ${kubelet.configDir}`);
    }
  }

  async #success({ id, target: layer, isRepair }: Attempt): Promise<Outcome> {
    const { kubelet, files, endpoint, store } = this.#context;
    if (isRepair && store.state.outcome) return store.state.outcome;
    const effective = files.effective(layer);
    const running = layer && kubelet.isKnown ? await readConfigz(effective, endpoint.credentials) : undefined;
    const warnings = overriddenFields(fieldsOf(layer), { flags: kubelet.flags, effective, running });
    return { id, state: 'applied', ...(warnings.length > 0 && { warnings }) };
  }

  #fail(attempt: Attempt, reason: string): void {
    const { store, log } = this.#context;
    if (attempt.phase === 'rolling-back') {
      const both = `${attempt.reason ?? ''}; the rollback failed too: ${reason}`;
      this.#finish(attempt.fallback, { id: attempt.id, state: 'failed', reason: both });
      return;
    }
    log(`rolling back to ${nameOf(attempt.fallback)}: ${reason}`);
    const stale = this.#staleOnTheWayBack(attempt);
    store.save({ attempt: { ...attempt, phase: 'rolling-back', reason, staleCheckpoints: stale } });
    this.#running = undefined;
  }

  #staleOnTheWayBack({ target, fallback, staleCheckpoints: onTheWayThere }: Attempt): string[] {
    const { files } = this.#context;
    try {
      return staleCheckpoints(files.effective(target), files.effective(fallback)).map(({ file }) => file);
    } catch {
      // Someone else's file has become unreadable. That must not keep ours from being restored.
      return onTheWayThere;
    }
  }

  #finish(good: Layer, outcome: Outcome): void {
    this.#context.store.save({ good, outcome, attempt: undefined });
    this.#running = undefined;
    this.#context.log(outcome.reason ? `failed: ${outcome.reason}` : `applied ${nameOf(good)}`);
    for (const warning of outcome.warnings ?? []) this.#context.log(`warning: ${warning}`);
  }
}
