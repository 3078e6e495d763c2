// What the guard stops, and what it lets through. test/integration/impact.test.ts has the same on a real API server.
import { describe, expect, it } from 'vitest';
import { ClusterError } from '../../../lib/kubernetes/errors.ts';
import { deletion, fleet, names, role, rule, upsert } from '../../support/documents.ts';
import { MINUTE } from '../../support/simulation/simulation.ts';
import { synced } from '../../support/simulation/synced.ts';
import { requiring, term } from '../../support/workloads.ts';

const NO_EXECUTE = [{ key: 'oops', effect: 'NoExecute' }];
const taintOn = (match) => rule('oops', { match, taints: NO_EXECUTE, labels: { oops: 'yes' } });
const pooled = (count) => ({ fieldsOf: (index) => ({ pool: index < count ? 'db' : 'web' }) });
const withRole = (count) => ({ fieldsOf: (index) => ({ roles: [index < count ? 'db' : 'worker'] }) });
const ON_DB = { nodeSelector: { [role('db')]: '' } };

describe('an accident is held, and no Node is written', () => {
  async function expectHeld({ fra, holds }, nodes, cause) {
    expect([await holds(), fra.patches()]).toMatchObject([
      [{ nodes, cause: expect.stringContaining(cause) }],
      [],
    ]);
  }

  it('NoExecute on a whole pool, even with no pod on it', async () => {
    const site = await synced(50, pooled(10));
    await site.pushAlso(taintOn({ pools: ['db'] }));
    await expectHeld(site, 10, 'NoExecute taint on the whole pool "db"');
  });

  it('NoExecute on most pods of a workload, on two nodes of a large pool', async () => {
    const site = await synced(50);
    site.fra.addPods('ReplicaSet/web', ['n0', 'n1', 'n9']);
    await site.pushAlso(taintOn({ machines: ['n0', 'n1'] }));
    await expectHeld(site, 2, 'evicts over half of ReplicaSet default/web');
    expect((await site.holds())[0].impact.evicted).toEqual([
      { namespace: 'default', name: 'web-0', node: 'n0' },
      { namespace: 'default', name: 'web-1', node: 'n1' },
    ]);
  });

  it('more evictions than a disruption budget allows', async () => {
    const site = await synced(50);
    site.fra.addPods('StatefulSet/db', names(5), { labels: { app: 'db' } });
    const metadata = { name: 'db', namespace: 'default' };
    site.fra.poddisruptionbudgets = [
      { metadata, spec: { selector: { matchLabels: { app: 'db' } } }, status: { disruptionsAllowed: 1 } },
    ];
    await site.pushAlso(taintOn({ machines: ['n0', 'n1'] }));
    await expectHeld(site, 2, 'breaks the disruption budget of default/db');
  });

  it("a label that most of a DaemonSet's pods depend on", async () => {
    const site = await synced(40, withRole(3));
    site.fra.daemonsets = [
      { metadata: { name: 'storage', namespace: 'default' }, spec: { template: { spec: ON_DB } } },
    ];
    site.fra.addPods('DaemonSet/storage', names(3), ON_DB);
    await site.sim.send([0, 1].map((index) => site.event(index, { roles: [] })));
    await expectHeld(site, 2, 'evicts over half of DaemonSet default/storage');
    expect((await site.holds())[0].impact.daemonSets).toMatchObject([
      { name: 'storage', gains: 0, loses: 2 },
    ]);
  });

  it('a mistyped role on the last nodes of a workload, with the role that would replace it', async () => {
    const site = await synced(40, withRole(2));
    site.fra.addPods('StatefulSet/db', ['n0'], ON_DB);
    await site.sim.send([0, 1].map((index) => site.event(index, { roles: ['bd'] })));
    await expectHeld(site, 2, 'leaves StatefulSet default/db with no node');
  });

  it('a label that keeps a workload off every node that gets it', async () => {
    const site = await synced(10);
    site.fra.addPods('ReplicaSet/web', ['n3'], requiring(term('spot', 'DoesNotExist')));
    await site.pushAlso(rule('spot', { labels: { spot: 'true' } }));
    await expectHeld(site, 10, 'leaves ReplicaSet default/web with no node');
    await site.sim.send(site.event(3, { attributes: { any: 'thing' } }));
    await expectHeld(site, 10, 'leaves ReplicaSet default/web with no node');
  });

  it('every node of a small cluster leaving the load balancers', async () => {
    const site = await synced(3);
    await site.pushAlso(
      rule('lb', { labels: { 'node.kubernetes.io/exclude-from-external-load-balancers': '' } }),
    );
    await expectHeld(site, 3, 'last Ready node out of the external load balancers');
  });
});

