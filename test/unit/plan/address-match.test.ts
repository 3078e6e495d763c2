import { expect, it } from 'vitest';
import { configOf, role, rule } from '../../support/documents.ts';
import { pass, wireNode } from '../../support/planning.ts';

const at = (name, address, more = {}) =>
  wireNode(name, { status: { addresses: [{ type: 'InternalIP', address }] }, ...more });
const codesOf = ({ nodes }) => nodes.flatMap(({ problems }) => problems.map(({ code }) => code));
const CONFIG = configOf(
  rule('retired', { match: { states: ['retired', 'ausgemustert'] }, cordon: true, labels: { gone: '' } }),
  rule('gpu', { match: { roles: ['gpu'] }, taints: [{ key: 'gpu', effect: 'NoSchedule' }] }),
);

it.each([
  ['a Ready node', 'retired', {}],
  ['a node that has just joined', 'retired', { age: 0 }],
  ['a node whose record has another word for it', 'ausgemustert', {}],
])(
  'holds all that a retired record would do to %s with its old address, until it is approved',
  (_name, state, more) => {
    const [nodes, machines] = [
      [at('new', '192.0.2.3', more)],
      [{ name: 'old', state, addresses: ['192.0.2.3'] }],
    ];
    nodes[0].status.conditions[0].status = more.age === 0 ? 'False' : 'True';
    const plan = pass(nodes, machines, CONFIG);
    expect([plan.written, plan.guard.holds[0].cause, codesOf(plan)]).toEqual([
      [],
      expect.stringContaining('by address only'),
      ['address-match'],
    ]);
    pass(nodes, machines, CONFIG, { guard: { approval: 'all' } });
    expect([nodes[0].spec.unschedulable, codesOf(pass(nodes, machines, CONFIG))]).toEqual([true, []]);
  },
);

it('lets a machine in use reach its node by address, and fail later', () => {
  const [nodes, machine] = [
    [at('ip-3', '192.0.2.3')],
    { name: 'w-1', roles: ['gpu'], addresses: ['192.0.2.3'] },
  ];
  expect(pass(nodes, [machine], CONFIG).written).toEqual(['ip-3']);
  pass(nodes, [{ ...machine, state: 'retired' }], CONFIG);
  expect(nodes[0].spec).toMatchObject({ unschedulable: true, taints: [{ key: 'gpu' }] });
});

it('gives a node to the surer match, and reports the other', () => {
  const nodes = [at('w-1', '192.0.2.4')];
  const plan = pass(
    nodes,
    [
      { name: 'jump', roles: ['bastion'], addresses: ['192.0.2.4'] },
      { name: 'w-1', roles: ['ingress'] },
    ],
    CONFIG,
  );
  expect([nodes[0].metadata.labels, plan.nodes[0].problems]).toEqual([
    { [role('ingress')]: '' },
    [{ severity: 'warning', code: 'outmatched', message: expect.stringContaining('default/jump') }],
  ]);
});

it.each([
  [{ addresses: ['2001:0DB8:0:0:0:0:0:0105/64'] }, '2001:db8::105', undefined],
  [{ addresses: ['[fe80::1%eth0]'] }, 'fe80::1', undefined],
  [{ addresses: ['::ffff:192.0.2.7'] }, '192.0.2.7', undefined],
  [{ addresses: ['192.000.002.070'] }, '192.0.2.70', undefined],
  [{ name: 'NODE.' }, '192.0.2.1', undefined],
  [{ providerId: 'i-0ABC' }, '192.0.2.1', 'aws:///eu-west-1a/i-0abc'],
  [{ providerId: 'openstack://RegionOne/ABC-1' }, '192.0.2.1', 'openstack:///abc-1'],
  [{ providerId: 'azure://subscriptions/S/vm/A/' }, '192.0.2.1', 'azure:///subscriptions/s/vm/a'],
])('finds the node of %j by meaning', (fields, address, providerID) => {
  const plan = pass([at('node', address, { providerID })], [{ name: 'other', ...fields }], CONFIG);
  expect(plan.nodes[0].decision.assignment.role).toBe('matched');
});

it('match.machines compares addresses by meaning too', () => {
  const config = configOf(rule('r', { match: { machines: ['2001:db8:0::0105'] }, labels: { a: '' } }));
  expect(pass([wireNode('n')], [{ name: 'n', addresses: ['2001:DB8::105/64'] }], config).written).toEqual([
    'n',
  ]);
});
