import { HOUR, milliseconds } from '../../util/duration.ts';
import { compareText, hashText } from '../../util/hash.ts';
import type { Pointer } from '../../model/stored/kubelet-annotations.ts';
import { unique } from '../../util/lists.ts';
import type { Node } from '../../model/k8s/node.ts';
import type { Policy } from '../../model/api/policy.ts';
import type { FailedCanary } from '../../model/stored/status.ts';
import type { RolloutControl } from '../../model/stored/items.ts';
import { plural, someOf } from '../../util/text.ts';
import { progressOf } from './progress.ts';
import {
  isRevert,
  parseSkip,
  rolloutStateOf,
  type RolloutNode,
  type NodeRolloutState,
  type Target,
} from './node-state.ts';
import { isInWindow } from '../disruption/window.ts';

export interface Rollout {
  /** By node name. */
  states: Map<string, NodeRolloutState>;
  /** The pointers to write now, by node name. Null drops one. */
  pointers: Map<string, Pointer | null>;
  /** To be handed to the next plan. */
  failedCanaries: FailedCanary[];
  /** The nodes whose failure halts the rollout, among them canaries that have since left it. */
  haltedBy: string[];
  /** Why waiting nodes get nothing, when it is not just that others are ahead of them. */
  blocked?: string;
}

export type RolloutInput = RolloutControl & { failedCanaries?: FailedCanary[] };

type Waiting = NodeRolloutState & { target: Target };

function budgetOf({ maxUnavailable }: Policy['rollout'], nodes: number): number {
  if (typeof maxUnavailable === 'number') return maxUnavailable;
  return Math.max(1, Math.floor((parseInt(maxUnavailable) * nodes) / 100));
}

/** Decides which nodes get their kubelet configuration next, from what the Nodes show. */
export function planRollout(
  nodes: RolloutNode[],
  limits: Policy['rollout'],
  control: RolloutInput,
  now: number,
): Rollout {
  const skips = control.skip.map(parseSkip);
  const isSkipped = (node: Node): boolean => skips.some((matches) => matches(node));
  const all = nodes
    .filter(({ node }) => !node.deleting)
    .map((entry) => rolloutStateOf(entry, limits, control, now))
    .map((one): NodeRolloutState =>
      isSkipped(one.node) && one.phase !== 'current' ? { ...one, phase: 'skipped' } : one,
    );
  const planner = new RolloutPlanner(
    all.filter(({ node }) => !isSkipped(node)),
    limits,
    control.retries,
    now,
  );

  const failedCanaries = unresolvedFailures(nodes, all, limits, control, now).filter(
    ({ revision }) => !planner.isProven(revision),
  );
  const failed = all.filter(({ phase }) => phase === 'failed').map(({ node }) => node.name);
  const haltedBy = unique([...failed, ...failedCanaries.map(({ node }) => node)]);
  const halt = haltedBy.length > 0 ? `halted by the failure of ${someOf(haltedBy)}` : undefined;
  const closed = isInWindow(limits.windows, now) ? undefined : 'outside the maintenance windows';
  const stop = halt ?? (control.paused ? 'paused' : closed);

  planner.revertFailed();
  if (!control.paused) planner.serveNewNodes();
  const blocked = planner.waiting().length === 0 ? halt : (stop ?? planner.advance());
  planner.dropRestoredPointers();
  const states = new Map(all.map((rolloutState) => [rolloutState.node.name, rolloutState]));
  return { states, pointers: planner.pointers, failedCanaries, haltedBy, blocked };
}

/** Deleting or pausing a failed canary does not make its configuration any safer for the next node. */
function unresolvedFailures(
  nodes: RolloutNode[],
  all: NodeRolloutState[],
  limits: Policy['rollout'],
  control: RolloutInput,
  now: number,
): FailedCanary[] {
  const shown = nodes.flatMap(({ node }): FailedCanary[] => {
    if (!node.pointer?.canary || !('reason' in progressOf(node, limits, now))) return [];
    const { revision, basis, retries = 0 } = node.pointer;
    return [{ node: node.name, uid: node.uid, revision, basis, retries }];
  });
  const gone = (control.failedCanaries ?? []).filter(
    ({ uid }) => !nodes.some(({ node }) => node.uid === uid),
  );
  return [...shown, ...gone].filter(({ node, uid, basis, retries }) => {
    const { phase = 'unchanged' } = all.find((one) => one.node.uid === uid) ?? {};
    if (phase !== 'unchanged') return phase === 'failed';
    const isWanted = all.some((one) => one.target?.basis === basis && one.phase !== 'current');
    return isWanted && retries >= control.retries && !control.skip.includes(node);
  });
}

const transition = (from: string | undefined, basis: string): string => `${from ?? ''} to ${basis}`;

class RolloutPlanner {
  readonly pointers = new Map<string, Pointer | null>();
  readonly #nodes: NodeRolloutState[];
  readonly #limits: Policy['rollout'];
  readonly #retries: number;
  readonly #now: number;
  /** Revisions and bases that have soaked on a node that is still well, with the first hand-out of each. */
  readonly #proven = new Map<string | null, number>();

