// Rules that go by the Node's own facts, and rules that remove.
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { parseConfig } from '../../../lib/config/parse.ts';
import { configOf, configWith, fleet, role, rule } from '../../support/documents.ts';
import { NOW, pass, wireNode } from '../../support/planning.ts';

const POOL = 'karpenter.sh/nodepool';
const ALL = { nodeSelector: {} };
const ROLE_OF_POOL = rule('roles', { match: ALL, labels: { [role(`\${node.labels["${POOL}"]}`)]: '' } });
const RELEASE = { assignment: { role: 'released' } };
const APPROVED = { guard: { approval: 'all' } };

const rules = (...specs) =>
  configOf(...specs.map((spec, index) => (spec.kind ? spec : rule(`r${index}`, spec))));
const problemsOf = ({ nodes }) => nodes.flatMap(({ problems }) => problems);
const taintsOf = ({ spec }) => (spec.taints ?? []).map(({ key, effect }) => `${key}:${effect}`).sort();
const recordOf = ({ metadata }) => JSON.parse(metadata.annotations['nodesync.io/owned'] ?? 'null');
const condition = (type, status, age = 600_000) => ({
  type,
  status,
  lastTransitionTime: new Date(NOW - age).toISOString(),
});

describe('a nodeSelector', () => {
  it.each([
    [{}, ['a', 'b', 'c']],
    [{ tier: 'x' }, ['a']],
    [{ matchLabels: { tier: 'y' } }, ['b']],
    [{ matchExpressions: [{ key: 'tier', operator: 'Exists' }] }, ['a', 'b']],
    [{ matchExpressions: [{ key: 'tier', operator: 'DoesNotExist' }] }, ['c']],
    [{ matchExpressions: [{ key: 'tier', operator: 'NotIn', values: ['x'] }] }, ['b', 'c']],
    [undefined, []],
  ])('%j reaches %j among nodes without a machine', (nodeSelector, reached) => {
    const nodes = [
      wireNode('a', { labels: { tier: 'x' } }),
      wireNode('b', { labels: { tier: 'y' } }),
      wireNode('c'),
    ];
    expect(pass(nodes, [], rules({ match: { nodeSelector }, labels: { ours: '1' } })).written).toEqual(
      reached,
    );
  });

  it('works together with facts of the machine, which a node without one lacks', () => {
    const nodes = ['a', 'b', 'c'].map((name) => wireNode(name, { labels: { tier: 'x' } }));
    const config = rules(
      {
        match: { nodeSelector: { tier: 'x' }, racks: ['r1'] },
        labels: { both: '${machine.rack}-${node.labels.tier}' },
      },
      { match: { ...ALL, when: '!has(machine.name)' }, labels: { unlisted: '', rack: '${machine.rack}' } },
    );
    pass(
      nodes,
      [
        { name: 'a', rack: 'r1' },
        { name: 'b', rack: 'r2' },
      ],
      config,
    );
    expect(nodes.map(({ metadata }) => metadata.labels)).toEqual([
      { tier: 'x', both: 'r1-x' },
      { tier: 'x' },
      { tier: 'x', unlisted: '' },
    ]);
  });

  it('leaves a record that release 1 does not touch, for as long as the node has no machine', () => {
    const node = wireNode('n', { labels: { [POOL]: 'gpu' } });
    const config = rules(ROLE_OF_POOL, { labels: { rack: '${machine.rack}' } });
    const after = (machines) => (
      pass([node], machines, config, APPROVED),
      [recordOf(node), Object.keys(node.metadata.labels)]
    );
    expect(after([])).toMatchObject([{ v: 2, machine: '' }, [POOL, role('gpu')]]);
    expect(after([{ name: 'n', rack: 'r1' }])).toMatchObject([
      { v: 1, machine: 'default/n' },
      [POOL, role('gpu'), 'rack'],
    ]);
    expect(after([])).toMatchObject([{ v: 2, machine: '' }, [POOL, role('gpu')]]);
    pass([node], [], rules(), APPROVED);
    expect([recordOf(node), node.metadata.labels]).toEqual([null, { [POOL]: 'gpu' }]);
  });
});

