import { describe, expect, it } from 'vitest';
import { parseSkip } from '../../../lib/plan/rollout/node-state.ts';
import { isInWindow } from '../../../lib/plan/disruption/window.ts';
import { nodeSchema } from '../../../lib/model/k8s/node.ts';
import { configOf, rule } from '../../support/documents.ts';
import { NOW, wireNode } from '../../support/planning.ts';
import { Fleet, POINTER, REPORT, answer, read, report } from '../../support/rollout-fleet.ts';

const [A, B] = [{ maxPods: 50 }, { maxPods: 60 }];
const sizes = (batches) => batches.map((batch) => batch.length);

it('sends one canary, then up to the budget, which rounds down', () => {
  expect(sizes(new Fleet(10, { maxUnavailable: '39%' }).want(A).finish())).toEqual([1, 3, 3, 3]);
  expect(sizes(new Fleet(3).want(A).finish())).toEqual([1, 1, 1]);
});

it('takes one failure domain at a time, and the control plane last and singly', () => {
  const fieldsOf = (index) => ({ zone: 'ab'[index % 2], roles: index < 3 ? ['control-plane'] : [] });
  expect(new Fleet(9, { maxUnavailable: 9 }, fieldsOf).want(A).finish()).toEqual([
    ['n4'],
    ['n6', 'n8'],
    ['n3', 'n5', 'n7'],
    ['n0'],
    ['n2'],
    ['n1'],
  ]);
});

it("lets one canary prove the rules behind values that differ, but not a change in the machines' records", () => {
  const cluster = new Fleet(5, { maxUnavailable: 5 }, (index) => ({ attributes: { pods: 50 + index } }));
  expect(sizes(cluster.want({ maxPods: '${int(machine.attributes.pods)}' }).finish())).toEqual([1, 4]);
  for (const machine of cluster.machines) machine.attributes.pods = 1;
  expect(sizes(cluster.finish())).toEqual([1, 4]);
});

it.each([
  ['cordoned by hand', (node) => (node.spec.unschedulable = true)],
  ['not ready', (node) => (node.status.conditions[0].status = 'Unknown')],
])('with a budget of 2 and one node %s, goes one at a time and leaves that node alone', (_name, harm) => {
  const cluster = new Fleet(5, { maxUnavailable: 2 }).want(A);
  harm(cluster.nodes[0]);
  const before = structuredClone(cluster.nodes[0]);
  expect(cluster.finish()).toEqual([['n1'], ['n2'], ['n3'], ['n4']]);
  expect([cluster.nodes[0], cluster.phase('n0')]).toEqual([before, 'left-alone']);

  cluster.control = { skip: ['n0'] };
  expect(sizes(cluster.want(B).finish())).toEqual([1, 2, 1]);
});

it('is not blocked by a node without an agent, or one that is being deleted', () => {
  const cluster = new Fleet(4, { maxUnavailable: 1 }).want(A);
  delete cluster.nodes[0].metadata.annotations[REPORT];
  cluster.nodes[0].spec.unschedulable = cluster.nodes[1].spec.unschedulable = true;
  cluster.nodes[1].metadata.deletionTimestamp = new Date(NOW).toISOString();
  expect(cluster.finish()).toEqual([['n2'], ['n3']]);
  expect(cluster.phase('n0')).toBe('no-agent');
});

it('gives new nodes a proven revision at once, but not old nodes whose agents came late', () => {
  const cluster = new Fleet(1, { maxUnavailable: 1 }).want(A);
  cluster.finish();
  for (const [name, age] of [
    ['new1', NOW - cluster.now],
    ['new2', NOW - cluster.now],
    ['old1', 1e9],
    ['old2', 1e9],
  ]) {
    cluster.machines.push({ name });
    report(cluster.nodes[cluster.nodes.push(wireNode(name, { age })) - 1], { state: 'idle' });
  }
  expect(cluster.finish()).toEqual([['new1', 'new2'], ['old1'], ['old2']]);
});

