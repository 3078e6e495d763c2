import { uniq } from 'es-toolkit';
import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import pMap from 'p-map';
import * as z from 'zod';
import { labelCountsSchema, type ClusterLabelCounts } from '../model/stored/guard.ts';
import {
  bindingSchema,
  controlSchema,
  nodeDirectorySchema,
  nodeIndexSchema,
  tickSchema,
  watchStateSchema,
  type ClusterBinding,
  type ClusterEntry,
  type Control,
  type WatchState,
} from '../model/stored/items.ts';
import {
  checkResultSchema,
  clusterReportSchema,
  statusSchema,
  type CheckResult,
  type ClusterReport,
  type ClusterStatus,
} from '../model/stored/status.ts';
import type { NodeDirectory } from '../plan/match/node-directory.ts';
import type { NodeIndex } from '../plan/match/node-index.ts';
import { DAY } from '../util/duration.ts';
import { hashText } from '../util/hash.ts';
import { groupBy } from '../util/lists.ts';
import { anySchema } from '../util/validation.ts';
import type { Key } from './item.ts';
import { Store } from './store.ts';
import type { Query } from './table.ts';

export type Tick = z.infer<typeof tickSchema>;

const stringSchema = z.string();

/** An event reads one part of its cluster's node index, and a pass rewrites only the parts that changed. */
const indexPart = (key: string): string => hashText(key, 1);

const labelCountKeys = (name: string): [Key, Key] => [
  [`cluster#${name}`, 'census'],
  [`cluster#${name}`, 'open-census'],
];

/** What a full pass compares its own results with. */
interface LastResults {
  report: ClusterReport;
  watch?: WatchState;
  counts: Record<keyof ClusterLabelCounts, unknown>;
}

