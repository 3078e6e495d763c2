import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { countBy } from '../../../lib/util/lists.ts';
import { placePools } from '../../../lib/placement/placement.ts';
import { firstToRetire, nextDomain } from '../../../lib/placement/pool-advice.ts';
import { findViolations } from '../../../lib/placement/violations.ts';
import { names } from '../../support/documents.ts';

const DOMAINS = ['a', 'b', 'c'];
const cluster = (failureDomains = DOMAINS) => ({ name: 'c', failureDomains });
const pool = (name, replicas, more = {}) => ({
  name,
  spec: { replicas, spread: false, current: {}, ...more },
});
const machine = (name, inPool, more = {}) => ({
  name,
  id: name,
  pool: inPool,
  roles: [],
  attributes: {},
  ...more,
});
const membersOf = ({ name, spec }, count = spec.replicas) =>
  names(count, `${name}-`).map((one) => machine(one, name));
const inZones = (zones, more = {}) =>
  [...zones].map((zone, index) => machine(`m${index}`, 'p', { zone, ...more }));
const place = (pools, machines, decided = {}, domains = DOMAINS) =>
  placePools(cluster(domains), pools, machines, new Map(Object.entries(decided)));
const domainsIn = (placement) =>
  Object.fromEntries([...placement.values()].map(({ name, failureDomain }) => [name, failureDomain]));

const sizes = fc.array(fc.integer({ min: 1, max: 5 }), { minLength: 1, maxLength: 12 });
const poolsOf = (all, prefix = 'p') => all.map((replicas, index) => pool(`${prefix}${index}`, replicas));
const shuffled = (items) => fc.shuffledSubarray(items, { minLength: items.length });

it('is independent of the order of pools, machines and domains', () => {
  const fleets = fc
    .tuple(sizes, fc.infiniteStream(fc.constantFrom(undefined, undefined, ...DOMAINS)))
    .chain(([all, zones]) => {
      const pools = poolsOf(all);
      const machines = pools
        .flatMap((one) => membersOf(one))
        .map((one) => ({ ...one, zone: zones.next().value }));
      return fc.tuple(
        fc.constant(domainsIn(place(pools, machines))),
        shuffled(pools),
        shuffled(machines),
        shuffled(DOMAINS),
      );
    });
  fc.assert(
    fc.property(
      fleets,
      ([expected, pools, machines, domains]) =>
        void expect(domainsIn(place(pools, machines, {}, domains))).toEqual(expected),
    ),
  );
});

it('is balanced, whether pools come at once or one by one', () => {
  fc.assert(
    fc.property(sizes, fc.boolean(), (all, isOneByOne) => {
      const pools = poolsOf(all);
      let decided = {};
      for (let count = isOneByOne ? 1 : pools.length; count <= pools.length; count++) {
        decided = domainsIn(
          place(
            pools.slice(0, count),
            pools.flatMap((one) => membersOf(one)),
            decided,
          ),
        );
      }
      const counts = DOMAINS.map((domain) => countBy(Object.values(decided), String).get(domain) ?? 0);
      expect(Math.max(...counts) - Math.min(...counts)).toBeLessThanOrEqual(1);
    }),
  );
});

it('sticks through scaling, new pools, new domains and members elsewhere', () => {
  fc.assert(
    fc.property(sizes, sizes, fc.nat(6), (first, more, members) => {
      const decided = domainsIn(
        place(
          poolsOf(first),
          poolsOf(first).flatMap((one) => membersOf(one)),
        ),
      );
      const pools = [...poolsOf(first.map(() => members)), ...poolsOf(more, 'early')];
      const machines = pools.flatMap((one) => membersOf(one)).map((one) => ({ ...one, zone: 'aa' }));
      expect(domainsIn(place(pools, machines, decided, ['aa', ...DOMAINS]))).toMatchObject(decided);
    }),
  );
});

