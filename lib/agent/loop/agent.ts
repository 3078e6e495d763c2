import { isDeepStrictEqual } from 'node:util';
import {
  POINTER_ANNOTATION,
  type AgentReport,
  type Pointer,
} from '../../model/stored/kubelet-annotations.ts';
import { PAUSED_ANNOTATION } from '../../model/stored/ownership.ts';
import { SECOND } from '../../util/duration.ts';
import { VERSION } from '../../util/version.ts';
import { badConditionsOf, type OwnNode } from '../cluster/own-node.ts';
import { readPointer, type PointerReading } from '../cluster/pointer.ts';
import { Reporter } from '../cluster/reporter.ts';
import type { Context } from '../context.ts';
import { Change } from './change.ts';
import { decide } from './decide.ts';
import { Repair } from './repair.ts';

const RETRY_PAUSE = 2 * SECOND;

type Answer = Omit<AgentReport, 'v' | 'current' | 'version'>;

/** Brings the kubelet in line with its Node's pointer, one short step at a time. */
export class Agent {
  /** The Node as last seen. Undefined until the API server has answered, and while there is none. */
  node?: OwnNode;
  readonly #context: Context;
  readonly #change: Change;
  readonly #repair: Repair;
  readonly #reporter: Reporter;
  /** Why the assigned revision was not applied. It is not saved, so an agent with new flags decides again. */
  #held?: Answer & { until: number };

  constructor(context: Context) {
    this.#context = context;
    this.#change = new Change(context);
    this.#repair = new Repair(context, this.#change);
    this.#reporter = new Reporter(context.api, context.options.node, context.log);
    this.#change.resume();
  }

  get isBusy(): boolean {
    return this.#context.store.state.attempt !== undefined;
  }

  async step(): Promise<void> {
    const { store } = this.#context;
    const reading = this.#reading();
    const pointer = reading && 'pointer' in reading && !this.#isPaused ? reading.pointer : undefined;
    if (pointer) await this.#consider(pointer);
    this.#report();
    // Finish an attempt even if the Node was paused or deleted since, so that the kubelet is not left down.
    if (store.state.attempt) await this.#change.advance(store.state.attempt, badConditionsOf(this.node));
    this.#report();
    if (pointer && !this.isBusy) this.#repair.check(badConditionsOf(this.node));
  }

  get #isPaused(): boolean {
    return (this.node?.annotations[PAUSED_ANNOTATION] ?? 'false') !== 'false';
  }

  #reading(): PointerReading | undefined {
    const text = this.node?.annotations[POINTER_ANNOTATION];
    return text === undefined ? undefined : readPointer(text);
  }

  async #consider(pointer: Pointer): Promise<void> {
    const { good, attempt, outcome } = this.#context.store.state;
    const { id, revision, soakSeconds } = pointer;
    const isAnswered = id === (attempt ?? outcome)?.id;
    if (isAnswered || attempt?.phase === 'rolling-back' || this.#mustWait(pointer)) return;

    if (revision === ((attempt ? attempt.target : good)?.revision ?? null)) {
      this.#adopt(pointer);
      return;
    }
    const decision = await decide(pointer, this.#context);
    // The pointer may have been replaced while its revision was being fetched.
    if (this.#isPaused || !isDeepStrictEqual(this.#reading(), { pointer })) return;
    if (decision.action === 'apply') {
      const { target, staleCheckpoints } = decision;
      const troublesBefore = attempt?.troublesBefore ?? badConditionsOf(this.node);
      this.#change.begin({ id, target, fallback: good, soakSeconds, staleCheckpoints, troublesBefore });
      return;
    }
    const state = ({ drain: 'needs-drain', refuse: 'failed', retry: 'idle' } as const)[decision.action];
    const until = decision.action === 'retry' ? Date.now() + RETRY_PAUSE : Infinity;
    this.#held = { id, state, reason: decision.reason, until };
    this.#context.log(`${state === 'failed' ? 'refused' : 'waiting'}: ${decision.reason}`);
  }

  /** The pointer asks for what is in force or under way already, so the kubelet is not restarted. */
  #adopt({ id, soakSeconds }: Pointer): void {
    const { store } = this.#context;
    const { attempt, outcome } = store.state;
    const warnings = outcome?.state === 'applied' ? outcome.warnings : undefined;
    if (attempt) store.save({ attempt: { ...attempt, id, soakSeconds, isRepair: false } });
    else store.save({ outcome: { id, state: 'applied', warnings } });
  }

  #mustWait({ id, drain }: Pointer): boolean {
    if (drain === 'started' || drain === 'failed') return true;
    if (this.#held?.id !== id) return false;
    const isDrained = this.#held.state === 'needs-drain' && drain === 'done';
    return !isDrained && Date.now() < this.#held.until;
  }

  #report(): void {
    if (!this.node) return;
    const { id, state, reason, warnings } = this.#answer();
    const current = this.#context.store.state.good?.revision ?? null;
    this.#reporter.offer({ v: 1, id, state, current, reason, warnings, version: VERSION }, this.node);
  }

  #answer(): Answer {
    const reading = this.#reading();
    if (!reading) return { state: 'idle' };
    if ('fault' in reading) return { id: reading.id, state: 'failed', reason: reading.fault };

    const { id, drain } = reading.pointer;
    const { attempt, outcome } = this.#context.store.state;
    // While a repair runs, keep reporting that the assigned revision failed.
    if (attempt?.id === id && !(attempt.isRepair && outcome?.state === 'failed')) {
      if (attempt.phase !== 'rolling-back') return { id, state: attempt.phase };
      return { id, state: 'applying', reason: `rolling back: ${attempt.reason ?? ''}` };
    }
    if (outcome?.id === id) return outcome;
    if (this.#held?.id === id) return this.#held;
    if (this.#isPaused) return { id, state: 'idle', reason: `the Node is annotated ${PAUSED_ANNOTATION}` };
    return { id, state: 'idle', reason: drain && drain !== 'done' ? 'waiting for the drain' : undefined };
  }
}
