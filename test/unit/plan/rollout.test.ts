import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { parseSkip } from '../../../lib/plan/rollout/node-state.ts';
import { isInWindow } from '../../../lib/plan/disruption/window.ts';
import { nodeSchema } from '../../../lib/model/k8s/node.ts';
import { configOf, fleet, names, rule } from '../../support/documents.ts';
import { NOW, pass, wireNode } from '../../support/planning.ts';

const [POINTER, REPORT] = ['nodesync.io/kubelet-config', 'nodesync.io/agent'];
const read = (node, name) => JSON.parse(node.metadata.annotations[name] ?? 'null');
const report = (node, fields) =>
  (node.metadata.annotations[REPORT] = JSON.stringify({
    v: 1,
    version: '',
    current: null,
    ...read(node, REPORT),
    ...fields,
  }));
const isBusy = (node) => read(node, POINTER) !== null && read(node, POINTER).id !== read(node, REPORT).id;
const answer = (node, state) => {
  const { id, revision } = read(node, POINTER);
  report(node, { id, state, ...(state === 'applied' && { current: revision }) });
};

/** A cluster whose agents the test plays. */
class Fleet {
  now = NOW;
  control = {};

  constructor(size, rollout = {}, fieldsOf = () => ({})) {
    this.rollout = rollout;
    this.machines = names(size).map((name, index) => ({ name, ...fieldsOf(index) }));
    this.nodes = names(size).map((name) => wireNode(name));
    for (const node of this.nodes) report(node, { state: 'idle' });
  }

  want(kubelet) {
    this.config = configOf(fleet({ rollout: this.rollout }), rule('r', { kubelet }));
    return this;
  }

  /** One pass. Returns the nodes that have something to do. */
  step(minutes = 1) {
    this.plan = pass(this.nodes, this.machines, this.config, {
      now: (this.now += minutes * 60_000),
      control: { ...this.control, failedCanaries: this.plan?.rollout.failedCanaries },
    });
    return this.nodes.filter(isBusy);
  }

  /** Every agent succeeds until nothing more is handed out. Returns the batches by name. */
  finish() {
    const batches = [];
    for (let busy = this.step(); busy.length > 0; busy = this.step()) {
      batches.push(busy.map(({ metadata }) => metadata.name));
      for (const node of busy) answer(node, 'applied');
    }
    return batches;
  }

  isHalted = () => this.plan.rollout.haltedBy.length > 0;
  phase = (name) => this.plan.rollout.states.get(name).phase;
}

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