describe('bad input', () => {
  it.each([
    ['a name that is no valid key', { [POOL]: 'a'.repeat(60) }, /rule r0 \(config.yaml:1\).*not a valid key/],
    ['a fact that the node lacks', {}, /rule r0 \(config.yaml:1\): the node lacks what/],
  ])('%s fails that value, names the rule, and removes nothing', (_name, labels, message) => {
    const config = rules({
      match: ALL,
      labels: { [`example.com/pool-\${node.labels["${POOL}"]}`]: '', other: '${node.name}' },
    });
    const node = wireNode('n', { labels: { [POOL]: 'gpu' } });
    pass([node], [], config);
    delete node.metadata.labels[POOL];
    Object.assign(node.metadata.labels, labels, { other: 'drifted' });
    expect(problemsOf(pass([node], [], config, APPROVED))).toMatchObject([
      { severity: 'error', message: expect.stringMatching(message) },
    ]);
    expect(node.metadata.labels).toEqual({ ...labels, 'example.com/pool-gpu': '', other: 'n' });
  });

  it('in `when` is no match, but takes nothing away', () => {
    const config = rules({
      match: { ...ALL, when: 'int(node.capacity["nvidia.com/gpu"]) > 0' },
      labels: { gpu: '' },
    });
    const nodes = [wireNode('a', { status: { capacity: { 'nvidia.com/gpu': '4' } } }), wireNode('b')];
    expect(problemsOf(pass(nodes, [], config))).toEqual([]);
    nodes[0].status.capacity = {};
    expect(problemsOf(pass(nodes, [], config, APPROVED))).toMatchObject([{ code: 'expression-failed' }]);
    expect(nodes.map(({ metadata }) => metadata.labels)).toEqual([{ gpu: '' }, {}]);
  });

  it.each([
    [{ match: ALL, labels: { [role('control-plane')]: '' } }, 'a kubelet chooses its own labels'],
    [
      { match: { when: 'node.name == "a"' }, labels: { [role('etcd')]: '' } },
      'a kubelet chooses its own labels',
    ],
    [
      { labels: { 'x.node-restriction.kubernetes.io/a': '${node.name}' } },
      'a kubelet chooses its own labels',
    ],
    [{ labels: { '${machine.rack}/a': '' } }, 'the prefix before it cannot'],
    [{ labels: { 'karpenter.sh/${machine.rack}': '' } }, 'reserved for an autoscaler'],
    [{ annotations: { 'a-${machine.rack}': '' } }, "only a label's name can be computed"],
    [{ labels: { a: '${node.allocatable.cpu}' } }, 'a node has no "allocatable"'],
    [{ labels: { a: '${node.info.arch}' } }, 'only architecture'],
    [{ labels: { a: '${node.capacity.pods}' } }, 'is hidden'],
    [
      { match: { when: 'node.conditions.X == "True"' }, kubelet: { maxPods: 9 } },
      'reads conditions cannot set this',
    ],
    [{ kubelet: { maxPods: '${int(node.capacity["nvidia.com/gpu"])}' } }, 'only on cpu and memory'],
    [
      { match: { when: 'node.conditions.Ready != "True"' }, taints: [{ key: 'a', effect: 'NoExecute' }] },
      'cannot evict',
    ],
    [
      {
        match: { when: 'node.conditions.exists(c, c == "Ready")' },
        taints: [{ key: 'a', effect: 'NoExecute' }],
      },
      'cannot evict',
    ],
    [{ match: { nodeSelector: { matchExpressions: [{ key: 'a', operator: 'In' }] } } }, 'In needs values'],
    [{ match: { nodeSelector: { a: null } } }, 'use the operator DoesNotExist'],
    [{ removeLabels: ['*'] }, 'must name a key'],
    [{ removeLabels: ['kubernetes.io/hostname'] }, 'reserved for the kubelet'],
    [{ removeTaints: ['a:NoSchedul'] }, 'did you mean "NoSchedule"'],
    [{ labels: { 'a-': '' } }, 'list it under removeLabels'],
    [{ labels: { 'node.kubernetes.io/instance-type': 'x' } }, 'reserved for the kubelet'],
    [{ labels: { 'k3s.io/hostname': 'x' } }, 'reserved for a distribution'],
  ])('refuses %j', (spec, message) => expect(() => rules(spec)).toThrow(message));

  it.each(['null', '~', 'Null'])(
    'refuses a label that is %s, and takes one with nothing after it as empty',
    (word) => {
      const parse = (value) =>
        parseConfig([
          {
            name: 'r.yaml',
            text: `apiVersion: nodesync.io/v1\nkind: NodeRule\nmetadata: {name: r}\nspec:\n  labels:\n    a: ${value}\n`,
          },
        ]);
      expect(() => parse(word)).toThrow(/r.yaml:6.*removeLabels/);
      expect(parse('').config.rules[0].spec.labels).toEqual({ a: '' });
    },
  );

  it('lets a loop call its variable `node`, as release 1 did', () => {
    const config = rules({
      match: { when: 'machine.roles.exists(node, node == "a")' },
      labels: { [role('master')]: '' },
    });
    expect(pass([wireNode('n')], [{ name: 'n', roles: ['a'] }], config).nodes[0].changes).toHaveLength(2);
  });
});

it.each(['control-plane', 'master', 'etcd', 'Master'])(
  'a kubelet that calls its pool %s gets no such role',
  (name) => {
    const node = wireNode('n', { labels: { [POOL]: name } });
    expect(problemsOf(pass([node], [], rules(ROLE_OF_POOL)))).toMatchObject([{ code: 'invalid-key' }]);
    expect(node.metadata.labels).toEqual({ [POOL]: name });
  },
);

