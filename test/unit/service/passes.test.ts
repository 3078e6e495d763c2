// When passes run, and how a long one shares its time.
import { once } from 'es-toolkit';
import { describe, expect, it } from 'vitest';
import { ClusterError, RequestError } from '../../../lib/kubernetes/errors.ts';
import { cluster, fleet, names, role, rule, upsert } from '../../support/documents.ts';
import { HOUR, MINUTE, SECOND } from '../../support/simulation/simulation.ts';
import { RULES, synced } from '../../support/simulation/synced.ts';

const isWrite = ({ method }) => method === 'PATCH';

describe('a long pass', () => {
  const ONE_BY_ONE = fleet({ api: { concurrency: 1 } });

  /** Gives sixty nodes a label at one write a second. `during` runs before the tenth write. */
  async function relabel(site, during = async () => {}, more = []) {
    const { sim, fra } = site;
    const midway = once(during);
    const earlier = fra.intercept;
    fra.intercept = async (request, proceed) => {
      if (isWrite(request) && fra.patches().length === 10) await midway();
      if (isWrite(request)) await sim.clock.advance(SECOND);
      return earlier?.(request, proceed);
    };
    await sim.push(...RULES, ONE_BY_ONE, rule('mass', { labels: { mass: 'yes' } }), ...more);
  }
  const arrive = (sim, event) => sim.enqueue(event).then(() => sim.ingest());

  it('carries on in the next invocation when its time is up', async () => {
    const site = await synced(60);
    site.sim.workingTime.reconcile = 25 * SECOND;
    await relabel(site);
    const changes = site.sim.logs.filter(({ changes }) => changes?.[0].includes('mass'));
    expect([site.fra.withLabel('mass').length, changes.length]).toEqual([60, 60]);
    expect(new Set(changes.map(({ invocation }) => invocation)).size).toBe(3);
  });

  it.each([
    ['a new role', { roles: ['urgent'] }, (node) => role('urgent') in node.metadata.labels],
    ['a cordon', { state: 'failed' }, (node) => node.spec.unschedulable],
    [
      'a record that may match another node',
      { addresses: ['192.0.2.1'], roles: ['urgent'] },
      (node) => role('urgent') in node.metadata.labels,
    ],
  ])('serves %s next, in one write, with no second listing', async (_what, fields, isServed) => {
    const site = await synced(60);
    await relabel(site, () => arrive(site.sim, site.event(9, fields)));
    expect(site.fra.patches().indexOf('PATCH /api/v1/nodes/n9')).toBe(10);
    expect([site.fra.where(isServed), site.fra.patches().length, site.fra.withLabel('mass').length]).toEqual([
      ['n9'],
      60,
      60,
    ]);
    expect([
      site.fra.requests.filter((one) => one === 'GET /api/v1/nodes').length,
      (await site.sim.status('fra')).pending,
    ]).toEqual([1, 0]);
  });

  it('counts a change anew when it plans it again much later', async () => {
    const { sim, fra, machines, event } = await synced(60);
    const policy = fleet({ api: { concurrency: 1 }, guard: { window: '20s' } });
    await sim.push(...RULES, policy);
    await sim.fullPass('fra');
    for (const index of [0, 1, 2]) await arrive(sim, event(index, { rack: 'r2' }));
    const midway = once(async () => {
      await arrive(sim, upsert({ ...machines[9], addresses: ['192.0.2.1'] }));
      await sim.clock.advance(15 * SECOND);
    });
    fra.intercept = async (request) => void (isWrite(request) && (await midway()));
    await sim.fullPass('fra');
    const recent = await sim.deployment.guard.disruptions(['fra'], sim.clock.now() - 10 * SECOND);
    expect([recent.length, fra.withLabel('rack', 'r2')]).toEqual([2, names(3)]);
  });

  it('stops for a pause, and goes on after it', async () => {
    const site = await synced(60);
    await relabel(site, () => site.sim.deployment.rules.updateFleet((state) => ({ ...state, paused: true })));
    expect(site.fra.withLabel('mass')).toHaveLength(10);
    await site.sim.deployment.rules.updateFleet((state) => ({ ...state, paused: false }));
    await site.sim.fullPass('fra');
    expect(site.fra.withLabel('mass')).toHaveLength(60);
  });

  it('tries a node that refused a value again, when an event corrects that value', async () => {
    const site = await synced(60);
    site.fra.intercept = ({ body }) => {
      if (body?.metadata?.labels?.zone === 'bad') throw new RequestError(403, 'denied by a policy');
    };
    await site.sim.send(site.event(0, { zone: 'bad' }));
    const zones = rule('zones', { labels: { zone: '${machine.zone}' } });
    await relabel(site, () => arrive(site.sim, site.event(0, { zone: 'good' })), [zones]);
    expect(site.fra.labels('n0')).toMatchObject({ mass: 'yes', zone: 'good' });
    expect(await site.sim.status('fra')).toMatchObject({ failed: 0, pending: 0 });
  });
});

