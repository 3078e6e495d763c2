import type { Approval } from '../../store/guard-store.ts';
import type { PendingChange, StoredRecord } from '../../store/inventory-store.ts';
import { listNodes } from '../../kubernetes/nodes.ts';
import { SECOND } from '../../util/duration.ts';
import { unique } from '../../util/lists.ts';
import type { Node } from '../../model/k8s/node.ts';
import type { Disruption } from '../../model/stored/items.ts';
import { amend } from '../../plan/plan-known-nodes.ts';
import type { Scope } from '../../plan/match/assign.ts';
import {
  assignNodes,
  machineKeyOf,
  planCluster,
  type ClusterPlan,
  type GuardState,
} from '../../plan/plan-cluster.ts';
import { syncedAmong, type NodeIndex } from '../../plan/match/node-index.ts';
import type { Proposal } from '../../plan/guard/limits.ts';
import type { NodePlan, PlanContext } from '../../plan/diff/node.ts';
import type { Outcome } from '../../plan/report/outcome.ts';
import { needsWrite } from '../../plan/diff/patch.ts';
import type { Placement } from '../../placement/placement.ts';
import { prepareRollout } from '../../sync/kubelet-steps.ts';
import { ChangePoller } from './change-poller.ts';
import type { Pass } from './pass.ts';
import { decidePlacement } from './placement.ts';
import { writeAll } from '../../sync/write-all.ts';

/** What a full pass saw and did. */
export interface FullResult {
  plan: ClusterPlan;
  /** What became of `plan`, by node name. */
  outcomes: Map<string, Outcome>;
  context: PlanContext;
  records: Map<string, StoredRecord>;
  nodes: Node[];
  placement: Placement;
  marks: PendingChange[];
  /** As the pass before left them. */
  matches: NodeIndex;
  approval?: Approval;
  finished: boolean;
}

/** However fast events come, the writes go on for this long before they give way. */
const SHORTEST_STRETCH = SECOND / 2;

interface Round {
  plan: ClusterPlan;
  scope: Scope;
  context: PlanContext;
  /** The events that the plan has seen. */
  marks: PendingChange[];
  outcomes: Map<string, Outcome>;
  /** What is still to write, by node name. */
  queue: Map<string, NodePlan>;
}

/** Reads the whole cluster and its inventory, then plans and writes in rounds. Events that come meanwhile go first. */
export class FullPass {
  readonly #pass: Pass;
  readonly #lookout: ChangePoller;
  readonly #records = new Map<string, StoredRecord>();
  readonly #nodes = new Map<string, Node>();
  /** Nodes that will not take a write in this pass. */
  readonly #failed = new Map<string, Outcome>();
  readonly #counted = new Set<string>();
  #recent: Disruption[] = [];
  #approval?: Approval;
  #matches: NodeIndex = new Map();

  /** The marks must have been read already, so that each stands for a record that the pass will see. */
  constructor(pass: Pass, marks: PendingChange[]) {
    this.#pass = pass;
    this.#lookout = new ChangePoller(pass, marks);
  }

