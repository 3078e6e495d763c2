import pMap from 'p-map';
import * as z from 'zod';
import { hashText } from '../util/hash.ts';
import { groupBy, unique } from '../util/lists.ts';
import { checkResultSchema, reportSchema, statusSchema } from '../model/stored/status.ts';
import type { CheckResult, ClusterReport, ClusterStatus } from '../model/stored/status.ts';
import {
  controlSchema,
  bindingSchema,
  nodeIndexSchema,
  tickSchema,
  type ClusterEntry,
  type Control,
  type ClusterBinding,
} from '../model/stored/items.ts';
import type { NodeIndex } from '../plan/match/node-index.ts';
import type { Key } from './item.ts';
import type { Table } from './table.ts';

type Tick = z.infer<typeof tickSchema>;

/** An event reads one part of its cluster's matches, and a full pass rewrites only the parts that changed. */
const matchPart = (machineKey: string): string => hashText(machineKey, 1);

export class ClusterStore {
  readonly #table: Table;

  constructor(table: Table) {
    this.#table = table;
  }

  async get(name: string): Promise<ClusterEntry> {
    const parts = await this.#table.getMany(
      ['status', 'control', 'links'].map((pk): Key => [pk, name]),
      z.unknown(),
    );
    const part = (pk: string): unknown => parts.find(({ key }) => key[0] === pk)?.value;
    return {
      name,
      status: statusSchema.parse(part('status') ?? {}),
      control: controlSchema.parse(part('control') ?? {}),
      binding: bindingSchema.optional().parse(part('links')),
    };
  }

  /** Every cluster that was found, or has had an event. */
  async all(): Promise<ClusterEntry[]> {
    const byName = async <T>(pk: string, schema: z.ZodType<T>): Promise<Map<string, T>> =>
      new Map((await this.#table.query(pk, schema)).map(({ key, value }) => [key[1], value]));
    const [statuses, controls, bindings] = await Promise.all([
      byName('status', statusSchema),
      byName('control', controlSchema),
      byName('links', bindingSchema),
    ]);
    return unique([...bindings.keys(), ...statuses.keys()])
      .sort()
      .map((name) => ({
        name,
        status: statuses.get(name) ?? statusSchema.parse({}),
        control: controls.get(name) ?? controlSchema.parse({}),
        binding: bindings.get(name),
      }));
  }

  async saveStatus(name: string, status: ClusterStatus | undefined): Promise<void> {
    await (status ? this.#table.put(['status', name], status) : this.#table.delete(['status', name]));
  }

  async saveBinding(name: string, binding: ClusterBinding | undefined): Promise<void> {
    await (binding ? this.#table.put(['links', name], binding) : this.#table.delete(['links', name]));
  }

  /** Asks for a full pass, with any change to the control. Returns the request's number. */
  async request(name: string, change: (control: Control) => Partial<Control> = () => ({})): Promise<number> {
    const next = (control: Control): Control => {
      const counted = { ...control, requests: control.requests + 1 };
      return { ...counted, ...change(counted) };
    };
    return (await this.#table.update(['control', name], controlSchema, next))?.requests ?? 0;
  }

  report(name: string): Promise<ClusterReport> {
    return this.#table.read([`cluster#${name}`, 'report'], reportSchema);
  }

  async saveReport(name: string, report: ClusterReport): Promise<void> {
    await this.#table.put([`cluster#${name}`, 'report'], report);
  }

  async check(name: string): Promise<CheckResult | undefined> {
    return (await this.#table.get([`cluster#${name}`, 'check'], checkResultSchema))?.value;
  }

  async saveCheck(name: string, result: CheckResult): Promise<void> {
    await this.#table.put([`cluster#${name}`, 'check'], result);
  }

  async matches(name: string, machineKeys?: string[]): Promise<NodeIndex> {
    const pk = `matches#${name}`;
    const parts = machineKeys
      ? await this.#table.getMany(
          unique(machineKeys.map(matchPart)).map((part): Key => [pk, part]),
          nodeIndexSchema,
        )
      : await this.#table.query(pk, nodeIndexSchema);
    return new Map(parts.flatMap(({ value }) => value));
  }

  async saveIndex(name: string, before: NodeIndex, after: NodeIndex): Promise<void> {
    const differs = (key: string): boolean => before.get(key)?.join() !== after.get(key)?.join();
    const changed = unique([...before.keys(), ...after.keys()].filter(differs).map(matchPart));
    if (changed.length === 0) return;
    const parts = groupBy(after, ([key]) => matchPart(key));
    await pMap(changed, (part) => this.#table.put([`matches#${name}`, part], parts.get(part) ?? []));
  }

  /** Records the name of the cluster with this identity, unless `yields` says that an earlier name keeps it. */
  async claimIdentity(
    uid: string,
    name: string,
    yields: (holder: string) => Promise<boolean>,
  ): Promise<string> {
    const key: Key = ['identities', uid];
    return this.#table.contend(key, async () => {
      const holder = await this.#table.get(key, z.string());
      if (holder && (holder.value === name || !(await yields(holder.value)))) return { result: holder.value };
      const seq = holder?.seq ?? 0;
      return (await this.#table.put(key, name, { seq: seq + 1, expect: { seq } })) && { result: name };
    });
  }

  async lastTick(): Promise<Tick | undefined> {
    return (await this.#table.get(['fleet', 'tick'], tickSchema))?.value;
  }

  async saveTick(tick: Tick): Promise<void> {
    await this.#table.put(['fleet', 'tick'], tick);
  }
}
