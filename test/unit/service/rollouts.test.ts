// What a kubelet rollout does while other things happen in its cluster.
import { once } from 'es-toolkit';
import { expect, it } from 'vitest';
import { deletion, fleet, names, rule } from '../../support/documents.ts';
import { SECOND } from '../../support/simulation/simulation.ts';
import { synced } from '../../support/simulation/synced.ts';
import { requiring } from '../../support/workloads.ts';

const KUBELET = rule('kubelet', { kubelet: { maxPods: 50 } });

/** Nodes whose agents the test plays. */
async function withAgents(size, { rollout = {}, fieldsOf, agentless = [] } = {}) {
  const site = await synced(size, { fieldsOf, documents: [fleet({ rollout, api: { concurrency: 1 } })] });
  const { fra } = site;
  const pointer = (name) => fra.annotation(name, 'kubelet-config');
  const report = (name, state) => {
    const { id, revision } = pointer(name) ?? {};
    const text = JSON.stringify({
      v: 1,
      version: '',
      id,
      state,
      current: state === 'applied' ? revision : null,
    });
    fra.edit(name, { metadata: { annotations: { 'nodesync.io/agent': text } } });
  };
  for (const name of names(size)) if (!agentless.includes(name)) report(name, 'idle');
  return { ...site, pointer, report, configured: () => names(size).filter(pointer) };
}

/** The first node is the canary, its agent has asked for a drain, and it is cordoned. */
async function draining() {
  const site = await withAgents(20);
  site.fra.addPods('ReplicaSet/web', ['n0']);
  await site.pushAlso(KUBELET);
  site.report('n0', 'needs-drain');
  await site.sim.fullPass('fra');
  expect([site.fra.cordoned(), site.fra.pods.length]).toEqual([['n0'], 1]);
  return site;
}

it("keeps a cordon that a rule began to want during a drain, even after its machine's record is deleted", async () => {
  const { sim, fra, event, report } = await draining();
  await sim.send(event(0, { state: 'failed' }));
  await sim.advance(20 * SECOND);
  report('n0', 'applied');
  await sim.send(deletion('n0'));
  expect([fra.cordoned(), fra.annotation('n0', 'owned').drain]).toEqual([['n0'], undefined]);
});

it('evicts nothing from a node that was uncordoned after the listing', async () => {
  const { sim, fra } = await draining();
  const uncordon = once(() => fra.edit('n0', { spec: { unschedulable: null } }));
  fra.intercept = ({ path }) => void (path.endsWith('/pods') && uncordon());
  await sim.fullPass('fra');
  expect(fra.pods).toHaveLength(1);
  await sim.advance(20 * SECOND);
  expect([fra.cordoned(), fra.pods]).toEqual([['n0'], []]);
});

it('drains first for a pod whose only affinity term is empty, which matches no node', async () => {
  const { fra, pushAlso, pointer } = await withAgents(1);
  fra.addPods('ReplicaSet/odd', ['n0'], requiring({}));
  await pushAlso(KUBELET);
  expect(pointer('n0').drain).toBe('started');
});

it.each([
  ['has no agent', { agentless: ['n2'] }, []],
  ['is skipped', {}, ['n2']],
])('restarts no control-plane kubelet while one that %s is down', async (_what, options, skip) => {
  const { sim, fra, pushAlso, configured } = await withAgents(3, {
    ...options,
    fieldsOf: () => ({ roles: ['control-plane'] }),
  });
  fra.setReady('n2', false);
  await sim.fullPass('fra', ({ rollout }) => ({ rollout: { ...rollout, skip } }));
  await pushAlso(KUBELET);
  expect([configured(), (await sim.status('fra')).kubelet.blocked]).toEqual([
    [],
    expect.stringContaining('waiting for n2'),
  ]);
  fra.setReady('n2', true);
  await sim.fullPass('fra');
  expect(configured()).toEqual(['n0']);
});

/** A proven configuration, and a pass that is about to give it to more nodes and a label to all, at one write a second. */
async function inLongPass(maxUnavailable, midway) {
  const site = await withAgents(30, { rollout: { maxUnavailable } });
  await site.pushAlso(KUBELET);
  site.report('n0', 'applied');
  site.fra.requests.length = 0;
  const act = once(() => midway(site));
  site.fra.intercept = async ({ method }) => {
    if (method !== 'PATCH') return;
    if (site.fra.patches().length === 7) await act();
    await site.sim.clock.advance(SECOND);
  };
  await site.pushAlso(KUBELET, rule('mass', { labels: { mass: 'yes' } }));
  return site;
}

it('hands out no more once the rollout is paused in the middle of a pass', async () => {
  const { fra, configured } = await inLongPass(20, ({ sim }) =>
    sim.deployment.clusters.request('fra', ({ rollout }) => ({ rollout: { ...rollout, paused: true } })),
  );
  expect([configured().length, fra.withLabel('mass').length]).toEqual([1 + 7, 30]);
});

it('writes pointers before the rest, and counts the budget on a new listing when it plans again', async () => {
  const { fra, configured } = await inLongPass(1, async ({ sim, fra, event, report }) => {
    report('n1', 'applied');
    // The pass knows of neither.
    fra.setReady('n9', false);
    await sim.enqueue(event(1, { addresses: ['192.0.2.1'], roles: ['new'] }));
    await sim.ingest();
  });
  expect([fra.patches()[0], configured()]).toEqual(['PATCH /api/v1/nodes/n1', ['n0', 'n1']]);
});