describe('while the Nodes are listed', () => {
  /** Returns the labels that the node had before the listing, which was made before the event, arrived. */
  async function during({ sim, fra, event }, start, fields) {
    let early;
    const midway = once(async () => {
      await sim.enqueue(event(7, fields));
      await sim.ingest();
      await sim.clock.advance(SECOND);
      early = { ...fra.labels('n7') };
    });
    fra.requests.length = 0;
    fra.intercept = async ({ path }, proceed) => {
      const answer = path === '/api/v1/nodes' ? proceed() : undefined;
      if (answer) await midway();
      return answer;
    };
    await start();
    return early;
  }
  const tiers = (tier) => rule('tier', { labels: { tier, 'tier-zone': '${machine.zone}' } });

  it('serves an event at once, and neither repeats nor undoes it', async () => {
    const site = await synced(30);
    const early = await during(site, () => site.sim.fullPass('fra'), { rack: 'r2' });
    expect([early, site.fra.labels('n7'), site.fra.patches()]).toEqual([
      { rack: 'r2' },
      { rack: 'r2' },
      ['PATCH /api/v1/nodes/n7'],
    ]);
  });

  it("serves a held node's own change, but not the other half of the held one", async () => {
    const site = await synced(30, { fieldsOf: () => ({ zone: 'a' }) });
    await site.pushAlso(tiers('gold'));
    await site.pushAlso(tiers('glod'));
    const early = await during(site, () => site.sim.approve('fra'), { rack: 'r2', zone: 'b' });
    expect([early, site.fra.labels('n7'), await site.holds()]).toEqual([
      { rack: 'r2', tier: 'gold', 'tier-zone': 'a' },
      { rack: 'r2', tier: 'glod', 'tier-zone': 'b' },
      [],
    ]);
  });
});

describe('while every pod is listed for a large hold', () => {
  const isPodListing = ({ path, query }) =>
    path === '/api/v1/pods' && !query.fieldSelector.includes('nodeName');

  /** `during` runs while the API server has not answered. */
  async function site(during) {
    const held = await synced(60);
    const { sim, fra } = held;
    fra.addPods('ReplicaSet/pair', ['n1', 'n2'], { nodeSelector: { rack: 'r1' } });
    await sim.push(rule('racks', { labels: { rack: 'typo' } }), RULES[1]);
    fra.requests.length = 0;
    const midway = once(() => during(held));
    fra.intercept = async (request) => void (isPodListing(request) && (await midway()));
    return held;
  }
  async function fail({ sim, event }, index) {
    await sim.enqueue(event(index, { state: 'failed' }));
    await sim.ingest();
    await sim.clock.advance(SECOND);
  }

  it.each([
    ['a sweep', (sim) => sim.advance(5 * MINUTE)],
    ['a pass that was asked for', (sim) => sim.fullPass('fra')],
  ])('cordons failed machines before the listing of %s has ended', async (_what, start) => {
    const cordoned = [];
    const { sim, fra, holds } = await site(async (held) => {
      for (const index of [7, 8]) {
        await fail(held, index);
        cordoned.push(held.fra.cordoned());
      }
    });
    await start(sim);
    expect(cordoned).toEqual([['n7'], ['n7', 'n8']]);
    expect([fra.patches().length, await holds()]).toMatchObject([2, [{ nodes: 60 }]]);
  });

  it('takes a failed listing for unreadable pods, and keeps the hold', async () => {
    const { sim, fra, holds } = await site(() => Promise.reject(new ClusterError('fra', 'timeout', 'slow')));
    await sim.fullPass('fra');
    expect([fra.patches(), await holds()]).toMatchObject([[], [{ nodes: 60 }]]);
    expect(sim.logs.filter(({ level }) => level === 'ERROR')).toEqual([]);
  });
});

it('syncs a node that joins after its event within 10 s, with no tick', async () => {
  const { sim, fra } = await synced(0);
  await sim.send(upsert({ name: 'w-1', cluster: 'fra', roles: ['a'] }));
  expect((await sim.status('fra')).awaited).toBe(1);
  fra.addNode('w-1');
  await sim.advance(10 * SECOND);
  expect(fra.labels('w-1')).toEqual({ [role('a')]: '' });
});

it.each(['unreachable', 'timeout', 'throttled', 'unauthorized', 'forbidden'])(
  'leaves a cluster that is %s alone while it backs off, and catches up by itself',
  async (fault) => {
    const { sim, fra, event } = await synced(1);
    fra.intercept = () => Promise.reject(new ClusterError('fra', fault, 'trouble'));
    await sim.send(event(0, { roles: ['a'] }));
    expect(await sim.conditions('fra')).toEqual([`Unreachable ${fault}`]);
    fra.requests.length = 0;
    await sim.send(event(0, { roles: ['b'] }));
    await sim.advance(4 * SECOND);
    expect(fra.requests).toEqual([]);

    fra.intercept = undefined;
    await sim.advance(SECOND);
    expect([fra.withLabel(role('b')), await sim.conditions('fra'), sim.errors()]).toEqual([['n0'], [], []]);
  },
);