export class ClusterStore extends Store {
  async get(name: string): Promise<ClusterEntry> {
    const [status = {}, control = {}, binding] = await this.#values(
      ['status', 'control', 'links'].map((pk): Key => [pk, name]),
    );
    return {
      name,
      status: statusSchema.parse(status),
      control: controlSchema.parse(control),
      binding: binding === undefined ? undefined : bindingSchema.parse(binding),
    };
  }

  /** In one request, and in the order of the keys. */
  async #values(keys: Key[], query?: Query): Promise<unknown[]> {
    const items = await this.table.getMany(keys, anySchema, query);
    return keys.map((wanted) => items.find(({ key }) => isDeepStrictEqual(key, wanted))?.value);
  }

  /** Every cluster that was found, or has had an event. An unreadable item affects only its own cluster. */
  async all(): Promise<ClusterEntry[]> {
    const unreadable = new Map<string, string>();
    const byName = async <T>(pk: string, schema: z.ZodType<T>): Promise<Map<string, T>> => {
      const items = await this.table.query(pk, schema, {
        onUnreadable: ([, name], { message }) => unreadable.set(name, message),
      });
      return new Map(items.map(({ key, value }) => [key[1], value]));
    };
    const [statuses, controls, bindings] = await Promise.all([
      byName('status', statusSchema),
      byName('control', controlSchema),
      byName('links', bindingSchema),
    ]);
    return uniq([...bindings.keys(), ...statuses.keys(), ...unreadable.keys()])
      .sort()
      .map((name): ClusterEntry => {
        const status = statuses.get(name) ?? statusSchema.parse({});
        const entry = {
          name,
          status,
          control: controls.get(name) ?? controlSchema.parse({}),
          binding: bindings.get(name),
        };
        const message = unreadable.get(name);
        if (message === undefined) return entry;
        const error = {
          message,
          since: status.sweptAt ?? this.clock.now(),
          answered: entry.control.requests,
        };
        return { ...entry, status: { ...status, error }, isUnreadable: true };
      });
  }

  async saveStatus(name: string, status: ClusterStatus | undefined): Promise<void> {
    await (status ? this.table.put(['status', name], status) : this.table.delete(['status', name]));
  }

  /** With `basedOn`, writes nothing if somebody else has changed the binding since it was read. */
  async saveBinding(
    name: string,
    binding: ClusterBinding | undefined,
    basedOn?: { read?: ClusterBinding },
  ): Promise<void> {
    const key: Key = ['links', name];
    await this.table.retryOnConflict(key, async () => {
      const stored = await this.table.get(key, bindingSchema);
      if (basedOn && !isDeepStrictEqual(stored?.value, basedOn.read)) return true;
      return binding
        ? this.table.replace(key, binding, stored)
        : this.table.delete(key, { seq: stored?.seq ?? 0 });
    });
  }

  /** Asks for a full pass, with any change to the control. Returns the request's number. */
  async request(name: string, change: (control: Control) => Partial<Control> = () => ({})): Promise<number> {
    const next = (control: Control): Control => {
      const counted = { ...control, requests: control.requests + 1 };
      return { ...counted, ...change(counted) };
    };
    return (await this.table.update(['control', name], controlSchema, next))?.requests ?? 0;
  }

  /** The token on which wake-ups are deduplicated. Each pass renews it with `startRound`. */
  async round(name: string): Promise<string> {
    return (await this.table.get([`round#${name}`, 'round'], stringSchema))?.value ?? '';
  }

  async startRound(name: string): Promise<void> {
    await this.table.put([`round#${name}`, 'round'], randomUUID(), { expiresAt: this.clock.now() + DAY });
  }

  report(name: string): Promise<ClusterReport> {
    return this.table.read([`cluster#${name}`, 'report'], clusterReportSchema);
  }

  async saveReport(name: string, report: ClusterReport): Promise<void> {
    await this.table.put([`cluster#${name}`, 'report'], report);
  }

  async labelCounts(name: string): Promise<ClusterLabelCounts> {
    const [all = [], open = []] = await this.#values(labelCountKeys(name));
    return { all: labelCountsSchema.parse(all), open: labelCountsSchema.parse(open) };
  }

  async saveLabelCounts(
    name: string,
    before: LastResults['counts'],
    after: ClusterLabelCounts,
  ): Promise<void> {
    const [all, open] = labelCountKeys(name);
    await Promise.all([
      isDeepStrictEqual(before.all, after.all) || this.table.put(all, after.all),
      isDeepStrictEqual(before.open, after.open) || this.table.put(open, after.open),
    ]);
  }

  /** Damaged label counts pass for absent, so that the pass replaces them. */
  async lastResults(name: string): Promise<LastResults> {
    const keys: Key[] = [[`cluster#${name}`, 'report'], ['watches', name], ...labelCountKeys(name)];
    const [report = {}, watch, all, open] = await this.#values(keys, {
      onUnreadable([, sk], failure) {
        if (!sk.endsWith('census')) throw failure;
      },
    });
    return {
      report: clusterReportSchema.parse(report),
      watch: watch === undefined ? undefined : watchStateSchema.parse(watch),
      counts: { all, open },
    };
  }

  async check(name: string): Promise<CheckResult | undefined> {
    return (await this.table.get([`cluster#${name}`, 'check'], checkResultSchema))?.value;
  }

  async saveCheck(name: string, result: CheckResult): Promise<void> {
    await this.table.put([`cluster#${name}`, 'check'], result);
  }

  async index(name: string, machineKeys?: string[]): Promise<NodeIndex> {
    const pk = `matches#${name}`;
    const parts = machineKeys
      ? await this.table.getMany(
          uniq(machineKeys.map(indexPart)).map((part): Key => [pk, part]),
          nodeIndexSchema,
        )
      : await this.table.query(pk, nodeIndexSchema);
    return new Map(parts.flatMap(({ value }) => value));
  }

  saveIndex(name: string, before: NodeIndex, after: NodeIndex): Promise<void> {
    return this.#saveParts(`matches#${name}`, before, after);
  }

  async directory(name: string): Promise<NodeDirectory> {
    const parts = await this.table.query(`nodes#${name}`, nodeDirectorySchema);
    return new Map(parts.flatMap(({ value }) => value));
  }

  saveDirectory(name: string, before: NodeDirectory, after: NodeDirectory): Promise<void> {
    return this.#saveParts(`nodes#${name}`, before, after);
  }

  async #saveParts<T>(pk: string, before: Map<string, T>, after: Map<string, T>): Promise<void> {
    const differs = (key: string): boolean =>
      JSON.stringify(before.get(key)) !== JSON.stringify(after.get(key));
    const changed = uniq(
      uniq([...before.keys(), ...after.keys()])
        .filter(differs)
        .map(indexPart),
    );
    if (changed.length === 0) return;
    const parts = groupBy(after, ([key]) => indexPart(key));
    await pMap(changed, (part) => this.table.put([pk, part], parts.get(part) ?? []));
  }

  async watchState(name: string): Promise<WatchState | undefined> {
    return (await this.table.get(['watches', name], watchStateSchema))?.value;
  }

  async saveWatchState(name: string, state: Omit<WatchState, 'at'>): Promise<void> {
    const at = this.clock.now();
    await this.table.put(['watches', name], { ...state, at }, { expiresAt: at + 30 * DAY });
  }

  /** Copies what a cluster knew under an earlier name, besides its status and its control. */
  async inherit(name: string, earlier: string): Promise<void> {
    for (const partition of ['cluster', 'matches']) {
      for (const { key, seq, value } of await this.table.query(`${partition}#${earlier}`, anySchema))
        await this.table.put([`${partition}#${name}`, key[1]], value, { seq });
    }
  }

  /** Records the name of the cluster with this identity, unless `yields` says that an earlier name keeps it. */
  async claimIdentity(
    uid: string,
    name: string,
    yields: (holder: string) => Promise<boolean>,
  ): Promise<string> {
    const key: Key = ['identities', uid];
    return this.table.retryOnConflict(key, async () => {
      const holder = await this.table.get(key, stringSchema);
      if (holder && (holder.value === name || !(await yields(holder.value)))) return holder.value;
      return (await this.table.replace(key, name, holder)) && name;
    });
  }

  async lastTick(): Promise<Tick | undefined> {
    return (await this.table.get(['fleet', 'tick'], tickSchema))?.value;
  }

  async saveTick(tick: Tick): Promise<void> {
    await this.table.put(['fleet', 'tick'], tick);
  }
}
