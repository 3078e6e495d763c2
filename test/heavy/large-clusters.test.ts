import fc from 'fast-check';
import { expect, it } from 'vitest';
import { toItem } from '../../lib/store/item.ts';
import { hashText } from '../../lib/util/hash.ts';
import { names, rule } from '../support/documents.ts';
import { record } from '../support/planning.ts';
import { Fleet, POINTER, answer, isBusy, read } from '../support/rollout-fleet.ts';
import { Simulation } from '../support/simulation/simulation.ts';

it('stores, shows and approves a hold of 15,000 nodes', async () => {
  const sim = await Simulation.start('fra');
  const { fra } = sim.clusters;
  for (const index of names(15_000)) {
    const name = `node-${hashText(index, 36)}`;
    const { key, machine } = record({ name, cluster: 'fra' });
    fra.addNode(name);
    await sim.items.put(toItem(['members#fra', key], { machine, event: 'e', at: 0 }, 1));
  }
  await sim.push(rule('all', { taints: [{ key: 't', effect: 'NoSchedule' }] }));
  expect(await sim.status('fra')).toMatchObject({ revision: 1, held: 15_000, hold: { nodes: 15_000 } });
  const parts = () => sim.items.keys().filter((key) => key.startsWith('parts#'));
  expect(parts().length).toBeGreaterThan(0);

  await sim.approve('fra');
  expect([fra.tainted().length, (await sim.status('fra')).hold, parts(), sim.errors()]).toEqual([
    15_000,
    null,
    [],
    [],
  ]);
});

it('never exceeds the budget on 1,000 nodes that fail, stall and get cordoned, and a bad revision reaches one', () => {
  const BUDGET = 100;
  const dice = fc.sample(fc.noBias(fc.nat(999)), 50_000);
  const roll = () => dice.pop() / 1000;
  const cluster = new Fleet(1000, { maxUnavailable: '10%' }, (index) => ({
    zone: `z${index % 3}`,
    roles: index < 3 ? ['master'] : [],
  }));
  const isOut = (node) => node.spec.unschedulable || node.status.conditions[0].status !== 'True';
  const has = (maxPods) =>
    cluster.plan.nodes.filter(({ node }) => node.pointer?.revision === revisions[maxPods]).length;
  const revisions = {};
  let [widest, halts] = [0, 0];

  for (let round = 0; round < 200 && (round < 60 || has(52) < 1000); round++) {
    const maxPods = [50, 51, 52][Math.min(2, Math.floor(round / 20))];
    const wasBusy = new Set(cluster.nodes.filter(isBusy));
    const fresh = cluster
      .want({ maxPods })
      .step()
      .filter((node) => !wasBusy.has(node));
    revisions[maxPods] = cluster.plan.nodes[0].decision.assignment.intent.kubelet.revision;
    const busy = cluster.nodes.filter(isBusy);
    widest = Math.max(widest, busy.length);

    if (fresh.length > 0)
      expect(cluster.nodes.filter((node) => isBusy(node) || isOut(node)).length).toBeLessThanOrEqual(BUDGET);
    expect(busy.filter(({ metadata }) => Number(metadata.name.slice(1)) < 3).length).toBeLessThanOrEqual(1);
    if (maxPods === 51) expect(has(51)).toBeLessThanOrEqual(1);
    else if (cluster.isHalted() && ++halts) cluster.control = { retries: (cluster.control.retries ?? 0) + 1 };

    for (const node of busy) {
      const isBad = read(node, POINTER).revision === revisions[51] || roll() < 0.005;
      if (roll() < 0.9) answer(node, isBad ? 'failed' : 'applied');
    }
    for (const node of cluster.nodes.filter(isOut)) if (roll() < 0.3) node.spec.unschedulable = false;
    for (let count = 0; count < 5 && round < 60; count++)
      cluster.nodes[Math.floor(roll() * 1000)].spec.unschedulable = true;
  }
  expect(has(52)).toBe(1000);
  expect(widest).toBeGreaterThan(BUDGET / 2);
  expect(halts).toBeGreaterThan(0);
});