it('keeps the history of a write whose answer was lost', async () => {
  const { sim, fra, event } = await synced(1);
  fra.intercept = (request, proceed) => {
    // The client sends it again.
    if (isWrite(request)) proceed();
  };
  await sim.send(event(0, { roles: ['a'] }));
  expect((await sim.deployment.history.of('fra', 'n0', 1))[0].changes).toMatchObject([
    { id: `label:${role('a')}` },
  ]);
  expect(fra.requests.at(-1)).toBe('POST /api/v1/namespaces/default/events');
});

it('writes no disruptive change after a conflict but those that the guard has judged', async () => {
  const taints = [{ key: 't', effect: 'NoExecute' }];
  const { sim, fra, event } = await synced(3, {
    documents: [rule('t', { match: { machines: ['n0'] }, taints })],
  });
  const untaint = once(() => fra.edit('n0', { spec: { taints: [] } }));
  fra.intercept = (request) => void (isWrite(request) && untaint());
  fra.addPods('ReplicaSet/web', ['n1']);
  await sim.enqueue(event(0, { rack: 'r2' }));
  await sim.ingest();
  const written = [];
  const { intercept } = fra;
  fra.intercept = (request) => (
    isWrite(request) && written.push(Object.keys(request.body)),
    intercept(request)
  );
  await sim.reconcile();
  // The taint goes back in a write of its own, after a plan that has looked at the pods.
  expect([written, fra.tainted()]).toEqual([[['metadata'], ['metadata'], ['metadata', 'spec']], ['n0']]);
});

it('does not let single events wipe a label on counts that are older than the window', async () => {
  const { sim, fra, event, holds } = await synced(100, {
    fieldsOf: (index) => ({ roles: index < 7 ? ['gpu'] : [] }),
    documents: [fleet({ sweepInterval: '10000h' })],
  });
  for (const index of [0, 1, 2]) await sim.send(event(index, { roles: [] }));
  await sim.advance(HOUR / 4);
  for (const index of [3, 4, 5, 6]) await sim.send(event(index, { roles: [] }));
  expect([fra.withLabel(role('gpu')), await holds()]).toMatchObject([['n6'], [{ nodes: 1 }]]);
});

describe('a pass that keeps failing shows in status', () => {
  it('with its error, until it works again', async () => {
    const { sim, pushAlso } = await synced(2);
    sim.items.onPut = ([pk]) => {
      if (pk === 'cluster#fra') throw new Error('the table says no');
    };
    await pushAlso(rule('more', { labels: { more: 'yes' } }));
    expect((await sim.status('fra')).conditions).toMatchObject([
      { type: 'PassFailing', message: 'the table says no' },
    ]);
    await sim.tick();
    expect(sim.metric('UnreachableClusters').at(-1)).toBe(1);
    sim.items.onPut = undefined;
    await sim.advance(MINUTE);
    expect(await sim.conditions('fra')).toEqual([]);
  });

  it.each([
    ['an event', ({ sim, event }) => sim.send(event(0, { rack: 'r2' }))],
    ['new rules', ({ pushAlso }) => pushAlso(cluster('fra'))],
    ['the sweep', ({ sim }) => sim.advance(HOUR)],
  ])('when it is killed before it can say so, and %s waits', async (_what, cause) => {
    const site = await synced(1, { documents: [fleet({ sweepInterval: '1h' })] });
    await site.sim.advance(HOUR);
    expect(await site.sim.conditions('fra')).toEqual([]);
    site.sim.reconciles = false;
    await cause(site);
    await site.sim.advance(5 * MINUTE);
    expect(await site.sim.conditions('fra')).toEqual(['PassFailing overdue']);
  });
});

describe('one oversized record', () => {
  it('gets what fits, its cordon first, and says what does not', async () => {
    const { sim, fra, event } = await synced(2);
    await sim.send(event(0, { roles: names(6000, 'role') }));
    await sim.send(event(0, { roles: names(6000, 'role'), state: 'failed' }));
    const { annotations } = fra.nodes.get('n0').metadata;
    expect(Buffer.byteLength(Object.entries(annotations).flat().join(''))).toBeLessThan(256 * 1024);
    expect([fra.cordoned(), fra.patches().length, Object.keys(fra.labels('n0')).length > 4000]).toEqual([
      ['n0'],
      2,
      true,
    ]);
    expect(await sim.status('fra')).toMatchObject({
      invalid: 1,
      outOfSync: 0,
      attention: [{ code: 'too-large' }],
    });
  });

  it('costs a bounded number of dry runs when the cluster refuses it', async () => {
    const { sim, fra, event } = await synced(2);
    fra.intercept = ({ body }) => {
      if (JSON.stringify(body?.metadata?.labels ?? {}).includes('role'))
        throw new RequestError(403, 'denied by a policy');
    };
    await sim.send(event(0, { roles: names(2000, 'role'), state: 'failed' }));
    expect([fra.cordoned(), fra.patches().length]).toEqual([['n0'], 50]);
  });
});