it('a condition counts once it has stood for a minute, in both directions', () => {
  const config = rules({
    match: { ...ALL, when: 'node.conditions.Deadlock == "True"' },
    taints: [{ key: 'stuck', effect: 'NoSchedule' }],
  });
  const node = wireNode('n');
  const after = (status, age) => {
    node.status.conditions = [condition('Ready', 'True', 1000), condition('Deadlock', status, age)];
    return [problemsOf(pass([node], [], config)).length, taintsOf(node).length];
  };
  expect([
    after('True', 59_000),
    after('True', 60_000),
    after('False', 59_000),
    after('False', 60_000),
  ]).toEqual([
    [0, 0],
    [0, 1],
    [0, 1],
    [0, 0],
  ]);
});

it('a new node is not opened before its taints are decided', () => {
  const taintsAfter = (spec) => {
    const taints = [{ key: 'nodesync.io/unsynced', effect: 'NoSchedule' }];
    const node = wireNode('n', { age: 0, taints, status: { conditions: [condition('Bad', 'True', 0)] } });
    pass([node], [], rules(spec));
    return taintsOf(node);
  };
  const taint = { key: 'ours', effect: 'NoSchedule' };
  expect(taintsAfter({ match: { ...ALL, when: 'node.conditions.Bad == "True"' }, taints: [taint] })).toEqual([
    'ours:NoSchedule',
  ]);
  expect(taintsAfter({ match: ALL, taints: [{ ...taint, value: '${node.labels.model}' }] })).toEqual([
    'nodesync.io/unsynced:NoSchedule',
  ]);
});

it('a reservation follows the memory, but not the little by which it shifts at a boot', () => {
  const config = rules({
    match: ALL,
    kubelet: { kubeReserved: { memory: '${quantity(node.capacity.memory) / quantity("1Mi") / 50}Mi' } },
  });
  const report = JSON.stringify({ v: 1, id: '', state: 'idle', current: null, version: '1' });
  const node = wireNode('n', { annotations: { 'nodesync.io/agent': report } });
  const reserved = (memory) => {
    node.status.capacity = { memory };
    return pass([node], [], config).nodes[0].decision.assignment.intent.kubelet.fields.kubeReserved.memory;
  };
  expect([reserved('16000Mi'), reserved('15990Mi'), reserved('32000Mi')]).toEqual([
    '320Mi',
    '320Mi',
    '640Mi',
  ]);
});

describe('removal', () => {
  const FOUND = {
    labels: {
      'example.com/old-a': '1',
      'example.com/old-b': '2',
      'kubernetes.io/hostname': 'n',
      'topology.kubernetes.io/zone': 'z',
    },
    taints: ['NoSchedule', 'NoExecute'].map((effect) => ({ key: 'old', value: 'x', effect })),
  };

  it('takes what anybody set, but no key of the kubelet and no zone, and `release` puts it back', () => {
    const node = wireNode('n', structuredClone(FOUND));
    pass(
      [node],
      [],
      rules({
        match: ALL,
        removeLabels: ['example.com/old-*', '*kubernetes.io/*'],
        removeTaints: ['old:NoExecute'],
      }),
    );
    expect([Object.keys(node.metadata.labels), taintsOf(node)]).toEqual([
      ['kubernetes.io/hostname', 'topology.kubernetes.io/zone'],
      ['old:NoSchedule'],
    ]);
    pass([node], [], rules(), RELEASE);
    expect([node.metadata.labels, node.spec.taints, node.metadata.annotations]).toEqual([
      FOUND.labels,
      FOUND.taints,
      {},
    ]);
  });

  it.each([
    [0, { a: '1' }],
    [1, {}],
  ])('with priority %i over a rule that sets the key leaves %j', (priority, labels) => {
    const node = wireNode('n', { labels: { a: '0' } });
    pass(
      [node],
      [{ name: 'n', roles: ['x'] }],
      rules({ labels: { a: '1' } }, { priority, removeLabels: ['a', role('x')] }),
    );
    expect(node.metadata.labels).toEqual(labels);
  });

  it('renames a label once: the rule goes on matching the label that it removed', () => {
    const config = rules({
      match: { nodeSelector: { old: 'x' } },
      labels: { new: '${node.labels.old}' },
      removeLabels: ['old'],
    });
    const node = wireNode('n', { labels: { old: 'x' } });
    expect([
      pass([node], [], config).written,
      pass([node], [], config).written,
      node.metadata.labels,
    ]).toEqual([['n'], [], { new: 'x' }]);
  });
});

