import { randomUUID } from 'node:crypto';
import pMap from 'p-map';
import * as z from 'zod';
import { DAY, MINUTE } from '../util/duration.ts';
import { chunksByWeight, jsonBytes, unique } from '../util/lists.ts';
import {
  approvalSchema,
  labelCountsSchema,
  disruptionsSchema,
  importSchema,
  type Disruption,
} from '../model/stored/items.ts';
import type { Stored } from './item.ts';
import type { Table } from './table.ts';

export type Approval = Stored<z.infer<typeof approvalSchema>>;
type LabelCounts = z.infer<typeof labelCountsSchema>;

/** Among an import's clusters: an event does not say where its machine was. */
export const ANY_CLUSTER = '';

const APPROVAL_LIFE = DAY;

/** How long the guard waits for the rest of an import before it judges what has come. */
const IMPORT_PATIENCE = 15 * MINUTE;

/** What the guard remembers between passes. */
export class GuardStore {
  readonly #table: Table;

  constructor(table: Table) {
    this.#table = table;
  }

  async disruptions(cluster: string, since: number): Promise<Disruption[]> {
    const items = await this.#table.query(`disruptions#${cluster}`, disruptionsSchema, {
      from: timeKey(since),
    });
    return items.flatMap(({ value }) => value);
  }

  async count(cluster: string, disruptions: Disruption[]): Promise<void> {
    const entries = disruptions.map(({ node, lost }) => ({ node, lost }));
    // They outlast any hold that could still need them.
    const options = { expiresAt: Date.now() + 90 * DAY };
    await pMap(chunksByWeight(entries, jsonBytes, { items: Infinity, bytes: 300_000 }), (chunk) =>
      this.#table.put([`disruptions#${cluster}`, `${timeKey(Date.now())}#${randomUUID()}`], chunk, options),
    );
  }

  async census(cluster: string): Promise<LabelCounts> {
    return (await this.#table.get([`cluster#${cluster}`, 'census'], labelCountsSchema))?.value ?? [];
  }

  async saveLabelCounts(cluster: string, census: LabelCounts): Promise<void> {
    await this.#table.put([`cluster#${cluster}`, 'census'], census);
  }

  async approval(cluster: string): Promise<Approval | undefined> {
    const approval = await this.#table.get([`cluster#${cluster}`, 'approval'], approvalSchema);
    return approval && approval.value.at > Date.now() - APPROVAL_LIFE ? approval : undefined;
  }

  /** Adds to an approval that is still being carried out. */
  async approve(cluster: string, { fingerprints, ids }: Omit<Approval['value'], 'at'>): Promise<void> {
    const [earlier, at] = [(await this.approval(cluster))?.value, Date.now()];
    const approval = {
      fingerprints: [...(earlier?.fingerprints ?? []), ...fingerprints],
      ids: unique([...(earlier?.ids ?? []), ...ids]),
      at,
    };
    await this.#table.put([`cluster#${cluster}`, 'approval'], approval, {
      seq: at,
      expiresAt: at + APPROVAL_LIFE,
    });
  }

  async spend({ key, seq }: Approval): Promise<void> {
    await this.#table.delete(key, { seq });
  }

  /** Announces a change that is about to arrive in several messages. */
  async openImport(
    source: string,
    parts: number,
    clusters: string[],
    from?: { id: string; sentAt: number },
  ): Promise<string> {
    // A redelivered message opens the same import again, rather than leave the first one open.
    const id = `${timeKey(from?.sentAt ?? Date.now())}#${from?.id ?? randomUUID()}`;
    const value = { source, parts, clusters, openedAt: Date.now() };
    await this.#table.put(['imports', id], value, { expiresAt: Date.now() + DAY });
    return id;
  }

  /** Returns the import's clusters if this was its last part. */
  async finishPart(id: string, part: string): Promise<string[]> {
    const options = { expiresAt: Date.now() + DAY };
    await this.#table.put([`import#${id}`, part], true, options);
    const [open, parts] = await Promise.all([
      this.#table.get(['imports', id], importSchema),
      this.#table.query(`import#${id}`, z.unknown()),
    ]);
    if (!open || parts.length < open.value.parts) return [];
    // Filed by the time of closing, so that a pass reads only those that closed while it was reading.
    await this.#table.put(['closed-imports', `${timeKey(Date.now())}#${id}`], open.value, options);
    await this.#table.delete(open.key);
    return open.value.clusters.filter((name) => name !== ANY_CLUSTER);
  }

  /**
   * The sources of which a read that began at `readAt` may have seen half an import.
   * Imports that open well after a cluster began to wait do not count, or a steady stream would starve it.
   */
  async importing(cluster: string[], readAt: number, waitingSince = readAt): Promise<Set<string>> {
    // In this order, an import that closes in between is seen twice rather than not at all.
    const open = await this.#table.query('imports', importSchema, {
      from: timeKey(readAt - IMPORT_PATIENCE),
    });
    const closed = await this.#table.query('closed-imports', importSchema, { from: timeKey(readAt + 1) });
    const relevant = [...open, ...closed]
      .map(({ value }) => value)
      .filter(({ openedAt }) => openedAt < waitingSince + MINUTE)
      .filter(({ clusters }) => clusters.some((name) => name === ANY_CLUSTER || cluster.includes(name)));
    return new Set(relevant.map(({ source }) => source));
  }
}

export const timeKey = (time: number): string => new Date(Math.max(0, time)).toISOString();
