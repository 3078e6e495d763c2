import { expect, it } from 'vitest';
import { fixture, machine, read, readWhole } from './support.ts';

it('reads groups as roles and variables as attributes, without passwords', () => {
  expect(read(fixture('ansible-list.json')).machines).toEqual([
    machine('spare'),
    machine('w-2', { roles: ['kube_node'] }),
    machine('w-1', {
      roles: ['gpu', 'kube_node'],
      rack: 'r7',
      addresses: ['10.0.0.7'],
      attributes: { rack: 'r7', gpus: '8', node_taints: 'gpu=true:NoSchedule,spot=true:NoSchedule' },
      labels: { 'example.com/team': 'search' },
      taints: ['gpu', 'spot'].map((key) => ({ key, value: 'true', effect: 'NoSchedule' })),
    }),
  ]);
});

it('takes no group for the link or the count of a page', () => {
  const list = { _meta: { hostvars: {} }, next: { hosts: ['a'] }, total: { hosts: ['a'] } };
  expect(read(list)).toMatchObject({ machines: [{ roles: ['next', 'total'] }], rejected: [] });
});

it('survives groups that contain each other', () => {
  const list = { _meta: { hostvars: {} }, a: { children: ['b'] }, b: { children: ['a'], hosts: ['w-1'] } };
  expect(read(list).machines).toEqual([machine('w-1', { roles: ['a', 'b'] })]);
});

it.each([
  '[workers]\nw-[01:20]\n',
  'w-1 ansible_host=10.0.0.7\n\n[gpu:children]\nworkers\n',
  'w-1 ansible_host=10.0.0.7\n',
  '---\nall:\n  hosts:\n    w-1:\n',
  'workers:\n  hosts:\n    w-1:\n',
])('tells how to convert a raw inventory: %j', (text) => {
  expect(() => read(text)).toThrow('ansible-inventory -i FILE --list');
});

it('keeps secrets out of the attributes, however their names are spelt', () => {
  const secrets = ['ipmi_pwd', 'apiKey', 'privatekey', 'bmc-pass', 'rootPw', 'wifi_psk', 'ssh_keys'];
  const harmless = ['keyboard', 'bypass', 'pwr_feed'];
  const variables = Object.fromEntries([...secrets, ...harmless].map((name) => [name, 'x']));
  const [{ attributes }] = read({ _meta: { hostvars: { a: variables } } }).machines;
  expect(Object.keys(attributes)).toEqual(harmless);
});

const hostWith = (variables, spec?) => readWhole({ _meta: { hostvars: { a: variables } } }, spec);

it.each([
  ['a map', { node_labels: { 'example.com/disk': 'nvme', tier: 2 } }],
  ['a list', { node_labels: ['example.com/disk=nvme', { __ansible_unsafe: 'tier=2' }] }],
  ['text', { node_labels: 'example.com/disk=nvme, tier=2' }],
  ['text with spaces', { node_labels: 'example.com/disk = nvme tier="2"' }],
  ["a map in an INI file's group variables", { node_labels: `{'example.com/disk': 'nvme', "tier": 2}` }],
  ['a list there', { node_labels: "['example.com/disk=nvme', 'tier=2']" }],
  ['rke2_config', { rke2_config: { 'node-label': ['example.com/disk=nvme'] }, node_labels: ['tier=2'] }],
  [
    "rke2-ansible's layers",
    {
      host_rke2_config: { 'node-label': ['tier=2'] },
      cluster_rke2_config: { 'node-label': ['tier=1', 'example.com/disk=nvme'], token: 'do-not-copy' },
    },
  ],
])('reads labels from %s', (_how, variables) => {
  const { machines, warnings } = hostWith(variables);
  expect([machines[0].labels, warnings]).toEqual([{ 'example.com/disk': 'nvme', tier: '2' }, []]);
  expect(JSON.stringify(machines)).not.toContain('do-not-copy');
});

it.each([
  { node_taints: ['example.com/db=true:NoSchedule', 'spot:NoExecute'] },
  { node_taints: 'example.com/db=true:NoSchedule,spot=:NoExecute' },
  { node_taints: '["example.com/db=true:NoSchedule", "spot:NoExecute"]' },
  {
    node_taints: [
      { key: 'example.com/db', value: true, effect: 'NoSchedule' },
      { key: 'spot', effect: 'NoExecute' },
    ],
  },
  {
    group_rke2_config: { 'node-taint': ['example.com/db=true:NoSchedule'] },
    node_taints: ['spot:NoExecute'],
  },
])('reads taints from %j', (variables) => {
  expect(hostWith(variables).machines[0].taints).toEqual([
    { key: 'example.com/db', value: 'true', effect: 'NoSchedule' },
    { key: 'spot', value: '', effect: 'NoExecute' },
  ]);
});

it.each([
  [{ node_labels: '{{ base_labels | combine(own) }}' }, 'labels.tier', 'node_labels are not read'],
  [{ node_labels: { tier: '{{ tier }}' } }, 'labels.tier', 'templates: the label tier'],
  [{ zone: '{{ site }}-a' }, 'zone', 'templates: zone'],
  [{ ip: '{{ ansible_host }}' }, 'addresses', 'templates: ip'],
  [{ node_taints: ['db=true:NoShedule'] }, 'taints', 'node_taints are not read'],
])('does not take %j for none', (variables, fact, warning) => {
  const { machines, warnings, isUntold } = hostWith(variables);
  expect([warnings, isUntold(machines[0], fact)]).toEqual([[expect.stringContaining(warning)], true]);
  expect(JSON.stringify({ ...machines[0], attributes: {} })).not.toContain('{{');
});

it('names the variables that it leaves out, until a Source maps them', () => {
  const variables = { disks: { sda: 'ssd' }, license_key: 'k', ansible_user: 'ops' };
  expect(hostWith(variables).warnings).toEqual([
    expect.stringMatching(/maps.*: disks$/),
    expect.stringMatching(/secrets.*: license_key$/),
  ]);
  const attributes = { disk: 'record.disks.sda', license_key: 'attributes.license_key' };
  expect(hostWith(variables, { fields: { attributes } })).toMatchObject({
    machines: [{ attributes: { disk: 'ssd', license_key: 'k' } }],
    warnings: [],
  });
});

it("reads an inventory script's output when it is told the format", () => {
  expect(read({ gpu: ['a'], etcd: { hosts: ['a'] } }, { format: 'ansible' }).machines).toEqual([
    machine('a', { roles: ['etcd', 'gpu'] }),
  ]);
});

it('does not take another file for an empty inventory when it is told the format', () => {
  expect(read({ items: [{ name: 'a' }] }, { format: 'ansible' }).rejected).toEqual([
    { message: 'f:1: is not in the format ansible' },
  ]);
});

it('does not take the variables that --export leaves with a group for none', () => {
  const gpu = { hosts: ['a'], vars: { node_labels: { tier: 2 }, ansible_user: 'ops' } };
  const { machines, warnings, isUntold } = readWhole({ _meta: { hostvars: { a: { rack: 'r1' } } }, gpu });
  expect([warnings, machines[0].rack, isUntold(machines[0], 'labels.tier')]).toEqual([
    [expect.stringMatching(/without --export: node_labels$/)],
    'r1',
    true,
  ]);
});