describe('a slow drip', () => {
  it('does not take the last node from a pod that still runs where it no longer belongs', async () => {
    const { sim, fra, event, holds } = await synced(40, withRole(2));
    fra.addPods('StatefulSet/db', ['n0'], ON_DB);
    await sim.send(event(0, { roles: [] }));
    await sim.advance(30 * MINUTE);
    await sim.send(event(1, { roles: [] }));
    expect([fra.withLabel(role('db')), await holds()]).toMatchObject([['n1'], [{ nodes: 1 }]]);
  });

  it('does not cordon the last node of a pod that runs on a cordoned one', async () => {
    const { sim, fra, event } = await synced(40, withRole(2));
    fra.addPods('StatefulSet/db', ['n0'], ON_DB);
    await sim.send(event(0, { state: 'failed' }));
    await sim.send(event(1, { state: 'failed' }));
    expect([fra.cordoned(), fra.requests.includes('GET /api/v1/pods')]).toEqual([['n0'], false]);
  });

  it('counts the pods that an earlier eviction left without a node', async () => {
    const { sim, fra, event, holds } = await synced(40, { documents: [taintOn({ states: ['broken'] })] });
    fra.addPods('StatefulSet/db', [undefined], { nodeSelector: { disk: 'gone' } });
    fra.addPods('StatefulSet/db', ['n1', 'n2']);
    await sim.send(event(1, { state: 'broken' }));
    expect([fra.tainted(), await holds()]).toMatchObject([
      [],
      [{ cause: expect.stringContaining('over half') }],
    ]);
  });

  it('does not cordon over half of the Ready nodes', async () => {
    const { sim, fra, event, holds } = await synced(10);
    for (let index = 0; index < 7; index++) {
      await sim.send(event(index, { state: 'failed' }));
      await sim.advance(11 * MINUTE);
    }
    expect([fra.cordoned(), await holds()]).toMatchObject([
      names(5),
      [{ nodes: 2, cause: expect.stringContaining('under our cordon') }],
    ]);
  });
});

describe('an everyday change flows', () => {
  it('a label moves from one node to another, the gain before the loss', async () => {
    const { sim, fra, event, holds } = await synced(10, withRole(1));
    fra.addPods('StatefulSet/db', ['n0'], ON_DB);
    await sim.send([event(0, { roles: [] }), event(9, { roles: ['db', 'worker'] })]);
    expect([fra.withLabel(role('db')), await holds()]).toEqual([['n9'], []]);
    expect(fra.patches()).toEqual(['PATCH /api/v1/nodes/n9', 'PATCH /api/v1/nodes/n0']);
  });

  it('the same in two events, even if the loss comes first', async () => {
    const { sim, fra, event, holds } = await synced(10, withRole(1));
    fra.addPods('StatefulSet/db', ['n0'], ON_DB);
    await sim.send(event(0, { roles: [] }));
    expect(await holds()).toHaveLength(1);
    await sim.send(event(9, { roles: ['db', 'worker'] }));
    expect([fra.withLabel(role('db')), await holds()]).toEqual([['n9'], []]);
  });

  it('two nodes swap their roles, and each role is always somewhere', async () => {
    const { sim, fra, event } = await synced(2, withRole(1));
    const seen = [];
    fra.intercept = () =>
      void seen.push(['db', 'worker'].every((name) => fra.withLabel(role(name)).length > 0));
    await sim.send([event(0, { roles: ['worker'] }), event(1, { roles: ['db'] })]);
    expect([fra.withLabel(role('db')), fra.withLabel(role('worker')), seen.includes(false)]).toEqual([
      ['n1'],
      ['n0'],
      false,
    ]);
  });

  it('one machine is tainted, though a pod is pinned to it and another is alone', async () => {
    const { sim, fra, event, holds } = await synced(10, {
      ...withRole(1),
      documents: [taintOn({ states: ['broken'] })],
    });
    fra.addPods('StatefulSet/db', ['n0'], ON_DB);
    fra.addPods('ReplicaSet/single', ['n0']);
    await sim.send(event(0, { state: 'broken' }));
    expect([fra.tainted(), await holds()]).toEqual([['n0'], []]);
  });

  it('the only node of a cluster is cordoned', async () => {
    const { sim, fra, event } = await synced(1);
    fra.addPods('ReplicaSet/web', ['n0', 'n0']);
    await sim.send(event(0, { state: 'failed' }));
    expect(fra.cordoned()).toEqual(['n0']);
  });

  it('a new pool gets its taints, whatever DaemonSets and pending pods make of it', async () => {
    const { sim, fra, holds } = await synced(5, { documents: [taintOn({ pools: ['gpu'] })] });
    const fresh = names(20, 'gpu');
    for (const name of fresh) fra.addNode(name, { age: MINUTE, labels: { gpu: 'true' } });
    fra.daemonsets = [{ metadata: { name: 'logs', namespace: 'default' }, spec: { template: { spec: {} } } }];
    fra.addPods('DaemonSet/logs', [...names(5), ...fresh]);
    fra.addPods('Job/early', [undefined], { nodeSelector: { gpu: 'true' } });
    await sim.send(fresh.map((name) => upsert({ name, cluster: 'fra', pool: 'gpu' })));
    expect([fra.tainted(), await holds()]).toEqual([fresh, []]);
  });

  it('all the hardware is replaced, one machine a minute', async () => {
    const { sim, fra, holds } = await synced(10, withRole(10));
    fra.addPods('ReplicaSet/db', ['n9'], ON_DB);
    for (const name of names(10)) {
      fra.addNode(`new-${name}`, { age: 0 });
      await sim.send(upsert({ name: `new-${name}`, cluster: 'fra', rack: 'r2', roles: ['db'] }));
      await sim.send(deletion(name));
      expect([fra.labels(name), await holds()]).toEqual([{}, []]);
      fra.nodes.delete(name);
      await sim.advance(MINUTE);
    }
  });

  it.each([
    [
      'an autoscaler has tainted',
      (fra, name) =>
        fra.edit(name, { spec: { taints: [{ key: 'karpenter.sh/disrupted', effect: 'NoSchedule' }] } }),
    ],
    [
      'are being deleted',
      (fra, name) => fra.edit(name, { metadata: { deletionTimestamp: '2026-03-04T12:00:00Z' } }),
    ],
    ['are dead', (fra, name) => fra.setReady(name, false)],
  ])('a pool is scaled to zero, of nodes that %s', async (_how, leave) => {
    const { sim, fra, holds } = await synced(20, withRole(10));
    for (const name of names(10)) leave(fra, name);
    await sim.send(names(10).map((name) => deletion(name)));
    expect([fra.withLabel(role('db')), await holds()]).toEqual([[], []]);
  });

  it('a role leaves the nodes on which only finished Jobs asked for it', async () => {
    const { sim, fra, event, holds } = await synced(20, withRole(2));
    fra.addPods('Job/backup', ['n0', 'n1'], { ...ON_DB, status: { phase: 'Succeeded' } });
    await sim.send([0, 1].map((index) => event(index, { roles: [] })));
    expect([fra.withLabel(role('db')), await holds()]).toEqual([[], []]);
  });

  it('an ordinary label costs two requests and reads no pod, and a small change lists no more than it must', async () => {
    const { sim, fra, event } = await synced(20);
    await sim.send(event(3, { roles: ['new'] }));
    expect(fra.requests.splice(0).filter((one) => !one.endsWith('/events'))).toEqual([
      'GET /api/v1/nodes/n3',
      'PATCH /api/v1/nodes/n3',
    ]);
    await sim.send(event(3, { roles: ['new'], rack: 'r2' }));
    expect(fra.requests.filter((one) => /nodes|pods/.test(one))).toEqual([
      'GET /api/v1/nodes/n3',
      'GET /api/v1/pods?spec.nodeName=',
      'GET /api/v1/pods?spec.nodeName=n3',
      'PATCH /api/v1/nodes/n3',
    ]);
  });
});

