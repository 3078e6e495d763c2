import pMap from 'p-map';
import type * as z from 'zod';
import { DAY } from '../util/duration.ts';
import { hashText } from '../util/hash.ts';
import { unique } from '../util/lists.ts';
import { UNASSIGNED, machineKey, type InventoryRecord } from '../model/api/machine.ts';
import {
  pendingChangeSchema,
  clusterCopySchema,
  recordSchema,
  type MachineRecord,
} from '../model/stored/items.ts';
import type { Key, Stored } from './item.ts';
import type { Table } from './table.ts';

export interface StoredRecord extends InventoryRecord {
  /** When its last event arrived. */
  at: number;
}

/** Says that a machine has changed and its cluster has not caught up. */
export interface PendingChange {
  cluster: string;
  key: string;
  seq: number;
  sentAt: number;
  event?: string;
}

/** One partition takes 1,000 writes a second, so a source is spread over many. Part of the format. */
const SHARDS = 16;

/** Far longer than any invocation that could still write an older copy. */
const TOMBSTONE_LIFE = 7 * DAY;

const shardOf = (id: string): number => parseInt(hashText(id, 4), 16) % SHARDS;
const recordKey = (source: string, id: string): Key => [`source#${source}#${shardOf(id)}`, id];

export const clusterOf = (record: Pick<MachineRecord, 'machine'> | undefined): string[] =>
  record?.machine ? [record.machine.cluster ?? UNASSIGNED] : [];

export const clustersToTell = (record: MachineRecord): string[] => [...clusterOf(record), ...record.left];

/** Machines: one record each, a copy with its cluster, and a mark while that cluster has work to do. */
export class InventoryStore {
  readonly #table: Table;

  constructor(table: Table) {
    this.#table = table;
  }

  /**
   * Stores what `decide` makes of the present record, then copies and marks it for its clusters.
   * Handing back the present record repeats the copying, which an earlier attempt may have died before.
   */
  async store(
    source: string,
    id: string,
    decide: (present?: MachineRecord) => MachineRecord | undefined,
  ): Promise<Stored<MachineRecord> | undefined> {
    const key = recordKey(source, id);
    const stored = await this.#table.contend<Stored<MachineRecord> | undefined>(key, async () => {
      const present = await this.#table.get(key, recordSchema);
      const next = decide(present?.value);
      if (!next || next === present?.value) return { result: next && present };
      const wasIn = unique([...(present?.value.left ?? []), ...clusterOf(present?.value)]);
      const value = { ...next, left: wasIn.filter((cluster) => !clusterOf(next).includes(cluster)) };
      const seq = present?.seq ?? 0;
      return (
        (await this.#table.put(key, value, { seq: seq + 1, expect: { seq } })) && {
          result: { key, seq: seq + 1, value },
        }
      );
    });
    if (stored) await this.#copyAndMark(machineKey(source, id), stored);
    return stored;
  }

  async #copyAndMark(key: string, { seq, value: record }: Stored<MachineRecord>): Promise<void> {
    const options = { seq, expect: { seqAtMost: seq } };
    await pMap(clustersToTell(record), async (cluster) => {
      const machine = record.left.includes(cluster) ? null : record.machine;
      const expiresAt = machine ? undefined : Date.now() + TOMBSTONE_LIFE;
      const copy = { machine, event: record.event, at: Date.now() };
      await this.#table.put([`members#${cluster}`, key], copy, { ...options, expiresAt });
      await this.#table.put(
        [`pending#${cluster}`, key],
        { sentAt: record.sentAt, event: record.event },
        options,
      );
    });
  }

  /** Call once the clusters that the machine left have been woken. */
  async forgetLeft({ key, seq, value }: Stored<MachineRecord>): Promise<void> {
    if (value.left.length > 0) await this.#table.put(key, { ...value, left: [] }, { seq, expect: { seq } });
  }

  /** By machine id, deleted machines included. */
  async records(source: string): Promise<Map<string, MachineRecord>> {
    const shards = Array.from({ length: SHARDS }, (_, shard) => `source#${source}#${shard}`);
    const found = await pMap(shards, (pk) => this.#table.query(pk, recordSchema), { concurrency: 4 });
    return new Map(found.flat().map(({ key: [, id], value }) => [id, value]));
  }

  async record(source: string, id: string): Promise<MachineRecord | undefined> {
    return (await this.#table.get(recordKey(source, id), recordSchema))?.value;
  }

  /** The machines under a cluster's name and aliases: all of them, or those with the given keys. */
  async clusterRecords(names: string[], keys?: string[]): Promise<StoredRecord[]> {
    const partitions = names.map((name) => `members#${name}`);
    const copies = keys
      ? await this.#table.getMany(
          partitions.flatMap((pk) => unique(keys).map((key): Key => [pk, key])),
          clusterCopySchema,
        )
      : (await pMap(partitions, (pk) => this.#table.query(pk, clusterCopySchema))).flat();

    // A machine that moved between a name and its alias has a copy under each.
    const newest = new Map<string, Stored<z.infer<typeof clusterCopySchema>>>();
    for (const copy of copies) {
      const lead = copy.seq - (newest.get(copy.key[1])?.seq ?? 0);
      if (lead > 0 || (lead === 0 && copy.value.machine)) newest.set(copy.key[1], copy);
    }
    return [...newest].flatMap(
      ([
        key,
        {
          value: { machine, event, at },
        },
      ]) => (machine ? [{ key, machine, event, at }] : []),
    );
  }

  async pending(names: string[]): Promise<PendingChange[]> {
    const found = await pMap(names, async (cluster) => {
      const items = await this.#table.query(`pending#${cluster}`, pendingChangeSchema);
      return items.map(({ key: [, key], seq, value }) => ({ cluster, key, seq, ...value }));
    });
    return found.flat();
  }

  /** A mark that a newer event has replaced stays. */
  async clearPending(marks: PendingChange[]): Promise<void> {
    await pMap(marks, ({ cluster, key, seq }) => this.#table.delete([`pending#${cluster}`, key], { seq }), {
      concurrency: 16,
    });
  }
}