  run(): Promise<FullResult> {
    return this.#lookout.during(async () => {
      await this.#read();
      for (;;) {
        await this.#takeNews();
        const round = await this.#plan();
        const finished = await this.#carryOut(round).finally(() => this.#pass.record());
        if (finished || this.#mustEnd()) return this.#resultOf(round, finished);
      }
    });
  }

  #mustEnd(): boolean {
    return this.#lookout.shouldAbort || Date.now() > this.#pass.input.invocation.deadline;
  }

  async #read(): Promise<void> {
    const { invocation, entry, api } = this.#pass.input;
    this.#lookout.take();
    const [records, nodes, recent, approval, matches] = await Promise.all([
      invocation.inventory.clusterRecords(this.#pass.names),
      listNodes(api),
      invocation.guard.disruptions(entry.name, this.#pass.windowStart()),
      invocation.guard.approval(entry.name),
      invocation.clusters.matches(entry.name),
    ]);
    for (const record of records) this.#records.set(record.key, record);
    for (const node of nodes) this.#nodes.set(node.name, node);
    [this.#recent, this.#approval, this.#matches] = [recent, approval, matches];
  }

  /** Reads the records of the machines that have had an event since, and returns their keys. */
  async #takeNews(): Promise<string[]> {
    const keys = unique(this.#lookout.take().map(({ key }) => key));
    const records = await this.#pass.input.invocation.inventory.clusterRecords(this.#pass.names, keys);
    for (const key of keys) this.#records.delete(key);
    for (const record of records) this.#records.set(record.key, record);
    return keys;
  }

  async #guard(): Promise<GuardState> {
    const { invocation, entry } = this.#pass.input;
    const { deferredSince, hold } = entry.status;
    const approved = new Set(this.#approval?.value.fingerprints);
    return {
      recent: this.#recent,
      importing: await invocation.guard.importing(this.#pass.names, this.#lookout.readAt, deferredSince),
      heldAtSize: hold?.clusterSize,
      isApproved: (id) => approved.has(id),
      approvedIds: new Set(this.#approval?.value.ids),
    };
  }

  async #plan(): Promise<Round> {
    const { invocation, entry, rulebook, api } = this.#pass.input;
    const records = [...this.#records.values()];
    const machines = records.map(({ machine }) => machine);
    const [placement, guard] = await Promise.all([
      decidePlacement(invocation, rulebook, machines),
      this.#guard(),
    ]);

    const scope = this.#pass.scope(placement);
    const context = { ...this.#pass.context(), wasSynced: syncedAmong(this.#matches, entry.status.sweptAt) };
    const plan = planCluster(
      assignNodes(records, [...this.#nodes.values()], scope),
      guard,
      { ...entry.control.rollout, failedCanaries: entry.status.failedCanaries },
      context,
    );
    await this.#count(plan.guard.admitted, context);
    plan.nodes = await prepareRollout(api, plan, context);
    const queue = new Map(plan.nodes.map((one) => [one.node.name, one]));
    return { plan, scope, context, queue, marks: this.#lookout.taken, outcomes: new Map(this.#failed) };
  }

  /** Returns whether the plan stood to its end. After an event, what the pass reports needs a new one. */
  async #carryOut(round: Round): Promise<boolean> {
    const { plan, scope, context, queue } = round;
    for (let isAmended = false; ; isAmended = true) {
      if (await this.#write(round)) return !isAmended;
      if (this.#mustEnd()) return false;
      const records = (await this.#takeNews()).map((key) => this.#records.get(key));
      const amendment = amend(
        plan,
        { records, nodes: this.#nodes, guard: await this.#guard() },
        scope,
        context,
      );
      if (!amendment) return false;
      await this.#count(amendment.admitted, context);
      for (const one of amendment.plans) queue.set(one.node.name, one);
    }
  }

  /** Returns whether it got through the queue. */
  #write({ scope, context, queue, outcomes }: Round): Promise<boolean> {
    const markOf = new Map(this.#lookout.taken.map((mark) => [mark.key, mark]));
    // The event may be the delete of the record that had the node before.
    const markFor = (plan: NodePlan): PendingChange | undefined =>
      markOf.get(machineKeyOf(plan) ?? '') ?? markOf.get(plan.node.ownership?.machine ?? '');
    const newestEventFirst = [...queue.values()]
      .filter((plan) => !this.#failed.has(plan.node.name) && needsWrite(plan, context))
      .map((plan) => ({ plan, at: markFor(plan)?.sentAt ?? 0 }))
      .sort((a, b) => b.at - a.at)
      .map(({ plan }) => plan);

    const givesWayAt = Date.now() + SHORTEST_STRETCH;
    return writeAll(newestEventFirst, this.#pass.writer(scope, context), {
      shouldStop: () => this.#mustEnd() || (this.#lookout.hasNews && Date.now() > givesWayAt),
      onOutcome: (outcome) => {
        const { node } = outcome.plan;
        queue.delete(node.name);
        outcomes.set(node.name, outcome);
        if (outcome.result === 'gone') this.#nodes.delete(node.name);
        else this.#nodes.set(node.name, outcome.after ?? node);
        if (outcome.problem) this.#failed.set(node.name, outcome);
        this.#pass.note(outcome, context, markFor(outcome.plan));
      },
    });
  }

  /** Before any write, so that a crash can only make the guard stricter. */
  async #count(admitted: Proposal[], { readOnly }: PlanContext): Promise<void> {
    const fresh = readOnly ? [] : admitted.filter(({ fingerprint }) => !this.#counted.has(fingerprint));
    for (const { fingerprint } of fresh) this.#counted.add(fingerprint);
    this.#recent = [...this.#recent, ...fresh];
    await this.#pass.input.invocation.guard.count(this.#pass.input.entry.name, fresh);
  }

  #resultOf({ plan, scope, context, marks, outcomes }: Round, finished: boolean): FullResult {
    return {
      plan,
      outcomes,
      context,
      finished,
      placement: scope.placement,
      nodes: [...this.#nodes.values()],
      marks,
      records: this.#records,
      matches: this.#matches,
      approval: this.#approval,
    };
  }
}