describe('when pods cannot be read', () => {
  async function failing(fault, documents = []) {
    const site = await synced(40, { ...withRole(2), documents });
    site.fra.addPods('StatefulSet/db', ['n0'], ON_DB);
    site.fra.intercept = ({ path }) => {
      if (fault && path.endsWith('/pods')) throw new ClusterError('fra', fault, 'no pods for you');
    };
    await site.sim.send([
      site.event(0, { roles: [] }),
      site.event(1, { roles: [] }),
      site.event(5, { state: 'failed' }),
    ]);
    return site;
  }

  it('the counts decide where that is forbidden, and status says what to do', async () => {
    const { sim, fra, machines, holds } = await failing('forbidden');
    expect([fra.withLabel(role('db')), fra.cordoned()]).toEqual([[], ['n5']]);
    expect((await sim.status('fra')).conditions).toMatchObject([
      { type: 'PodsUnreadable', message: expect.stringContaining('cluster join') },
    ]);
    await sim.sendFile(machines.map((one) => ({ ...one, rack: 'r2' })));
    expect(await holds()).toMatchObject([{ nodes: 40, impact: { known: false } }]);

    fra.intercept = undefined;
    await sim.fullPass('fra');
    expect(await sim.conditions('fra')).toEqual(['Held guard']);
  });

  it.each(['timeout', 'server'])(
    'after a %s a repair flows, and the rest waits in plain sight for the retry',
    async (fault) => {
      const { sim, fra, holds } = await failing(fault);
      expect([fra.withLabel(role('db')), fra.cordoned(), await sim.conditions('fra')]).toEqual([
        ['n0', 'n1'],
        ['n5'],
        ['Deferred pods'],
      ]);
      fra.intercept = undefined;
      await sim.advance(10_000);
      expect([await holds(), await sim.conditions('fra')]).toMatchObject([[{ nodes: 2 }], ['Held guard']]);
    },
  );

  it('`guard.impact: false` does not ask for them', async () => {
    const { fra } = await failing(undefined, [fleet({ guard: { impact: false } })]);
    expect([fra.withLabel(role('db')), fra.requests.filter((one) => one.includes('/pods'))]).toEqual([
      [],
      [],
    ]);
  });
});