describe.each([
  ['fails', (cluster, node) => answer(node, 'failed')],
  ['falls silent', (cluster) => cluster.step(11)],
])('when the canary %s', (_name, breakIt) => {
  function halted() {
    const cluster = new Fleet(6, { maxUnavailable: 3 }).want(A);
    cluster.finish();
    breakIt(cluster, cluster.want(B).step()[0]);
    cluster.step();
    expect([cluster.isHalted(), cluster.plan.written, cluster.phase('n0')]).toEqual([true, [], 'failed']);
    return cluster;
  }

  it('a revert recovers, and touches no other node', () => {
    const cluster = halted();
    expect(cluster.want(A).finish()).toEqual([['n0']]);
    expect(cluster.isHalted()).toBe(false);
  });

  it('a changed rule starts again on the same node', () => {
    expect(halted().want({ maxPods: 70 }).finish()).toEqual([['n0'], ['n1', 'n2', 'n3'], ['n4', 'n5']]);
  });

  it.each([
    ['its Node is deleted', (cluster) => cluster.nodes.shift()],
    ['its record is deleted', (cluster) => cluster.machines.shift()],
    ['it is paused', (cluster) => (cluster.nodes[0].metadata.annotations['nodesync.io/paused'] = 'true')],
  ])('the halt stands when %s, until the rule changes', (_how, remove) => {
    const cluster = halted();
    remove(cluster);
    const others = () => cluster.step().filter(({ metadata }) => metadata.name !== 'n0');
    expect([others(), others(), cluster.isHalted()]).toEqual([[], [], true]);
    cluster.want({ maxPods: 70 });
    expect(others()).toHaveLength(1);
  });

  it('a retry hands it the same revision again', () => {
    const cluster = halted();
    cluster.control = { retries: (cluster.control.retries ?? 0) + 1 };
    expect(sizes(cluster.finish())).toEqual([1, 3, 2]);
  });
});

it("takes a new node as no proof for the others' changed records, after an edit that changed nothing", () => {
  const cluster = new Fleet(6, { maxUnavailable: 6 }, (index) => ({ attributes: { pods: 50 + index } }));
  const newcomer = cluster.machines.pop();
  cluster.want({ maxPods: '${int(machine.attributes.pods)}' }).finish();
  cluster.machines.push(newcomer);
  expect(cluster.want({ maxPods: '${ int(machine.attributes.pods) }' }).finish()).toEqual([['n5']]);
  for (const machine of cluster.machines.slice(0, 5)) machine.attributes.pods += 100;
  expect(cluster.step()).toHaveLength(1);
});

it('changes no kubelet for an accident that the guard holds', () => {
  const cluster = new Fleet(6, {}, () => ({ roles: ['worker'] }));
  cluster.config = configOf(rule('r', { match: { roles: ['worker'] }, kubelet: A }));
  cluster.finish();
  for (const machine of cluster.machines) machine.roles = [];
  expect([cluster.step(), cluster.plan.held.length]).toEqual([[], 6]);
});

it('takes no proof from a canary that has stopped being ready', () => {
  const cluster = new Fleet(6, { maxUnavailable: 3 }).want(A);
  const [canary] = cluster.step();
  answer(canary, 'applied');
  canary.status.conditions[0].status = 'False';
  expect(cluster.step()).toEqual([]);
});

it('restores the original configuration when the last rule goes, and then drops the pointers', () => {
  const cluster = new Fleet(4, { maxUnavailable: 2 }).want(A);
  cluster.finish();
  expect(sizes(cluster.want({}).finish())).toEqual([1, 2, 1]);
  expect(cluster.nodes.map((node) => [read(node, POINTER), read(node, REPORT).current])).toEqual(
    Array(4).fill([null, null]),
  );
});

it('hands out nothing while paused or outside its windows', () => {
  const paused = Object.assign(new Fleet(2).want(A), { control: { paused: true } });
  const closed = new Fleet(2, { windows: [{ start: '22:00', duration: '2h', timeZone: 'UTC' }] }).want(A);
  expect([paused.step(), closed.step(), closed.plan.rollout.blocked]).toEqual([
    [],
    [],
    'outside the maintenance windows',
  ]);
  expect(closed.step(600)).toHaveLength(1);
});

it.each([
  ['2026-03-06T22:30:00Z', true],
  ['2026-03-07T00:59:00Z', true],
  ['2026-03-07T01:00:00Z', false],
  ['2026-03-06T21:59:00Z', false],
  ['2026-07-03T21:00:00Z', true],
  ['2026-03-07T22:30:00Z', false],
])('a window of Friday 23:00 for 3h in Berlin at %s is open: %s', (time, isOpen) => {
  const window = { days: ['Fri'], start: '23:00', duration: '3h', timeZone: 'Europe/Berlin' };
  expect(isInWindow([window], Date.parse(time))).toBe(isOpen);
  expect(isInWindow([{ ...window, timeZone: 'Unknown/Here' }], Date.parse(time))).toBe(false);
});

it('reads selectors as kubectl does', () => {
  const node = nodeSchema.parse(wireNode('n.example', { labels: { 'a.com/rack': 'r1', gpu: '' } }));
  const matching = ['n.example', 'gpu', 'a.com/rack=r1,gpu', 'a.com/rack in (r1, r2)', 'zone!=a', '!zone'];
  const others = ['other', 'a.com/rack==r2', 'a.com/rack notin (r1),gpu', '!gpu'];
  expect([...matching, ...others].filter((text) => parseSkip(text)(node))).toEqual(matching);
  for (const text of ['', 'a=b=c', 'a in b', '!a=b'])
    expect(() => parseSkip(text)).toThrow('is not a selector');
});