  constructor(nodes: NodeRolloutState[], limits: Policy['rollout'], retries: number, now: number) {
    [this.#nodes, this.#limits, this.#retries, this.#now] = [nodes, limits, retries, now];
    for (const { node, phase } of nodes) {
      if (phase !== 'current' || !node.pointer || node.ready === false) continue;
      const { revision, basis, from } = node.pointer;
      for (const proof of [revision, basis, transition(from, basis)]) {
        this.#proven.set(proof, Math.min(this.#proven.get(proof) ?? Infinity, Date.parse(node.pointer.at)));
      }
    }
    for (const { target, phase } of nodes) {
      if (phase === 'failed' && target)
        for (const proof of [target.revision, target.basis]) this.#proven.delete(proof);
    }
  }

  isProven(revision: string | null): boolean {
    return this.#proven.has(revision);
  }

  waiting(): Waiting[] {
    return this.#nodes.filter((one): one is Waiting => one.phase === 'waiting');
  }

  /** Going back to what a node last ran in health needs neither proof nor budget. */
  revertFailed(): void {
    for (const one of this.waiting())
      if (one.recovering && isRevert(one)) this.#assignConfig(one, { basis: 'revert' });
  }

  /** A node that joined after its configuration was proven has nothing to lose. */
  serveNewNodes(): void {
    for (const one of this.waiting()) {
      const { createdAt, pointer } = one.node;
      const provenAt = this.#provenAt(one);
      if (pointer || provenAt === undefined) continue;
      if (one.starting || (createdAt > provenAt && this.#now - createdAt < HOUR)) this.#assignConfig(one);
    }
  }

  /** Hands out within the budget. Returns what is in the way, if nothing can move. */
  advance(): string | undefined {
    const unavailable = this.#nodes.filter((one) => one.unavailable);
    const taking = this.#nodes.filter(
      ({ node, target }) => node.report && (node.pointer ?? target?.revision ?? node.report.current),
    );
    const budget = budgetOf(this.#limits, taking.length);
    let room = budget - unavailable.length;
    let canary = this.#nodes.find((one) => this.#isUnprovenCanary(one));

    for (const one of this.#nextInLine()) {
      const isCanary = this.#provenAt(one) === undefined;
      const cost = one.unavailable || one.starting ? 0 : 1;
      if ((isCanary && canary && canary !== one) || (cost > 0 && room < cost)) continue;
      if (
        one.controlPlane &&
        this.#nodes.some((other) => other !== one && other.controlPlane && other.unavailable)
      )
        continue;
      room -= cost;
      if (isCanary) canary = one;
      this.#assignConfig(one, isCanary ? { canary: true } : {});
    }

    if (this.#nodes.some(({ busy, target }) => busy && target)) return undefined;
    const names = someOf(unavailable.map(({ node }) => node.name));
    return `waiting for ${names} to become available (the budget is ${plural(budget, 'node')})`;
  }

  /** Pointers to the original configuration are the proof for it, so they go only when the last node is done. */
  dropRestoredPointers(): void {
    const restoring = this.#nodes.filter(({ node, target }) => node.pointer && target?.revision === null);
    if (restoring.some(({ phase, busy }) => busy || phase === 'waiting')) return;
    for (const { node, phase } of restoring) if (phase === 'current') this.pointers.set(node.name, null);
  }

  /** Workers before the control plane, one failure domain at a time. */
  #nextInLine(): Waiting[] {
    const waiting = this.waiting().sort(
      (a, b) =>
        Number(a.controlPlane) - Number(b.controlPlane) ||
        Number(b.recovering) - Number(a.recovering) ||
        compareText(a.failureDomain, b.failureDomain) ||
        compareText(a.node.name, b.node.name),
    );
    const front = this.#nodes.find(({ busy, starting, target }) => busy && target && !starting) ?? waiting[0];
    const isAtFront = (one: NodeRolloutState): boolean =>
      one.failureDomain === front?.failureDomain && one.controlPlane === front.controlPlane;
    return waiting.filter((one) => isAtFront(one) || (one.recovering && one.unavailable));
  }

  #provenAt({ node: { pointer }, target: { revision, basis } }: Waiting): number | undefined {
    // Under unchanged rules, the machine's record made this revision, and no other machine can vouch for that.
    if (pointer?.basis === basis) return this.#proven.get(revision);
    const isBasisSound = this.#proven.has(basis);
    const byRules = isBasisSound
      ? this.#proven.get(pointer ? transition(pointer.basis, basis) : basis)
      : undefined;
    return this.#proven.get(revision) ?? byRules;
  }

  #isUnprovenCanary({ node, phase, busy }: NodeRolloutState): boolean {
    if (!node.pointer?.canary || this.#proven.has(node.pointer.revision) || this.pointers.has(node.name))
      return false;
    return busy || (phase === 'current' && !this.#proven.has(node.pointer.basis));
  }

  #assignConfig(one: Waiting, more: Partial<Pointer> = {}): void {
    const at = new Date(this.#now).toISOString();
    const id = hashText(`${one.node.uid} ${one.node.resourceVersion} ${at}`, 8);
    const from = one.node.pointer?.basis;
    const soakSeconds = milliseconds(this.#limits.soak) / 1000;
    this.pointers.set(one.node.name, {
      v: 1,
      ...one.target,
      id,
      at,
      soakSeconds,
      from,
      retries: this.#retries,
      ...more,
    });
    Object.assign(one, { phase: 'updating', busy: true, unavailable: !one.starting });
  }
}
