// What `status` prints for people.
import { expect, it, vi } from 'vitest';
import { showStatus } from '../../../lib/cli/output/status.ts';
import { names, rule } from '../../support/documents.ts';
import { HOUR } from '../../support/simulation/simulation.ts';
import { synced } from '../../support/simulation/synced.ts';

async function statusText({ deployment }, cluster?) {
  const write = vi.spyOn(process.stdout, 'write').mockReturnValue(true);
  try {
    await showStatus(deployment, cluster, 'text');
    return write.mock.calls.join('');
  } finally {
    write.mockRestore();
  }
}

it('lists a node without a record only for a day, and then only counts it', async () => {
  const { sim, fra } = await synced(2);
  fra.addNode('stranger', { age: 0 });
  await sim.fullPass('fra');
  expect(await statusText(sim, 'fra')).toMatch(/stranger +not-in-inventory/);
  await sim.clock.advance(25 * HOUR);
  await sim.fullPass('fra');
  expect(await statusText(sim, 'fra')).not.toContain('stranger');
  expect(await sim.status('fra')).toMatchObject({ notInInventory: 1 });
});

// The stored list ends at 300 entries.
it.each([17, 320])('does not count %i nodes without a record among those of a hold', async (strangers) => {
  const { sim, fra, pushAlso } = await synced(8);
  for (const name of names(strangers, 'stranger-')) fra.addNode(name);
  fra.addPods('ReplicaSet/web', names(8));
  await pushAlso(rule('t', { taints: [{ key: 't', effect: 'NoExecute' }] }));
  expect((await statusText(sim)).match(/and \d+ more: nodesync status/g)).toEqual([
    'and 3 more: nodesync status',
  ]);
});

it('names the window in which earlier changes count, and what ends the hold, since time does not', async () => {
  const { sim, event } = await synced(40);
  for (let index = 0; index < 9; index++) await sim.send(event(index, { rack: 'r2' }));
  const held =
    /1 node: it reaches 9 of 40 nodes, 8 of them changed already within \d+m[^]*nodesync approve \w{8}/;
  expect(await statusText(sim)).toMatch(held);
  await sim.clock.advance(2 * HOUR);
  await sim.fullPass('fra');
  expect(await statusText(sim)).toMatch(held);
});
