import { uniq } from 'es-toolkit';
import { randomUUID } from 'node:crypto';
import pMap from 'p-map';
import {
  approvalSchema,
  disruptionsSchema,
  labelCountsSchema,
  type Approval,
  type Dated,
  type Disruption,
  type LabelCounts,
} from '../model/stored/items.ts';
import type { Clock } from '../util/clock.ts';
import { DAY } from '../util/duration.ts';
import { timeKey, type Key, type Stored } from './item.ts';
import { Table } from './table.ts';

const APPROVAL_LIFE = DAY;

/** What the guard remembers between passes. */
export class GuardStore {
  readonly #table: Table;
  readonly #clock: Clock;

  constructor(table: Table, clock: Clock) {
    this.#table = table;
    this.#clock = clock;
  }

  /** Under a cluster's name and its aliases, so that a rename does not empty the window. */
  async disruptions(names: string[], since: number): Promise<Dated<Disruption>[]> {
    const items = await pMap(names, (name) =>
      this.#table.query(`disruptions#${name}`, disruptionsSchema, { from: timeKey(since) }),
    );
    return items.flat().flatMap(({ key, value }) => {
      const at = Date.parse(key[1].replace(/#.*/, ''));
      return value.map((disruption) => ({ ...disruption, at }));
    });
  }

  async recordDisruptions(cluster: string, disruptions: Disruption[]): Promise<void> {
    if (disruptions.length === 0) return;
    const now = this.#clock.now();
    // They outlast any hold that could still need them.
    const options = { expiresAt: now + 90 * DAY };
    await this.#table.put(
      [`disruptions#${cluster}`, `${timeKey(now)}#${randomUUID()}`],
      disruptions,
      options,
    );
  }

  async labelCounts(cluster: string): Promise<LabelCounts> {
    return (await this.#table.get([`cluster#${cluster}`, 'census'], labelCountsSchema))?.value ?? [];
  }

  async saveLabelCounts(cluster: string, counts: LabelCounts): Promise<void> {
    await this.#table.put([`cluster#${cluster}`, 'census'], counts);
  }

  async approval(cluster: string): Promise<Stored<Approval> | undefined> {
    const stored = await this.#table.get([`cluster#${cluster}`, 'approval'], approvalSchema);
    return stored && this.#isValid(stored.value) ? stored : undefined;
  }

  /** Adds to an approval that is still being carried out. */
  async approve(cluster: string, { fingerprints, ids }: Omit<Approval, 'at'>): Promise<void> {
    const key: Key = [`cluster#${cluster}`, 'approval'];
    await this.#table.contend(key, async () => {
      const stored = await this.#table.get(key, approvalSchema);
      const earlier = stored && this.#isValid(stored.value) ? stored.value : undefined;
      const at = this.#clock.now();
      const approval: Approval = {
        ...earlier,
        fingerprints: uniq([...(earlier?.fingerprints ?? []), ...fingerprints]),
        ids: uniq([...(earlier?.ids ?? []), ...ids]),
        at,
      };
      // Numbered by time, so that a pass which consumes an earlier approval cannot delete this one.
      const options = {
        seq: Math.max(at, (stored?.seq ?? 0) + 1),
        expect: { seq: stored?.seq ?? 0 },
        expiresAt: at + APPROVAL_LIFE,
      };
      return (await this.#table.put(key, approval, options)) && { result: undefined };
    });
  }

  async consumeApproval(cluster: string, seq: number): Promise<void> {
    await this.#table.delete([`cluster#${cluster}`, 'approval'], { seq });
  }

  #isValid({ at }: Approval): boolean {
    return at > this.#clock.now() - APPROVAL_LIFE;
  }
}
