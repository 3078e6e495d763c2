// What `--wait` says when a change has not reached its nodes.
import { expect, it } from 'vitest';
import { machineSchema } from '../../../lib/model/api/machine.ts';
import { followEdits } from '../../../lib/operations/sent.ts';
import { followRevision } from '../../../lib/operations/waves.ts';
import { cluster, fleet, names, rule } from '../../support/documents.ts';
import { MINUTE, SECOND } from '../../support/simulation/simulation.ts';
import { failCanary, synced } from '../../support/simulation/synced.ts';

const patience = { timeout: MINUTE, onProgress() {} };

async function outcomeOf(sim, following) {
  let outcome;
  void following.then((ending) => ({ outcome } = ending));
  while (!outcome) await sim.advance(SECOND).then(() => new Promise(setImmediate));
  return outcome;
}

it.each([
  ['nothing is in the way', 'landed', () => {}],
  [
    'it joins the hold of a push',
    'held',
    ({ pushAlso }) =>
      pushAlso(rule('t', { match: { racks: ['r2'] }, taints: [{ key: 't', effect: 'NoSchedule' }] })),
  ],
  [
    'its node is paused',
    'unreachable',
    ({ fra }) => fra.edit('n0', { metadata: { annotations: { 'nodesync.io/paused': 'true' } } }),
  ],
  ['its cluster is only observed', 'unreachable', ({ pushAlso }) => pushAlso(fleet({ mode: 'observe' }))],
])('ends a send when %s as %s', async (_, expected, prepare) => {
  const site = await synced(20, { fieldsOf: (index) => (index > 7 ? { rack: 'r2' } : {}) });
  const { sim, event } = site;
  await prepare(site);
  const sent = event(0, { rack: 'r2' });
  await sim.send(sent);
  const copies = new Map([['default/n0', { machine: machineSchema.parse(sent.machine) }]]);
  expect(await outcomeOf(sim, followEdits(sim.deployment, new Map([['fra', copies]]), patience))).toBe(
    expected,
  );
});

it.each([
  ['end', 'landed', {}],
  ['are blocked', 'waiting', { volumes: [{ name: 'v', emptyDir: {} }] }],
])('stays with a push until its drains %s', async (_, expected, spec) => {
  const { sim, fra, pushAlso } = await synced(20, { fieldsOf: (index) => (index < 2 ? { rack: 'r2' } : {}) });
  fra.addPods('ReplicaSet/web', names(20), spec);
  await pushAlso(rule('out', { match: { racks: ['r2'] }, drain: true }));
  const following = followRevision(sim.deployment, {
    revision: 2,
    withKubelet: false,
    withDrains: true,
    ...patience,
  });
  expect([await outcomeOf(sim, following), fra.pods.length]).toEqual([expected, spec.volumes ? 20 : 18]);
});

const tier = (value) => rule('tier', { labels: { tier: value } });

it.each([
  ['its canary fails', 'halted', (site) => failCanary(site)],
  ['a value is invalid', 'refused', ({ pushAlso }) => pushAlso(tier('${machine.rack} !'))],
  ['another push follows', 'replaced', ({ pushAlso }) => pushAlso(tier('a')).then(() => pushAlso(tier('b')))],
  [
    'its cluster is paused',
    'unreachable',
    ({ sim, pushAlso }) => sim.fullPass('fra', () => ({ paused: true })).then(() => pushAlso(tier('a'))),
  ],
  [
    'a bake outlasts it',
    'timeout',
    ({ sim }) => sim.pushInWaves(fleet({ waves: { bake: '1h' } }), cluster('fra', { wave: 1 })),
  ],
])('ends a push when %s as %s', async (_, expected, prepare) => {
  const site = await synced(2);
  await prepare(site);
  const following = { revision: 2, withKubelet: true, withDrains: false, ...patience };
  expect(await outcomeOf(site.sim, followRevision(site.sim.deployment, following))).toBe(expected);
});
