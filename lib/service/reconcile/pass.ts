import type { KubeApi } from '../../kubernetes/api.ts';
import type { Node } from '../../model/k8s/node.ts';
import { nodeKey, nodeOfKey, type HistoryEntry } from '../../model/stored/items.ts';
import { machineKeysOf, recordOf, type NodePlan } from '../../plan/diff/node.ts';
import type { Admitted, PlannedHold } from '../../plan/guard/state.ts';
import { describeChange } from '../../plan/report/describe.ts';
import type { Outcome } from '../../plan/report/outcome.ts';
import type { NodeSummary, Summary } from '../../plan/report/summary.ts';
import type { ClusterPlan } from '../../plan/snapshot.ts';
import type { PendingChange } from '../../store/inventory-store.ts';
import { describeWrites, emitNodeEvents, historyEntry } from '../../sync/change-log.ts';
import type { Execution } from '../../sync/execute.ts';
import { loadFromTable, type StoredCluster, type Subjects } from '../../sync/load-from-table.ts';
import { sync } from '../../sync/sync.ts';
import { milliseconds } from '../../util/duration.ts';
import type { Invocation } from '../invocation.ts';

/** One invocation's work on one cluster. It keeps the history, log lines, metrics and Events of its writes. */
export class Pass {
  readonly invocation: Invocation;
  readonly cluster: StoredCluster;
  readonly api: KubeApi;
  readonly #written: { node: Node; entry: HistoryEntry }[] = [];
  /** By fingerprint: when the change was recorded for the guard. */
  readonly #recordedAt = new Map<string, number>();
  #saved = 0;
  /** All the writes of a pass are one entry of the timeline. */
  #timelineKey?: string;

  constructor(invocation: Invocation, cluster: StoredCluster, api: KubeApi) {
    this.invocation = invocation;
    this.cluster = cluster;
    this.api = api;
  }

  /** Runs the engine once, and stores the history of its writes even if it fails half-way. */
  async sync(subjects: Subjects, events: PendingChange[], hooks: Partial<Execution> = {}): Promise<Summary> {
    const { invocation, cluster, api } = this;
    const byKey = new Map(events.map((event) => [event.key, event]));
    const eventFor = (plan: NodePlan): PendingChange | undefined =>
      [...machineKeysOf(plan), nodeKey(plan.node.name)].map((key) => byKey.get(key)).find(Boolean);
    const summary = await sync(
      { api, allWorkloads: subjects.allWorkloads, load: () => loadFromTable(invocation, cluster, subjects) },
      {
        ...hooks,
        clock: invocation.clock,
        urgency: (plan) => eventFor(plan)?.sentAt ?? 0,
        beforeWrites: (plan) =>
          Promise.all([this.#recordDisruptions(plan.guard.admitted), this.#spend(plan)]),
        onOutcome: (outcome, total) => {
          this.#log(outcome, eventFor(outcome.plan));
          hooks.onOutcome?.(outcome, total);
        },
      },
    );
    await this.#saveHistory();
    if (summary.failure) throw summary.failure;
    return summary;
  }

  emitNodeEvents(troubled: NodeSummary[] = [], holds: PlannedHold[] = []): Promise<void> {
    return emitNodeEvents(this.api, this.#written, troubled, holds);
  }

  /** A pass may plan a change several times. It is recorded again only if it would leave the window much too early. */
  #recordDisruptions(admitted: Admitted[]): Promise<void> {
    const now = this.invocation.clock.now();
    const staleAt = now - milliseconds(this.cluster.rulebook.cluster.guard.window) / 10;
    const fresh = admitted.filter(({ fingerprint }) => (this.#recordedAt.get(fingerprint) ?? 0) < staleAt);
    for (const { fingerprint } of fresh) this.#recordedAt.set(fingerprint, now);
    return this.invocation.guard.recordDisruptions(
      this.cluster.name,
      fresh.map(({ fingerprint, ...disruption }) => disruption),
    );
  }

  /** An approval lasts until a pass has finished, and in a busy cluster must not cover the same change twice. */
  async #spend({ guard: { spent }, snapshot: { guard } }: ClusterPlan): Promise<void> {
    if (spent.length > 0 && typeof guard.approval === 'object')
      await this.invocation.guard.spendApproval(this.cluster.name, guard.approval, spent);
  }

  #log(outcome: Outcome, pending: PendingChange | undefined): void {
    const { telemetry, clock } = this.invocation;
    const { node, problems } = outcome.plan;
    const about = { cluster: this.cluster.name, node: node.name };
    if (outcome.problem)
      telemetry.log.error('node not fully written', { ...about, cause: outcome.problem.message });
    const entry = historyEntry(outcome, this.cluster, clock.now());
    if (!entry) return;
    if (pending?.event) entry.event = pending.event;
    else if (entry.event && !this.#isNewerThanRules(outcome.plan)) entry.eventIsEarlier = true;
    this.#written.push({ node, entry });
    const { machine, event, revision, approvedBy } = entry;
    telemetry.log.info('node changed', {
      ...about,
      machine,
      event,
      revision,
      approvedBy,
      changes: entry.changes.map(describeChange),
    });
    if (pending && nodeOfKey(pending.key) === undefined)
      telemetry.measure('EventLag', Math.max(0, entry.at - pending.sentAt));
    if (problems.some(({ code }) => code === 'startup-timeout')) telemetry.measure('StartupTimeouts', 1);
  }

  /** Whether the node's record is what it has yet to catch up with, as after an approval, and not the rules. */
  #isNewerThanRules(plan: NodePlan): boolean {
    const { status, ruleRevision } = this.cluster;
    const { event, at = 0 } = recordOf(plan) ?? {};
    const { ownership } = plan.node;
    const isOnSameRules = ownership?.revision === ruleRevision;
    const cameSince = status.revision === ruleRevision && at >= (status.revisionSince ?? 0);
    return !ownership || (event !== ownership.event && (isOnSameRules || cameSince));
  }

  async #saveHistory(): Promise<void> {
    const { history, journal, telemetry } = this.invocation;
    const entries = this.#written.slice(this.#saved).map(({ entry }) => entry);
    if (entries.length === 0) return;
    this.#saved = this.#written.length;
    telemetry.measure('NodesChanged', entries.length);
    telemetry.measure('DriftRepaired', entries.filter(({ drift }) => drift).length);
    this.#timelineKey ??= journal.newKey();
    const whole = describeWrites(this.#written.map(({ entry }) => entry));
    await Promise.all([
      history.add(this.cluster.name, entries),
      journal.add(this.cluster.name, whole, this.#timelineKey),
    ]);
  }
}
