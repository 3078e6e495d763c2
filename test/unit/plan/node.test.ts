import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { configOf, configWith, fleet, role, rule } from '../../support/documents.ts';
import { NOW, pass, wireNode } from '../../support/planning.ts';

const ZONE = 'topology.kubernetes.io/zone';
const STARTUP = { key: 'nodesync.io/unsynced', effect: 'NoSchedule' };
const RELEASE = { assignment: { role: 'released' } };
const M = [{ name: 'n' }];
const withRule = (spec, policy = {}) => configOf(fleet(policy), rule('r', spec));

function visible({ metadata: { labels, annotations }, spec }) {
  const taints = (spec.taints ?? []).map(({ key, value = '', effect }) => `${key}=${value}:${effect}`).sort();
  return { labels, annotations, taints, cordoned: spec.unschedulable ?? false };
}

describe('for any node and any series of rules', () => {
  const map = fc.dictionary(fc.constantFrom('a', 'b', 'c', 'constructor'), fc.constantFrom('', '1', '2'), {
    noNullPrototype: true,
  });
  const state = fc.record({ labels: map, annotations: map, taints: map, cordon: fc.boolean() });
  const asTaints = (taints) =>
    Object.entries(taints).map(([key, value]) => ({ key, value, effect: 'NoSchedule' }));
  const story = fc.tuple(
    state,
    fc.array(state, { minLength: 1, maxLength: 4 }),
    fc.constantFrom('overwrite', 'skip'),
  );

  function tell([found, wishes, onConflict], afterEach) {
    const { labels, annotations, taints, cordon } = structuredClone(found);
    const node = wireNode('n', {
      labels,
      annotations,
      taints: asTaints(taints),
      ...(cordon && { unschedulable: true }),
    });
    const original = structuredClone(visible(node));
    for (const wish of wishes) {
      const config = configWith({ onConflict }, [{ ...wish, taints: asTaints(wish.taints) }]);
      pass([node], M, config);
      afterEach?.(node, wish, config);
    }
    return { node, original };
  }

  it('one pass reaches the goal, and a second writes nothing', () => {
    fc.assert(
      fc.property(story, ([found, wishes]) => {
        tell([found, wishes, 'overwrite'], (node, wish, config) => {
          expect(node.metadata.labels).toMatchObject(wish.labels);
          expect(pass([node], M, config).written).toEqual([]);
        });
      }),
    );
  });

  it('a key that no rule ever wanted is never touched', () => {
    fc.assert(
      fc.property(story, ([found, wishes, onConflict]) => {
        const { node } = tell([found, wishes, onConflict]);
        const foreign = Object.entries(found.labels).filter(
          ([key]) => !wishes.some(({ labels }) => Object.hasOwn(labels, key)),
        );
        expect(node.metadata.labels).toMatchObject(Object.fromEntries(foreign));
        if (found.cordon) expect(node.spec.unschedulable).toBe(true);
      }),
    );
  });

  it('a release puts the node back as it was found', () => {
    fc.assert(
      fc.property(story, (told) => {
        const { node, original } = tell(told);
        pass([node], [], configOf(), RELEASE);
        expect(visible(node)).toEqual(original);
      }),
      { numRuns: 300 },
    );
  });
});

it('sets zone and control-plane role where absent, and changes them only if it set them', () => {
  const [bare, labelled] = [
    wireNode('bare'),
    wireNode('labelled', { labels: { [ZONE]: 'cloud', [role('control-plane')]: '' } }),
  ];
  const sync = (zone, roles) =>
    pass(
      [bare, labelled],
      ['bare', 'labelled'].map((name) => ({ name, zone, roles })),
      withRule(
        { labels: { [ZONE]: '${machine.zone}' } },
        { exclusivePrefixes: ['node-role.kubernetes.io/'] },
      ),
    );

  expect(sync('one', ['control-plane']).nodes[1].problems).toMatchObject([
    { severity: 'warning', code: 'key-conflict' },
  ]);
  sync('two', []);
  expect(bare.metadata.labels).toEqual({ [ZONE]: 'two' });
  expect(labelled.metadata.labels).toEqual({ [ZONE]: 'cloud', [role('control-plane')]: '' });
});

it('never removes a reserved key, whatever the record says', () => {
  const owned = { 'label:kubernetes.io/hostname': 1, 'taint:node.kubernetes.io/not-ready:NoSchedule': 1 };
  const record = JSON.stringify({ v: 1, owner: 'test', cluster: 'c', machine: 'default/n', owned });
  const taints = [{ key: 'node.kubernetes.io/not-ready', effect: 'NoSchedule' }];
  const node = wireNode('n', {
    labels: { 'kubernetes.io/hostname': 'n' },
    annotations: { 'nodesync.io/owned': record },
    taints,
  });
  pass([node], M, configOf(fleet({ exclusivePrefixes: ['kubernetes.io/'] })));
  expect([node.metadata.labels, node.spec.taints]).toEqual([{ 'kubernetes.io/hostname': 'n' }, taints]);
});

