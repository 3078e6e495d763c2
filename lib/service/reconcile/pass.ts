import type { PendingChange } from '../../store/inventory-store.ts';
import type { Rulebook } from '../../rules/intent.ts';
import type { KubeApi } from '../../kubernetes/api.ts';
import { milliseconds } from '../../util/duration.ts';
import type { Node } from '../../model/k8s/node.ts';
import type { ClusterEntry, FleetState, HistoryEntry } from '../../model/stored/items.ts';
import { reassign, type Scope } from '../../plan/match/assign.ts';
import { describeChange } from '../../plan/report/describe.ts';
import type { PlanContext } from '../../plan/diff/node.ts';
import type { Outcome } from '../../plan/report/outcome.ts';
import type { Placement } from '../../placement/placement.ts';
import type { NodeSummary } from '../../plan/report/summary.ts';
import type { Invocation } from '../invocation.ts';
import { announce, historyEntry } from '../../sync/change-log.ts';
import type { Writer } from '../../sync/write-node.ts';

export interface PassInput {
  invocation: Invocation;
  entry: ClusterEntry;
  fleet: FleetState;
  revision: number;
  /** When the marks that led to this pass were read. */
  readAt: number;
  rulebook: Rulebook;
  api: KubeApi;
}

/** What the quick and the full pass over one cluster have in common. */
export class Pass {
  readonly startedAt = Date.now();
  readonly input: PassInput;
  /** The cluster's name and aliases. */
  readonly names: string[];
  readonly #written: { node: Node; entry: HistoryEntry }[] = [];
  #recorded = 0;

  constructor(input: PassInput) {
    this.input = input;
    this.names = [input.rulebook.cluster.name, ...input.rulebook.cluster.aliases];
  }

  context(): PlanContext {
    const { invocation, entry, fleet, revision, rulebook } = this.input;
    const readOnly = fleet.paused || entry.control.paused || rulebook.cluster.mode === 'observe';
    return {
      cluster: rulebook.cluster,
      owner: invocation.settings.owner,
      revision,
      readOnly,
      now: Date.now(),
    };
  }

  scope(placement: Placement): Scope {
    const { invocation, entry, rulebook } = this.input;
    const takeOver = entry.control.takeOverRequest > entry.status.answered;
    return { rulebook, placement, owner: invocation.settings.owner, takeOver, covers: () => true };
  }

  writer(scope: Scope, context: PlanContext): Writer {
    return { api: this.input.api, context, reassign: (node, before) => reassign(node, before, scope) };
  }

  /** While a hold stands, its window stands still, so that waiting does not lift it. */
  windowStart(): number {
    const { entry, rulebook } = this.input;
    return (entry.status.hold?.since ?? Date.now()) - milliseconds(rulebook.cluster.guard.window);
  }

  note(outcome: Outcome, context: PlanContext, mark: PendingChange | undefined): void {
    const { telemetry } = this.input.invocation;
    const { node, problems } = outcome.plan;
    const cluster = context.cluster.name;
    if (outcome.problem)
      telemetry.log.error('node not fully written', {
        cluster,
        node: node.name,
        cause: outcome.problem.message,
      });
    const entry = historyEntry(outcome, context);
    if (!entry) return;
    entry.event = mark?.event ?? entry.event;
    this.#written.push({ node, entry });
    const { machine, event, revision } = entry;
    telemetry.log.info('node changed', {
      cluster,
      node: node.name,
      machine,
      event,
      revision,
      changes: entry.changes.map(describeChange),
    });
    if (mark) telemetry.measure('EventLag', Math.max(0, entry.at - mark.sentAt));
    if (problems.some(({ code }) => code === 'startup-timeout')) telemetry.measure('StartupTimeouts', 1);
  }

  /** Stores the history of the writes since the last call. */
  async record(): Promise<void> {
    const { history, telemetry } = this.input.invocation;
    const entries = this.#written.slice(this.#recorded).map(({ entry }) => entry);
    if (entries.length === 0) return;
    this.#recorded = this.#written.length;
    telemetry.measure('NodesChanged', entries.length);
    telemetry.measure('DriftRepaired', entries.filter(({ drift }) => drift).length);
    await history.add(this.input.entry.name, entries);
  }

  announce(troubled: NodeSummary[]): Promise<void> {
    return announce(this.input.api, this.#written, troubled);
  }
}
