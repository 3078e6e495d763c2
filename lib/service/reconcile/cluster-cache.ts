import pMap from 'p-map';
import { getNode, listNodes } from '../../kubernetes/nodes.ts';
import type { Node } from '../../model/k8s/node.ts';
import { ANY_NODE, nodeKey, nodeOfKey } from '../../model/stored/items.ts';
import { machineKeysOf } from '../../plan/diff/node.ts';
import type { NodeIndex } from '../../plan/match/node-index.ts';
import type { Outcome } from '../../plan/report/outcome.ts';
import type { ClusterCopies, PendingChange } from '../../store/inventory-store.ts';
import type { Subjects } from '../../sync/load-from-table.ts';
import type { ChangePoller } from './change-poller.ts';
import type { Pass } from './pass.ts';

/** A cluster's machines and nodes during a full pass, kept up to date with its own writes and with new events. */
export class ClusterCache {
  /** By node name: the nodes that will not take a write until their machine has another event. */
  readonly failed = new Map<string, Outcome>();
  copies: ClusterCopies = new Map();
  index: NodeIndex = new Map();
  readonly #pass: Pass;
  readonly #poller: ChangePoller;
  #nodes = new Map<string, Node>();
  #listedAt = 0;

  private constructor(pass: Pass, poller: ChangePoller) {
    this.#pass = pass;
    this.#poller = poller;
  }

  static async read(pass: Pass, poller: ChangePoller): Promise<ClusterCache> {
    const { invocation, cluster } = pass;
    const cache = new ClusterCache(pass, poller);
    poller.take();
    [cache.copies, cache.index] = await Promise.all([
      invocation.inventory.copies(cluster.names),
      invocation.clusters.index(cluster.name),
      cache.#list(),
    ]);
    return cache;
  }

  subjects(): Subjects {
    return {
      copies: this.copies,
      index: this.index,
      nodes: [...this.#nodes.values()],
      readAt: this.#poller.readAt,
    };
  }

  /** Reads the machines and Nodes that have had an event since the last call, and returns those events. */
  async readNewEvents(): Promise<PendingChange[]> {
    const events = this.#poller.take();
    await this.#readAgain(new Set(events.map(({ key }) => key)));
    return events;
  }

  /** For events that were served while the cluster was being listed. */
  catchUp(events: PendingChange[]): Promise<void> {
    const nodes = events.flatMap(({ key }) => this.index.get(key)?.[0] ?? []);
    return this.#readAgain(new Set([...events.map(({ key }) => key), ...nodes.map(nodeKey)]));
  }

  async #readAgain(keys: Set<string>): Promise<void> {
    const { invocation, cluster } = this.#pass;
    const [names, machines] = [
      [...keys].flatMap((key) => nodeOfKey(key) ?? []),
      [...keys].filter((key) => nodeOfKey(key) === undefined),
    ];
    for (const [key, copy] of await invocation.inventory.copies(cluster.names, machines))
      this.copies.set(key, copy);
    await (keys.has(ANY_NODE) ? this.#list() : pMap(names, (name) => this.#read(name)));
    for (const [name, { plan }] of this.failed) {
      if ([...machineKeysOf(plan), nodeKey(name)].some((key) => keys.has(key))) this.failed.delete(name);
    }
  }

  update(outcome: Outcome): void {
    const { node } = outcome.plan;
    if (outcome.result === 'gone') this.#nodes.delete(node.name);
    else this.#nodes.set(node.name, outcome.after?.() ?? node);
    if (outcome.problem) this.failed.set(node.name, outcome);
  }

  async listAgainAfter(age: number): Promise<void> {
    if (this.#pass.invocation.clock.now() > this.#listedAt + age) await this.#list();
  }

  async #read(name: string): Promise<void> {
    const node = await getNode(this.#pass.api, name);
    if (node) this.#nodes.set(name, node);
    else this.#nodes.delete(name);
  }

  async #list(): Promise<void> {
    this.#nodes = new Map((await listNodes(this.#pass.api)).map((node) => [node.name, node]));
    this.#listedAt = this.#pass.invocation.clock.now();
  }
}
