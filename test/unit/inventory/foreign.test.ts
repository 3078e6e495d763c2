import { readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { parse, stringify } from 'yaml';
import { parseConfig } from '../../../lib/config/parse.ts';
import { absenceFrom } from '../../../lib/inventory/listing.ts';
import { machine, namesIn, read, readWhole } from './support.ts';

const FILES = {
  servicenow: {
    result: [
      {
        sys_id: '5f1e',
        name: 'db-1',
        ip_address: '192.0.2.31',
        install_status: 'Installed',
        location: { display_value: 'Hall 3' },
      },
    ],
  },
  terraform: {
    workers: {
      sensitive: false,
      type: ['map', 'object'],
      value: { 'db-1': { ip: '192.0.2.31', zone: 'b', cores: 32 } },
    },
  },
  k0sctl: `apiVersion: k0sctl.k0sproject.io/v1beta1
kind: Cluster
metadata: { name: lab }
spec:
  hosts:
    - role: controller+worker
      hostname: db-1
      ssh: { address: 192.0.2.31, user: ops }`,
  rke: `cluster_name: lab
nodes:
  - address: 192.0.2.31
    hostname_override: db-1
    role: [etcd, worker]
    ssh_key: do-not-copy
    labels: { example.com/disk: nvme }
    taints: [{ key: db, value: only, effect: NoSchedule }]
services: { etcd: { snapshot: true } }`,
  metal3: `apiVersion: v1
kind: Secret
metadata: { name: db-1-bmc }
---
apiVersion: metal3.io/v1alpha1
kind: BareMetalHost
metadata: { name: db-1, labels: { example.com/disk: nvme } }
spec: { online: true }`,
  rvtools: 'VM,Powerstate,Memory,Primary IP Address\ndb-1,poweredOn,"4,096",192.0.2.31',
};
const ADDRESS = { addresses: ['192.0.2.31'] };
const LABELS = { labels: { 'example.com/disk': 'nvme' } };

function refusalOf(content, spec?) {
  try {
    return readWhole(content, spec).warnings.join();
  } catch ({ message }) {
    return message;
  }
}

const specIn = (text) =>
  parseConfig([{ name: 's.yaml', text: text.slice(text.indexOf('apiVersion')) }]).config.sources[0].spec;

it.each([
  ['servicenow', FILES.servicenow, { id: '5f1e', ...ADDRESS }],
  ['terraform', FILES.terraform, { zone: 'b', ...ADDRESS }],
  [
    'terraform',
    { machines: { type: ['list', 'object'], value: [{ name: 'db-1', rack: 'r4' }] } },
    { rack: 'r4' },
  ],
  ['k0sctl', FILES.k0sctl, ADDRESS],
  [
    'rke',
    FILES.rke,
    { roles: ['etcd', 'worker'], taints: [{ key: 'db', value: 'only' }], ...ADDRESS, ...LABELS },
  ],
  ['metal3', FILES.metal3, LABELS],
  ['rvtools', FILES.rvtools, ADDRESS],
  ['a bare list', [{ hostname: 'db-1', zone: { name: 'b' } }], { zone: 'b' }],
])('suggests a Source that reads %s', (_name, content, facts) => {
  const listing = readWhole(content, specIn(refusalOf(content)));
  expect(listing).toMatchObject({ machines: [{ name: 'db-1', ...facts }], rejected: [] });
  expect(listing.isPartial).toBeUndefined();
  expect(JSON.stringify(listing)).not.toContain('do-not-copy');
});

it.each([
  ['servicenow', { id: '5f1e', state: 'installed', zone: 'hall-3', ...ADDRESS }],
  ['terraform', { zone: 'b', attributes: { size: 'large' }, ...ADDRESS }],
  ['k0sctl', { roles: ['controller', 'worker'], ...ADDRESS }],
  ['metal3', { state: 'active', ...LABELS }],
])('reads %s with the Source in the manual', (name, facts) => {
  const blocks = [...readFileSync('docs/inventory.md', 'utf8').matchAll(/^```yaml\n(.*?)^```/gms)].map(
    ([, text]) => parse(text),
  );
  const { spec } = blocks.find(({ metadata }) => metadata?.name === name);
  expect(readWhole(FILES[name], spec)).toMatchObject({
    machines: [{ name: 'db-1', ...facts }],
    rejected: [],
    warnings: [],
  });
});

describe('a path', () => {
  const record = {
    name: 'a',
    nics: [{ ip: '192.0.2.1' }, { ip: '192.0.2.2' }],
    meta: { 'example.com/rack': 'r1' },
    site: null,
  };

  it.each([
    ['record.nics[1].ip', ['192.0.2.2']],
    ['record.nics.ip', ['192.0.2.1', '192.0.2.2']],
    ['record.nics[*].ip', ['192.0.2.1', '192.0.2.2']],
    ['record.meta["example.com/rack"]', ['r1']],
    ['record.meta.example.com/rack', ['r1']],
    ['record.site.name', []],
    ['record.constructor.name', []],
    ['${record.nics.map(nic, "ip-" + nic.ip)}', ['ip-192.0.2.1', 'ip-192.0.2.2']],
    ['nics-${size(record.nics) * 2}', ['nics-4']],
    ['${record.absent}', []],
  ])('%s gives %j', (roles, expected) => {
    expect(read([record], { fields: { roles } }).machines[0].roles).toEqual(expected);
  });

  it('reaches a column of a table', () => {
    const fields = { name: 'record["DNS Name"]', zone: '${slug(record.data_centre)}' };
    expect(read('DNS Name;Data Centre\na;Hall 2', { fields }).machines).toMatchObject([
      { name: 'a', zone: 'hall-2' },
    ]);
  });

  it('finds records below several lists, and names in a list of their own', () => {
    const racks = { racks: [{ hosts: [{ name: 'a' }] }, { hosts: [{ name: 'b' }] }] };
    expect(namesIn(read(racks, { records: 'racks.hosts' }))).toEqual(['a', 'b']);
    expect(
      read({ hosts: ['a'] }, { records: '$.hosts[*]', fields: { name: 'record._value' } }).machines,
    ).toEqual([machine('a')]);
  });
});

it('gives an expression the same types from YAML and from JSON', () => {
  const spec = {
    records: '.',
    fields: { pool: '${record.on && record.cores / 2 > 7 ? record.firmware : "small"}' },
  };
  for (const text of [
    '{"name": "a", "on": true, "cores": 16, "firmware": 1.10}',
    'name: a\non: true\ncores: 16\nfirmware: 1.10',
  ])
    expect(read(text, spec).machines[0].pool).toBe('1.10');
});

it('rejects a record on which an expression fails, and does not take it for excluded', () => {
  const spec = { fields: { state: '${int(record.code) == 1 ? "up" : "down"}' }, filter: { states: 'up' } };
  expect(
    read(
      [
        { name: 'a', code: 'x' },
        { name: 'b', code: 1 },
      ],
      spec,
    ),
  ).toMatchObject({
    machines: [{ name: 'b' }],
    rejected: [{ id: 'a', message: expect.stringContaining('fields.state: ') }],
  });
});

it.each([
  ['Source', 'fields: { zone: "${record.zone +}" }', 'spec.fields.zone: in'],
  ['Source', 'fields: { zone: "${machine.rack}" }', 'Unknown variable: machine'],
  ['NodeRule', 'labels: { a: "${record.rack}" }', 'Unknown variable: record'],
])('refuses a %s with %s', (kind, spec, message) => {
  const text = `apiVersion: nodesync.io/v1\nkind: ${kind}\nmetadata: { name: s }\nspec: { ${spec} }`;
  expect(() => parseConfig([{ name: 's.yaml', text }])).toThrow(message);
});

it('refuses a file that has nothing where the records should be', () => {
  expect(refusalOf(FILES.servicenow, { records: 'results' })).toMatch(
    /has nothing at "results".*records: result\n/s,
  );
  expect(refusalOf({ error: 'denied', result: null }, { records: 'result' })).toContain(
    'has nothing at "result"',
  );
});

it('suggests a Source when no record at the path has a name', () => {
  const hosts = { a: { ip: '192.0.2.1' }, b: { ip: '192.0.2.2' } };
  expect(readWhole({ hosts }, { records: 'hosts' }).warnings).toEqual([
    expect.stringMatching(/no record at "hosts" has a name.*records: hosts\.\*.*name: record._key/s),
  ]);
});

it('finds records under a key with a space, and says that a table has none', () => {
  expect(readWhole('our hosts:\n- name: a', { records: '["our hosts"]' }).machines).toHaveLength(1);
  expect(readWhole('name\na', { records: 'hosts' }).warnings).toEqual([expect.stringContaining('no effect')]);
});

it('warns of labels, roles and keys that no machine gets', () => {
  expect(
    readWhole(FILES.metal3, { records: '.', fields: { name: 'record.metadata.name' } }).warnings,
  ).toEqual([expect.stringMatching(/do not map them: metadata.labels$/)]);
  expect(readWhole({ defaults: { rack: 'r1' }, machines: [{ name: 'a' }] }).warnings).toEqual([
    expect.stringContaining('"defaults"'),
  ]);
  expect(readWhole([{ name: 'a', zone: { name: 'fra' }, rack: '' }], { records: '.' }).warnings).toEqual([
    expect.stringMatching(/do not map them: zone$/),
  ]);
  expect(readWhole('name,,rack\na,gpu,r1').warnings).toEqual(['f: column 2 has no title, so it is not read']);
});

describe('aws ec2 describe-instances', () => {
  const instance = (id, more = {}) => ({
    InstanceId: id,
    InstanceType: 'c7g.xlarge',
    PrivateDnsName: `${id}.internal`,
    Placement: { AvailabilityZone: 'us-west-2-lax-1a' },
    State: { Name: 'running' },
    Tags: [
      { Key: 'kubernetes.io/cluster/lab', Value: 'owned' },
      { Key: 'label:example.com/team', Value: 'search' },
    ],
    ...more,
  });
  const output = (...Instances) => ({ Reservations: [{ Instances }] });

  it('cannot tell a state or a type that --query cut', () => {
    const { machines, isUntold } = readWhole([
      instance('i-1', { State: undefined, InstanceType: undefined }),
    ]);
    const facts = ['state', 'attributes.lifecycle', 'cluster'];
    expect(facts.map((fact) => isUntold(machines[0], fact))).toEqual([true, true, false]);
  });

  it('is read as it comes', () => {
    const listing = readWhole(
      output(
        instance('i-1'),
        instance('i-2', { InstanceLifecycle: 'spot' }),
        instance('i-3', { State: { Name: 'terminated' } }),
      ),
      { fields: { labels: 'attributes.label:*' } },
    );
    expect(listing).toMatchObject({ format: 'ec2', deleted: ['i-3'], rejected: [], warnings: [] });
    expect(listing.machines).toMatchObject([
      {
        ...{
          name: 'i-1.internal',
          cluster: 'lab',
          region: 'us-west-2',
          providerId: 'aws:///us-west-2-lax-1a/i-1',
        },
        attributes: { instance_type: 'c7g.xlarge', lifecycle: 'on-demand' },
        labels: { 'example.com/team': 'search' },
      },
      { attributes: { lifecycle: 'spot' } },
    ]);
  });

  it('is read after --query too, and speaks only for its own region', () => {
    const listing = readWhole([[instance('i-1')]]);
    const stored = new Map(['us-west-2', 'eu-west-1'].map((region) => [region, machine(region, { region })]));
    expect([namesIn(listing), [...stored.keys()].filter(absenceFrom(listing, stored))]).toEqual([
      ['i-1.internal'],
      ['us-west-2'],
    ]);
  });

  it('is not whole while it has a NextToken', () => {
    expect(read({ ...output(instance('i-1')), NextToken: 'more' }).rejected).toEqual([
      { message: expect.stringContaining('next page') },
    ]);
  });
});

it.each(['json', 'yaml'])('reads kubectl get nodes -o %s', (syntax) => {
  const own = { key: 'db', value: 'only', effect: 'NoExecute' };
  const node = {
    kind: 'Node',
    metadata: {
      name: 'db-1',
      labels: {
        'node-role.kubernetes.io/etcd': 'true',
        'kubernetes.io/arch': 'arm64',
        'topology.kubernetes.io/zone': 'b',
        team: 'db',
      },
    },
    spec: {
      providerID: 'metal://1',
      taints: [
        { ...own, timeAdded: null },
        { key: 'node.kubernetes.io/unschedulable', effect: 'NoSchedule' },
      ],
    },
    status: {
      addresses: [
        { type: 'Hostname', address: 'db-1' },
        { type: 'InternalIP', address: '192.0.2.31' },
      ],
    },
  };
  const list = { apiVersion: 'v1', items: [node], kind: 'List', metadata: { resourceVersion: '' } };
  expect(readWhole(syntax === 'json' ? list : stringify(list))).toMatchObject({
    format: 'kubectl',
    machines: [
      {
        name: 'db-1',
        roles: ['etcd'],
        zone: 'b',
        providerId: 'metal://1',
        ...ADDRESS,
        taints: [own],
        labels: { team: 'db' },
        attributes: { 'kubernetes.io/arch': 'arm64' },
      },
    ],
    rejected: [],
  });
});

it('takes no other objects for Nodes, even when it is told the format', () => {
  const [pod, unnamed] = [{ kind: 'Pod' }, {}].map((kind) => ({ ...kind, metadata: { name: 'a' } }));
  const files = [
    pod,
    { kind: 'List', items: [pod] },
    { kind: 'PodList', items: [unnamed] },
    { items: [unnamed] },
  ];
  expect(files.map((one) => namesIn(read(one, { format: 'kubectl' })))).toEqual([[], [], [], ['a']]);
});

it('says what csv needs when it is told that format for JSON', () => {
  expect(refusalOf({ hosts: [] }, { format: 'csv' })).toContain('as csv, it must be a table');
});

it('reads the taints in a column, and does not take other text for none', () => {
  const { machines, warnings, isUntold } = readWhole(
    'name,taints\na,db=only:NoSchedule; spot:NoExecute\nb,see ticket',
  );
  expect(machines.map(({ taints }) => taints?.length)).toEqual([2, undefined]);
  expect([warnings, machines.map((one) => isUntold(one, 'taints'))]).toEqual([
    [expect.stringContaining('see ticket')],
    [false, true],
  ]);
});
