// What the guard relies on, over the differential test's cases. That test checks the prediction itself.
import { expect, it } from 'vitest';
import { generateCase } from '../../support/impact-cases.ts';
import { daemonSet, pod, volume } from '../../support/workloads.ts';
import { model, node, podNames } from './support.ts';

const SEED = Number(process.env.SEED ?? 20260101);

const cases = Array.from({ length: 600 }, (_, index) => {
  const { edits, workloads, daemonSet: daemon, ...generated } = generateCase(SEED, index);
  const nodes = generated.nodes.map(({ name, labels, ...spec }) => node(name, labels, spec));
  const all = workloads.flatMap(({ kind, name, pods }) =>
    pods.map((one) => ({ ...one, owner: `${kind}/${name}` })),
  );
  const pods = all.map((one) => pod(one.name, { node: one.node, owner: one.owner, ...one.spec }));
  if (daemon)
    pods.push(
      pod(daemon.name, {
        node: nodes[0].name,
        owner: `DaemonSet/${daemon.name}`,
        ...daemon.spec,
        nodeName: nodes[0].name,
      }),
    );
  const more = {
    volumes: Object.fromEntries(all.filter((one) => one.volume).map((one) => [one.name, volume(one.volume)])),
    daemonSets: daemon ? [daemonSet(daemon.name, daemon.spec)] : [],
  };
  return { nodes, pods, edits, more, impactOf: (some) => model(nodes, pods, more).impactOf(some) };
});

it('spares a workload once the causes are held back', () => {
  for (const { edits, impactOf } of cases) {
    for (const kind of ['evicted', 'stranded']) {
      for (const { pods, causes } of impactOf(edits)[kind]) {
        const stillHarmed = podNames(impactOf(edits.filter((edit) => !causes.includes(edit)))[kind]);
        expect(pods.filter(({ name }) => stillHarmed.includes(name))).toEqual([]);
      }
    }
  }
});

it('names a rescue wherever the losses alone would strand', () => {
  const rescued = cases.flatMap(({ edits, impactOf }) =>
    impactOf(edits).rescues.map(({ gainers }) => [
      impactOf(edits),
      impactOf(edits.filter((edit) => !gainers.includes(edit.node))),
    ]),
  );
  expect(rescued.length).toBeGreaterThan(5);
  for (const [whole, withoutGains] of rescued)
    expect(podNames(withoutGains.stranded).length).toBeGreaterThan(podNames(whole.stranded).length);
});

it('says from the edited nodes alone whether any of them is lost or evicts', () => {
  for (const { nodes, pods, edits, more } of cases) {
    // In a cluster of one node, to lose it is to be stranded.
    const harms = nodes.map((one) => model([one], pods, more).impactOf(edits));
    const expected = harms.some(({ evicted, stranded }) => evicted.length + stranded.length > 0);
    const edited = nodes.filter(({ name }) => edits.some((edit) => edit.node === name));
    expect(model(edited, pods, more).touchesWorkloads(edits)).toBe(expected);
  }
});

it('answers the same in any order of nodes and pods', () => {
  for (const { nodes, pods, edits, more, impactOf } of cases) {
    expect(model(nodes.toReversed(), pods.toReversed(), more).impactOf(edits)).toEqual(impactOf(edits));
  }
});
