import { difference, mergeWith, uniq } from 'es-toolkit';
import { randomUUID } from 'node:crypto';
import pMap from 'p-map';
import {
  approvalSchema,
  disruptionsSchema,
  heldSchema,
  type Approval,
  type Dated,
  type Disruption,
  type Held,
} from '../model/stored/guard.ts';
import { clusterReportSchema, type ClusterStatus } from '../model/stored/status.ts';
import { DAY } from '../util/duration.ts';
import { timeKey, timeOfKey, type Key, type Stored } from './item.ts';
import { Store } from './store.ts';

const APPROVAL_LIFE = DAY;

/** What the guard remembers between passes. */
export class GuardStore extends Store {
  /** Under a cluster's name and its aliases, so that a rename does not empty the window. */
  async disruptions(names: string[], since: number): Promise<Dated<Disruption>[]> {
    const items = await pMap(names, (name) =>
      this.table.query(`disruptions#${name}`, disruptionsSchema, { from: timeKey(since) }),
    );
    return items.flat().flatMap(({ key, value }) => {
      const at = timeOfKey(key[1]);
      return value.map((disruption) => ({ ...disruption, at }));
    });
  }

  async recordDisruptions(cluster: string, disruptions: Disruption[]): Promise<void> {
    if (disruptions.length === 0) return;
    const now = this.clock.now();
    // They outlast any hold that could still need them.
    const options = { expiresAt: now + 90 * DAY };
    await this.table.put([`disruptions#${cluster}`, `${timeKey(now)}#${randomUUID()}`], disruptions, options);
  }

  /** The holds that a cluster's status sums up. */
  async held(cluster: string, { hold, holds, revision }: ClusterStatus): Promise<Held> {
    if (!hold) return { holds: [], labels: [] };
    if (holds) return this.table.read([`cluster#${cluster}`, 'held'], heldSchema);
    // Release 1 stored its one hold's nodes and keys, but not which node had which key.
    const { nodes = [], ids = [] } =
      (await this.table.read([`cluster#${cluster}`, 'report'], clusterReportSchema)).hold ?? {};
    const changes = nodes.flatMap((node) => ids.map((id) => ({ node, id, fingerprint: '', revision })));
    const { id, since, clusterSize, cause: limit } = hold;
    return { holds: [{ id, since, clusterSize, limit, changes, excused: [], harm: {} }], labels: [] };
  }

  async saveHeld(cluster: string, held: Held): Promise<void> {
    const key: Key = [`cluster#${cluster}`, 'held'];
    await (held.holds.length > 0 ? this.table.put(key, held) : this.table.delete(key));
  }

  async approval(cluster: string): Promise<Stored<Approval> | undefined> {
    const stored = await this.table.get([`cluster#${cluster}`, 'approval'], approvalSchema);
    return stored && this.#isValid(stored.value) ? stored : undefined;
  }

  /** Adds to an approval that is still being carried out. */
  async approve(
    cluster: string,
    { fingerprints, ids, harm }: Pick<Approval, 'fingerprints' | 'ids' | 'harm'>,
    by?: string,
  ): Promise<void> {
    const key: Key = [`cluster#${cluster}`, 'approval'];
    await this.table.retryOnConflict(key, async () => {
      const stored = await this.table.get(key, approvalSchema);
      const earlier = stored && this.#isValid(stored.value) ? stored.value : undefined;
      const at = this.clock.now();
      const approval: Approval = {
        ...earlier,
        fingerprints: uniq([...(earlier?.fingerprints ?? []), ...fingerprints]),
        ids: uniq([...(earlier?.ids ?? []), ...ids]),
        at,
        spent: earlier?.spent && difference(earlier.spent, fingerprints),
        harm: harm && mergeWith({ ...earlier?.harm }, harm, (a = 0, b: number) => Math.max(a as number, b)),
        by: [...(earlier?.by ?? []), ...(by === undefined ? [] : [{ name: by, fingerprints }])],
      };
      // Numbered by time, so that a pass which consumes an earlier approval cannot delete this one.
      const options = {
        seq: Math.max(at, (stored?.seq ?? 0) + 1),
        expect: { seq: stored?.seq ?? 0 },
        expiresAt: at + APPROVAL_LIFE,
      };
      return this.table.put(key, approval, options);
    });
  }

  /** Marks these changes of an approval as used. Does nothing if somebody has approved more since it was read. */
  async spendApproval(
    cluster: string,
    { seq, value }: Pick<Stored<Approval>, 'seq' | 'value'>,
    fingerprints: string[],
  ): Promise<void> {
    await this.table.put(
      [`cluster#${cluster}`, 'approval'],
      { ...value, spent: [...(value.spent ?? []), ...fingerprints] },
      { seq, expect: { seq }, expiresAt: value.at + APPROVAL_LIFE },
    );
  }

  async consumeApproval(cluster: string, seq: number): Promise<void> {
    await this.table.delete([`cluster#${cluster}`, 'approval'], { seq });
  }

  #isValid({ at }: Approval): boolean {
    return at > this.clock.now() - APPROVAL_LIFE;
  }
}
