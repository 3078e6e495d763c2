import pMap from 'p-map';
import * as z from 'zod';
import { configSchema, emptyConfig, type Config } from '../model/api/config.ts';
import { fleetSchema, revisionSchema, type FleetState } from '../model/stored/items.ts';
import type { Clock } from '../util/clock.ts';
import { hashText } from '../util/hash.ts';
import { InputError } from '../util/problem.ts';
import type { Key } from './item.ts';
import type { Table } from './table.ts';

export type Revision = z.infer<typeof revisionSchema> & { number: number };

const FLEET: Key = ['fleet', 'state'];
const PART_LENGTH = 90_000;
const CACHED_REVISIONS = 8;

const sortable = (number: number): string => String(number).padStart(10, '0');
const configHash = (config: Config): string => hashText(JSON.stringify(config), 32);

/** Every configuration that was ever pushed, by revision, and which of them is in force. */
export class RuleStore {
  readonly #table: Table;
  readonly #clock: Clock;
  /** Safe, because a revision never changes. */
  readonly #cache = new Map<number, Config>();

  constructor(table: Table, clock: Clock) {
    this.#table = table;
    this.#clock = clock;
  }

  fleet(): Promise<FleetState> {
    return this.#table.read(FLEET, fleetSchema);
  }

  updateFleet(change: (fleet: FleetState) => FleetState | undefined): Promise<FleetState | undefined> {
    return this.#table.update(FLEET, fleetSchema, change);
  }

  /** The newest configuration, which alone decides names, connections, waves and sources. */
  async current(): Promise<Config> {
    return this.config((await this.fleet()).revision);
  }

  async config(revision: number): Promise<Config> {
    const config = this.#cache.get(revision) ?? (revision === 0 ? emptyConfig() : await this.#load(revision));
    if (this.#cache.size > CACHED_REVISIONS) this.#cache.clear();
    this.#cache.set(revision, config);
    return config;
  }

  /** The newest first. */
  async revisions(): Promise<Revision[]> {
    const items = await this.#table.query('revisions', revisionSchema, { newestFirst: true });
    return items.map(({ key, value }) => ({ number: Number(key[1]), ...value }));
  }

  /** The revision with this content, which is stored if it is new. Nothing uses it until the fleet points to it. */
  async add(config: Config): Promise<number> {
    const [text, hash] = [JSON.stringify(config), configHash(config)];
    const parts = Array.from({ length: Math.ceil(text.length / PART_LENGTH) }, (_, index) => index);
    const store = (index: number): Promise<boolean> =>
      this.#table.put(
        [`rules#${hash}`, sortable(index)],
        text.slice(index * PART_LENGTH, (index + 1) * PART_LENGTH),
      );
    await pMap(parts, store, { concurrency: 4 });

    return this.#table.contend(['revisions', hash], async () => {
      const revisions = await this.revisions();
      const same = revisions.find((revision) => revision.hash === hash);
      if (same) return { result: same.number };
      const number = (revisions[0]?.number ?? 0) + 1;
      const revision = { hash, parts: parts.length, at: this.#clock.now() };
      return (
        (await this.#table.put(['revisions', sortable(number)], revision, { expect: { seq: 0 } })) && {
          result: number,
        }
      );
    });
  }

  async #load(number: number): Promise<Config> {
    const revision = await this.#table.get(['revisions', sortable(number)], revisionSchema);
    if (!revision)
      throw new InputError(`there is no rule revision ${number}; \`nodesync push --list\` shows them`);
    const parts = await this.#table.query(`rules#${revision.value.hash}`, z.string());
    const config =
      parts.length === revision.value.parts &&
      configSchema.safeParse(JSON.parse(parts.map(({ value }) => value).join(''))).data;
    if (!config)
      throw new Error(`rule revision ${number} is damaged or from a newer nodesync; upgrade, or push again`);
    return config;
  }
}
