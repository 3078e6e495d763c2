import { randomUUID } from 'node:crypto';
import pMap from 'p-map';
import { ANY_CLUSTER, importSchema, type Import } from '../model/stored/sources.ts';
import { IMPORT_PATIENCE } from '../plan/guard/imports.ts';
import { DAY } from '../util/duration.ts';
import { anySchema } from '../util/validation.ts';
import { timeKey, type Key, type Stored } from './item.ts';
import { Store } from './store.ts';

const bitOf = (part: string, { parts }: Import): bigint =>
  /^\d+$/.test(part) && Number(part) < parts ? 1n << BigInt(part) : 0n;

/** Changes that arrive in several messages. The guard waits for all of them, to judge the change whole. */
export class ImportStore extends Store {
  /** `message` is given when one message is the whole import. If it is delivered twice, it opens the same one. */
  async open(
    source: string,
    parts: number,
    clusters: string[],
    message?: { id: string; sentAt: number },
  ): Promise<string> {
    const openedAt = this.clock.now();
    const id = `${timeKey(message?.sentAt ?? openedAt)}#${message?.id ?? randomUUID()}`;
    const value: Import = { source, parts, clusters, openedAt, received: '0' };
    await this.table.put(['imports', id], value, { expiresAt: openedAt + DAY });
    return id;
  }

  /** Notes that these parts are stored, or will never be sent. Returns the import's clusters if that closes it. */
  async finish(id: string, parts: string[]): Promise<string[]> {
    const key: Key = ['imports', id];
    // Release 1 counts these items, and needs them to close the import after a downgrade.
    const expiresAt = this.clock.now() + DAY;
    await pMap(parts, (part) => this.table.put([`import#${id}`, part], true, { expiresAt }), {
      concurrency: 16,
    });
    return this.table.retryOnConflict(key, async () => {
      const open = await this.table.get(key, importSchema);
      if (!open) return [];
      const { value } = open;
      const earlier = value.received === undefined ? await this.#release1Parts(id) : [];
      const received = [...earlier, ...parts].reduce(
        (bits, part) => bits | bitOf(part, value),
        BigInt(`0x${value.received ?? 0}`),
      );
      const now = this.clock.now();
      if (received !== (1n << BigInt(value.parts)) - 1n) {
        const next = { ...value, received: received.toString(16), heardAt: now };
        return (await this.table.replace(key, next, open, now + DAY)) && [];
      }
      // Filed by the time of closing, so that a pass reads only those that closed while it was reading.
      await this.table.put(
        ['closed-imports', `${timeKey(now)}#${id}`],
        { ...value, heardAt: now },
        { expiresAt: now + DAY },
      );
      await this.table.delete(key);
      return value.clusters.filter((name) => name !== ANY_CLUSTER);
    });
  }

  /** By id: the imports of which a read that began at `readAt` may have seen only a part. */
  async openAt(readAt: number): Promise<Map<string, Import>> {
    // An import that cannot be read belongs to no known cluster, and must not stop them all.
    const read = (pk: string, from: number): Promise<Stored<Import>[]> =>
      this.table.query(pk, importSchema, { from: timeKey(from), onUnreadable: () => undefined });
    // In this order, an import that closes in between is seen twice rather than not at all.
    const open = await read('imports', readAt - IMPORT_PATIENCE);
    const closed = await read('closed-imports', readAt + 1);
    return new Map([
      ...open.map(({ key, value }) => [key[1], value] as const),
      ...closed.map(({ key, value }) => [key[1].replace(/^[^#]*#/, ''), value] as const),
    ]);
  }

  /** An import that release 1 opened has no bitmap. */
  async #release1Parts(id: string): Promise<string[]> {
    return (await this.table.query(`import#${id}`, anySchema)).map(({ key }) => key[1]);
  }
}
