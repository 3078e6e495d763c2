// What a rollback and a release put back, and when they are held.
import { expect, it } from 'vitest';
import { nodeSchema } from '../../../lib/model/k8s/node.ts';
import { release } from '../../../lib/operations/release.ts';
import { Rulebook } from '../../../lib/rules/intent.ts';
import { configOf, names, rule } from '../../support/documents.ts';
import { pass, wireNode } from '../../support/planning.ts';
import { synced } from '../../support/simulation/synced.ts';

const NO_LOAD_BALANCER = 'node.kubernetes.io/exclude-from-external-load-balancers';

it('a rollback puts back what the mistyped rule adopted, overwrote or removed', async () => {
  const { sim, fra, pushAlso } = await synced(3);
  const found = { same: '1', other: 'theirs', bgp: 'peer' };
  for (const name of names(3)) fra.edit(name, { metadata: { labels: found } });
  await pushAlso(rule('typo', { labels: { same: '1', other: 'oops', added: '' }, removeLabels: ['bgp'] }));
  expect(fra.labels('n0')).toEqual({ rack: 'r1', same: '1', other: 'oops', added: '' });
  await sim.rollBack(1);
  await sim.fullPass('fra');
  expect([fra.labels('n0'), fra.annotation('n0', 'owned').found]).toEqual([
    { rack: 'r1', ...found },
    undefined,
  ]);
});

it('a rollback gives no control-plane role on the word of the record alone', async () => {
  const { sim, fra, pushAlso } = await synced(1);
  await pushAlso(rule('more', { labels: { more: '' } }));
  const id = 'label:node-role.kubernetes.io/control-plane';
  const record = { ...fra.annotation('n0', 'owned'), found: { [id]: '' }, foundUnder: { [id]: 2 } };
  fra.edit('n0', { metadata: { annotations: { 'nodesync.io/owned': JSON.stringify(record) } } });
  await sim.rollBack(1);
  expect(fra.labels('n0')).toEqual({ rack: 'r1' });
});

it('a release that would evict a workload is held until it is approved, however many nodes a harmless one has', async () => {
  const { sim, fra, pushAlso } = await synced(10);
  for (const name of names(3)) fra.edit(name, { spec: { taints: [{ key: 'old', effect: 'NoExecute' }] } });
  await pushAlso(rule('tidy', { removeTaints: ['old'] }));
  fra.addPods('ReplicaSet/web', names(3));
  const run = (approve) =>
    release(
      fra,
      { rulebook: new Rulebook(configOf(), 'fra'), takeOver: true, approve },
      { clock: sim.clock, onProgress() {} },
    );
  expect([(await run(false)).counts.held, fra.tainted(), fra.withLabel('rack')]).toEqual([3, [], []]);
  await run(true);
  expect([fra.tainted(), fra.where((node) => nodeSchema.parse(node).ownership)]).toEqual([names(3), []]);
});

it('the last node leaves the load balancers neither by a rollback nor by a first sync', async () => {
  const { sim, fra, pushAlso, holds } = await synced(4);
  await pushAlso(rule('lb', { match: { machines: ['n0', 'n1'] }, labels: { [NO_LOAD_BALANCER]: '' } }));
  await pushAlso();
  for (const name of ['n2', 'n3']) fra.deleteNode(name);
  await sim.rollBack(2);
  expect([fra.withLabel(NO_LOAD_BALANCER), await holds()]).toMatchObject([[], [{ nodes: 2 }]]);

  const config = configOf(rule('lb', { match: { nodeSelector: {} }, labels: { [NO_LOAD_BALANCER]: '' } }));
  const young = (taints) => names(3).map((name) => wireNode(name, { age: 0, taints }));
  expect(pass(young([]), [], config).held).toHaveLength(3);
  expect(pass(young([{ key: 'nodesync.io/unsynced', effect: 'NoSchedule' }]), [], config).held).toEqual([]);
});