it('clears exclusive prefixes of all but intended and undecided labels', () => {
  const node = wireNode('n', { labels: { 'a.com/old': '', 'a.com/broken': 'x', 'a.community/other': '' } });
  const labels = { 'a.com/new': '', 'a.com/broken': '${machine.rack}' };
  pass([node], [{ name: 'n', rack: 'not valid' }], withRule({ labels }, { exclusivePrefixes: ['a.com'] }));
  expect(Object.keys(node.metadata.labels).sort()).toEqual([
    'a.com/broken',
    'a.com/new',
    'a.community/other',
  ]);
});

it.each([
  ['labels', [], ['t=:NoSchedule'], true],
  ['all', [], [], false],
  ['keep', ['l'], ['t=:NoSchedule'], true],
])('onDelete: %s', (onDelete, labels, taints, cordoned) => {
  const node = wireNode('n');
  const config = withRule(
    { labels: { l: '' }, taints: [{ key: 't', effect: 'NoSchedule' }], cordon: true },
    { onDelete },
  );
  pass([node], M, config);
  pass([node], [], config);
  expect({ ...visible(node), labels: Object.keys(node.metadata.labels) }).toMatchObject({
    labels,
    taints,
    cordoned,
  });
  expect('nodesync.io/owned' in node.metadata.annotations).toBe(onDelete !== 'all');
  expect(pass([node], [], config).written).toEqual([]);
});

it.each([
  ['paused', { 'nodesync.io/paused': '' }],
  [
    'foreign',
    {
      'nodesync.io/owned': JSON.stringify({
        v: 1,
        owner: 'other',
        cluster: 'c',
        machine: 'default/n',
        owned: {},
      }),
    },
  ],
  ['foreign', { 'nodesync.io/owned': JSON.stringify({ v: 2 }) }],
])('leaves a node alone that is %s', (expected, annotations) => {
  const plan = pass([wireNode('n', { annotations })], M, withRule({ labels: { a: '' } }));
  expect([plan.written, plan.nodes[0].decision.assignment.role]).toEqual([[], expected]);
});

it('warns of a taint on a node whose autoscaler cannot foresee it', () => {
  const nodes = [wireNode('n', { labels: { 'karpenter.sh/nodepool': 'gpu' } }), wireNode('o')];
  const plan = pass(nodes, [...M, { name: 'o' }], withRule({ taints: [{ key: 't', effect: 'NoSchedule' }] }));
  expect(plan.nodes.map(({ problems }) => problems)).toMatchObject([
    [{ severity: 'warning', code: 'autoscaled' }],
    [],
  ]);
});

describe('the startup taint', () => {
  const joining = () => wireNode('n', { taints: [STARTUP], age: 0 });
  const LATE = NOW + 600_000;

  it('waits for the kubelet configuration, while labels go ahead', () => {
    const node = joining();
    pass([node], M, withRule({ labels: { a: '' }, kubelet: { maxPods: 5 } }));
    expect([node.metadata.labels, node.spec.taints]).toEqual([{ a: '' }, [STARTUP]]);
  });

  it.each([
    ['without a record', [], false],
    ['while observing or paused', M, true],
  ])('stays until its timeout %s, and then goes with an error', (_name, machines, readOnly) => {
    const [node, config] = [joining(), withRule({ labels: { a: '' } })];
    expect(pass([node], machines, config, { readOnly, now: LATE - 1 }).written).toEqual([]);
    expect(pass([node], machines, config, { readOnly, now: LATE }).nodes[0].problems).toMatchObject([
      { code: 'startup-timeout' },
    ]);
    expect(visible(node)).toEqual({ labels: {}, annotations: {}, taints: [], cordoned: false });
  });
});

it('leaves alone the taint that somebody puts in place of an add-once one', () => {
  const config = withRule({ taints: [{ key: 'burn', effect: 'NoSchedule', once: true }] });
  const node = wireNode('n');
  pass([node], M, config);
  node.spec.taints = [{ key: 'burn', value: 'mine', effect: 'NoSchedule' }];
  for (const next of [config, configOf(), config, configOf()]) {
    pass([node], M, next);
    expect(visible(node).taints).toEqual(['burn=mine:NoSchedule']);
  }
});

it('refuses a record whose key a patch would take for a directive', () => {
  const record = { v: 1, owner: 'test', cluster: 'c', machine: 'default/n', owned: {} };
  const text = JSON.stringify({ ...record, found: { 'label:$patch': 'replace' } });
  const { nodes } = pass([wireNode('n', { annotations: { 'nodesync.io/owned': text } })], M, configOf());
  expect(nodes[0].problems).toMatchObject([{ code: 'unreadable-record' }]);
});