it('copyTaints takes the chosen taints of the machine, and no reserved one', () => {
  const taints = ['example.com/a', 'other', 'karpenter.sh/x'].map((key) => ({ key, effect: 'NoSchedule' }));
  const node = wireNode('n');
  const plan = pass(
    [node],
    [{ name: 'n', taints }],
    rules({ copyTaints: ['example.com/*', 'karpenter.sh/*'] }),
  );
  expect([taintsOf(node), problemsOf(plan)]).toMatchObject([
    ['example.com/a:NoSchedule'],
    [{ code: 'invalid-key' }],
  ]);
});

it('a role label with any value satisfies the role, and roleLabelValue is for those that we add', () => {
  const node = wireNode('n', { labels: { [role('etcd')]: 'true', [role('control-plane')]: 'true' } });
  const plan = pass(
    [node],
    [{ name: 'n', roles: ['etcd', 'control-plane', 'new'] }],
    rules(fleet({ roleLabelValue: 'yes' })),
  );
  expect([node.metadata.labels, problemsOf(plan)]).toEqual([
    { [role('etcd')]: 'true', [role('control-plane')]: 'true', [role('new')]: 'yes' },
    [],
  ]);
});

it('a role label that we added is put right like any other', () => {
  const node = wireNode('n');
  const run = () => pass([node], [{ name: 'n', roles: ['a'] }], rules());
  run();
  node.metadata.labels[role('a')] = 'oops';
  run();
  expect(node.metadata.labels).toEqual({ [role('a')]: '' });
});

it('out-of-service is never set on a Ready node, and counts as an eviction whatever its effect', () => {
  const config = rules({
    taints: [{ key: 'node.kubernetes.io/out-of-service', effect: 'NoSchedule' }],
    labels: { 'node.kubernetes.io/lifecycle': 'spot' },
  });
  const down = (name) => wireNode(name, { status: { conditions: [condition('Ready', 'Unknown')] } });
  const run = (nodes) =>
    pass(
      nodes,
      nodes.map(({ metadata }) => ({ name: metadata.name })),
      config,
    );
  const nodes = [wireNode('up'), down('down')];
  expect(problemsOf(run(nodes))).toMatchObject([{ code: 'node-is-ready' }]);
  expect(nodes.map((node) => taintsOf(node).length)).toEqual([0, 1]);
  expect(run(['a', 'b', 'c', 'd'].map(down)).held).toHaveLength(4);
});

describe('for any node and any series of rules on its own facts', () => {
  const key = fc.constantFrom('a', 'b', 'c');
  const value = fc.constantFrom('a', 'b', '');
  const read = key.map((name) => `\${node.labels.${name}}`);
  const labels = (values, keys = key) => fc.dictionary(keys, values, { noNullPrototype: true, maxKeys: 2 });
  const match = fc.oneof(
    fc.constant({}),
    labels(value).map((nodeSelector) => ({ nodeSelector })),
    key.map((name) => ({ nodeSelector: { matchExpressions: [{ key: name, operator: 'DoesNotExist' }] } })),
    key.map((name) => ({ ...ALL, when: `node.labels.${name} == "a"` })),
    key.map((name) => ({ ...ALL, when: `size(node.labels) % 2 == 0 || has(node.labels.${name})` })),
  );
  const spec = fc.record({
    match,
    priority: fc.nat(2),
    labels: labels(fc.oneof(value, read), fc.oneof(key, read)),
    removeLabels: fc.array(key, { maxLength: 1 }),
    taints: fc.array(fc.record({ key, effect: fc.constant('NoSchedule') }), { maxLength: 1 }),
    removeTaints: fc.array(key, { maxLength: 1 }),
  });
  const story = fc.tuple(
    labels(value),
    fc.array(fc.tuple(fc.array(spec, { maxLength: 3 }), fc.boolean()), { minLength: 1, maxLength: 3 }),
    fc.record({
      onDelete: fc.constantFrom('labels', 'all', 'keep'),
      onConflict: fc.constantFrom('overwrite', 'skip'),
    }),
  );

  it('a second pass never writes, and `release` leaves the labels that were there', () => {
    fc.assert(
      fc.property(story, ([found, steps, policy]) => {
        const node = wireNode('n', { labels: { ...found }, taints: [{ key: 'a', effect: 'NoSchedule' }] });
        for (const [specs, hasMachine] of steps) {
          const config = configWith(policy, specs);
          const run = () => pass([node], hasMachine ? [{ name: 'n' }] : [], config, APPROVED);
          run();
          expect(run().written).toEqual([]);
        }
        const wasLetGo = policy.onDelete === 'all' && steps.some(([, hasMachine]) => hasMachine);
        pass([node], [], rules(), RELEASE);
        if (!wasLetGo) expect([node.metadata.labels, taintsOf(node)]).toEqual([found, ['a:NoSchedule']]);
      }),
      { numRuns: Number(process.env.RUNS ?? 150) },
    );
  });
});