it('waits for all members, or with zero replicas for the first', () => {
  const [three, none] = [pool('three', 3), pool('none', 0)];
  expect([...place([three, none], membersOf(three, 1)).values()]).toMatchObject([
    { name: 'none', state: 'waiting', failureDomain: null, missing: 1 },
    { name: 'three', state: 'waiting', failureDomain: null, missing: 2 },
  ]);
  expect(domainsIn(place([none], membersOf(none, 1)))).toEqual({ none: 'a' });
});

it("follows a pin, then the members' zones, then the fewest pools, then the fewest machines", () => {
  const [pinned, zoned, free, last] = [
    pool('pinned', 9, { failureDomain: 'a' }),
    pool('p', 3),
    pool('free', 2),
    pool('last', 1),
  ];
  const machines = [...membersOf(pinned, 4), ...inZones('bbb'), ...membersOf(free), ...membersOf(last)];
  expect(domainsIn(place([pinned, zoned, free, last], machines))).toEqual({
    pinned: 'a',
    p: 'b',
    free: 'c',
    last: 'c',
  });
});

it('looks at each machine a fixed number of times, however many pools there are', () => {
  const readsPerMachine = (poolCount) => {
    let reads = 0;
    const counted = { get: (target, field) => (reads++, target[field]) };
    const pools = poolsOf(Array(poolCount).fill(100));
    const machines = pools.flatMap((one) => membersOf(one)).map((one) => new Proxy(one, counted));
    findViolations(cluster(), place(pools, machines), machines);
    return reads / machines.length;
  };
  expect(readsPerMachine(1000)).toBe(readsPerMachine(10));
});

describe('violations name their machines', () => {
  const spread = pool('p', 3, { spread: true });
  const controlPlane = { roles: ['control-plane'] };
  it.each([
    ['outside-domain', pool('p', 2, { failureDomain: 'a' }), inZones('ab'), ['m1']],
    [
      'shared-host',
      spread,
      [...inZones('ab', { host: 'hv' }), machine('apart', 'p', { host: 'other' })],
      ['m0', 'm1'],
    ],
    ['skewed', spread, inZones('aab'), ['m0', 'm1']],
    ['quorum', spread, inZones('aabc', controlPlane), ['m0', 'm1']],
    [undefined, spread, inZones('aabbc', controlPlane), []],
  ])('%s', (code, one, machines, named) => {
    expect(findViolations(cluster(), place([one], machines), machines)).toMatchObject(
      code ? [{ code, machines: named }] : [],
    );
  });

  it('reports a domain that was removed, and moves nothing', () => {
    const placement = place([pool('p', 0)], [], { p: 'gone' });
    expect([domainsIn(placement), findViolations(cluster(), placement, [])]).toMatchObject([
      { p: 'gone' },
      [{ code: 'domain-removed' }],
    ]);
  });
});

describe('advice', () => {
  const NOTHING = { unhealthy: [], outdated: [] };
  const spreadOf = (machines) =>
    place([pool('p', 3, { spread: true, current: { image: 'v2' } })], machines).get('p');
  const current = (zones) => inZones(zones, { attributes: { image: 'v2' } });

  it('puts the next machine where the fewest are up to date', () => {
    expect(nextDomain(spreadOf(current('aabc')), DOMAINS, NOTHING)).toBe('b');
    expect(nextDomain(spreadOf(current('aabc')), DOMAINS, { ...NOTHING, outdated: ['m0', 'm1'] })).toBe('a');
  });

  it('retires the marked, then the unhealthy, then the outdated, from the fullest domain', () => {
    let machines = current('abcbbba');
    Object.assign(machines[2], { state: 'decommissioning' });
    Object.assign(machines[6], { state: 'failed' });
    for (const index of [0, 5]) machines[index].attributes = { image: 'v1' };
    const order = names(5).map(() => {
      const { machine: first, reason } = firstToRetire(spreadOf(machines), DOMAINS, NOTHING);
      machines = machines.filter((one) => one !== first);
      return `${first.name} ${reason}`;
    });
    expect(order).toEqual([
      'm2 marked for deletion',
      'm6 unhealthy',
      'm5 outdated',
      'm0 outdated',
      'm1 in the fullest domain',
    ]);
  });
});
