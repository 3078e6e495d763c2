// Cutting records, pages or columns from a listing removes no value, unless the guard holds it or an error says so.
import { unset } from 'es-toolkit/compat';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { absenceFrom, coverageOf, pruningLimit } from '../../../lib/inventory/listing.ts';
import { absentIds, keepUntold } from '../../../lib/inventory/stored.ts';
import { applyToCluster } from '../../../lib/operations/apply.ts';
import { spareUntold } from '../../../lib/operations/untold.ts';
import { Rulebook } from '../../../lib/rules/intent.ts';
import { loadFromFile } from '../../../lib/sync/load-from-file.ts';
import { InputError } from '../../../lib/util/problem.ts';
import { configOf, names, role, rule } from '../../support/documents.ts';
import { exportOf, pageOf } from '../../support/netbox-export.ts';
import { device, rack, related, virtualMachine } from '../../support/netbox.ts';
import { NOW } from '../../support/planning.ts';
import { ManualClock } from '../../support/simulation/clock.ts';
import { MemoryCluster } from '../../support/simulation/memory-cluster.ts';
import { readWhole } from './support.ts';

const shared = {
  cluster: 'fra',
  tags: [related('kubernetes'), related('ssd')],
  custom_fields: { tier: 'gold', team: 'db' },
};
const DEVICES = [1, 2, 3].map((id) =>
  device(id, `d${id}`, {
    ...shared,
    role: 'gpu',
    rack: rack(`r${id}`, 'f'),
    primary_ip4: { address: `192.0.2.${id}/24` },
  }),
);
const VMS = [1, 2].map((id) => virtualMachine(id, `v${id}`, { ...shared, memory: 4096 }));

const CONFIG = configOf(
  rule('facts', {
    labels: { rack: '${machine.rack}', memory: '${machine.attributes.memory}' },
    copyLabels: ['team'],
    copyTaints: ['db'],
  }),
  rule('address', { labels: { address: '${machine.addresses[0]}' } }),
  rule('spot', { match: { attributes: { lifecycle: ['spot'] } }, labels: { spot: 'true' } }),
  rule('gold', {
    match: { attributes: { tier: ['gold'] }, zones: ['fra'] },
    taints: [{ key: 'gold', effect: 'PreferNoSchedule' }],
  }),
);

const SOURCES = [
  { type: 'netbox' },
  { type: 'netbox', filter: { attributes: { tags: 'kubernetes' }, states: 'active' } },
  {
    type: 'netbox',
    fields: { roles: ['roles', 'attributes.tags'], labels: { team: 'attributes.team' } },
    filter: { clusters: 'fra' },
  },
  { type: 'netbox', fields: { id: 'name', rack: ['attributes.shelf', 'rack'] } },
];

const WHOLE = [pageOf(DEVICES), pageOf(VMS)];
const without = (object, keys) =>
  Object.fromEntries(Object.entries(object).filter(([key]) => !keys.includes(key)));
const some = (items) => fc.subarray(items, { maxLength: Math.min(3, items.length) });

/** Pages of one record each, by offset or by cursor, of which any may be missing or have lost fields. */
const cutPages = fc
  .tuple(
    fc.boolean(),
    some([...DEVICES, ...VMS]),
    some([...Object.keys(DEVICES[0]), 'memory']),
    some(['tier', 'team']),
  )
  .map(([isCursor, lost, fields, customFields]) =>
    [DEVICES, VMS].flatMap((list) =>
      list.flatMap((object, index) => {
        const cut = without(
          { ...object, custom_fields: without(object.custom_fields, customFields) },
          fields,
        );
        const links = { count: isCursor ? null : list.length, next: index + 1 < list.length ? 'more' : null };
        return lost.includes(object) ? [] : [pageOf([cut], links)];
      }),
    ),
  )
  .filter((pages) => pages.length > 0);

const cutExport = fc
  .constantFrom(DEVICES, VMS)
  .chain((list) =>
    some(exportOf(list).split('\r')[0].split(',')).map((titles) =>
      exportOf(list, (title) => !titles.includes(title)),
    ),
  );

const cut = fc.oneof(cutPages, cutExport, fc.constantFrom(pageOf(DEVICES), pageOf(VMS), pageOf([])));

/** Undefined when the file is refused. */
function tryReading(content, source) {
  try {
    return readWhole(content, source);
  } catch (thrown) {
    if (!(thrown instanceof InputError)) throw thrown;
  }
}

/** What `apply --prune` does in one cluster. */
async function apply(cluster, listing, approve = true) {
  const clock = new ManualClock(NOW);
  const records = listing.machines.map((machine) => ({ key: `default/${machine.id}`, machine }));
  const input = {
    rulebook: new Rulebook(CONFIG, 'fra'),
    records,
    covers: coverageOf(listing, 'default', true),
    approve,
  };
  const load = async () =>
    spareUntold(await loadFromFile(cluster, input, clock), listing, (one) => listing.rejected.push(one));
  return applyToCluster({ api: cluster, load }, { clock, wait: false, onProgress() {} });
}

const valuesIn = ({ nodes }) =>
  [...nodes.values()].map(({ metadata, spec }) => ({ labels: { ...metadata.labels }, taints: spec.taints }));

async function clusterWith(
  source,
  content = WHOLE,
  nodes = [...DEVICES, ...VMS].map(({ name }) => name),
  specOf?,
) {
  const cluster = new MemoryCluster('fra', new ManualClock(NOW));
  for (const name of nodes) cluster.addNode(name, specOf?.(name));
  await apply(cluster, readWhole(content, source));
  return cluster;
}

it('takes nothing from a node, even with the guard out of the way', async () => {
  const clusters = await Promise.all(SOURCES.map((source) => clusterWith(source)));
  let applied = 0;
  await fc.assert(
    fc.asyncProperty(fc.constantFrom(...SOURCES), fc.noBias(cut), async (source, content) => {
      const listing = tryReading(content, source);
      if (!listing) return;
      const cluster = new MemoryCluster('fra', new ManualClock(NOW));
      cluster.nodes = structuredClone(clusters[SOURCES.indexOf(source)].nodes);
      const before = valuesIn(cluster);
      expect(before[0]).toMatchObject({ labels: { rack: 'r1' }, taints: [{ key: 'gold' }] });
      await apply(cluster, listing);
      expect(valuesIn(cluster)).toEqual(before);
      applied += Number(listing.machines.length > 0);
    }),
    { numRuns: 100 },
  );
  expect(applied).toBeGreaterThan(50);
});

const storedFrom = (listing) => new Map(listing.machines.map((machine) => [machine.id, { machine }]));

it('deletes no stored machine, and takes no fact that the Source reads or the form lacks from one', () => {
  fc.assert(
    fc.property(fc.constantFrom(...SOURCES), fc.noBias(cut), (source, content) => {
      const [records, read] = [storedFrom(readWhole(WHOLE, source)), tryReading(content, source)];
      if (!read) return;
      const { listing } = keepUntold(read, records);
      expect(absentIds(listing, records)).toEqual([]);
      for (const machine of listing.machines) expect(machine).toMatchObject(records.get(machine.id).machine);
    }),
    { numRuns: 150 },
  );
});

const TAINT = { key: 'db', value: 'only', effect: 'PreferNoSchedule' };
const table = (rows) => [Object.keys(rows[0]), ...rows.map(Object.values)].map(String).join('\n');

/** By format: its record for a node, the file that holds such records, and the fields that can be seen to be cut. */
const FORMATS = {
  kubectl: {
    record: (name, address) => ({
      kind: 'Node',
      metadata: { name, labels: { [role('gpu')]: '', team: 'db', 'topology.kubernetes.io/zone': 'fra' } },
      spec: { providerID: `metal://${name}`, taints: [TAINT] },
      status: { addresses: [{ type: 'InternalIP', address }] },
    }),
    file: (items) => ({ kind: 'List', items }),
    fields: ['metadata.labels', 'spec', 'spec.providerID', 'status', 'status.addresses'],
  },
  ec2: {
    record: (name, address) => ({
      ...{ InstanceId: `i-${name}`, InstanceType: 'c7g.large', InstanceLifecycle: 'spot' },
      ...{ PrivateDnsName: name, PrivateIpAddress: address, State: { Name: 'running' } },
      Placement: { AvailabilityZone: 'eu-west-1a', HostId: 'h-1' },
      Tags: [
        { Key: 'Role', Value: 'gpu' },
        { Key: 'label:team', Value: 'db' },
      ],
    }),
    file: (Instances) => ({ Reservations: [{ Instances }] }),
    fields: [
      ...['InstanceType', 'InstanceLifecycle', 'PrivateDnsName', 'PrivateIpAddress', 'State', 'State.Name'],
      ...['Placement', 'Placement.HostId', 'Tags'],
    ],
    source: { fields: { labels: 'attributes.label:*' } },
    specOf: (name) => ({ providerID: `aws:///eu-west-1a/i-${name}` }),
  },
  ansible: {
    record: (name, ip) => ({
      name,
      variables: { ip, cluster: 'fra', rack: 'r1', node_labels: { team: 'db' }, node_taints: [TAINT] },
    }),
    file: (hosts) => ({
      _meta: { hostvars: Object.fromEntries(hosts.map(({ name, variables }) => [name, variables])) },
      gpu: { hosts: hosts.map(({ name }) => name) },
    }),
    fields: ['variables', 'variables.ip', 'variables.cluster'],
  },
  foreign: {
    record: (name, address) => ({
      ...{ name, cluster: 'fra', roles: ['gpu'], rack: 'r1', memory: 64, addresses: [address] },
      ...{ labels: { team: 'db', 'example.com/secret-store': 'csi' }, taints: [TAINT] },
    }),
    file: (hosts) => ({ hosts }),
    fields: ['cluster', 'roles', 'rack', 'memory', 'addresses', 'labels', 'taints'],
    source: { records: 'hosts' },
  },
  table: {
    record: (name, addresses) => ({ name, addresses, providerId: `metal://${name}`, token: 'ring-4' }),
    file: table,
    fields: ['addresses', 'providerId', 'token'],
    source: { fields: { attributes: { token: 'attributes.token' } } },
  },
  'table with a prefix': {
    record: (name, addresses) => ({ name, addresses, 'label:team': 'db' }),
    file: table,
    fields: ['label:team'],
    source: { fields: { labels: 'attributes.label:*' } },
  },
};
const NAMES = ['n1', 'n2'];

function fileOf(format, edit?) {
  const { record, file } = FORMATS[format];
  const records = NAMES.map((name, index) => structuredClone(record(name, `192.0.2.${index + 1}`)));
  if (edit) records.forEach(edit);
  return file(records);
}

/** A variable or column of one's own is an attribute too, and to delete that is an edit. */
const withoutCopies = (machine) => ({
  ...machine,
  attributes: without(machine.attributes, ['ip', 'cluster', 'label:team']),
});

describe.each(Object.keys(FORMATS))('fields that are cut from the records of %s', (format) => {
  const { fields, source, specOf } = FORMATS[format];
  const whole = () => readWhole(fileOf(format), source);
  const cutListing = fc.noBias(fc.subarray(fields, { minLength: 1, maxLength: Math.min(2, fields.length) }));
  const readWithout = (paths) =>
    readWhole(
      fileOf(format, (record) => paths.forEach((path) => unset(record, path))),
      source,
    );
  const runs = { examples: fields.map((field) => [[field]]), numRuns: 2 * fields.length };

  it('keep their stored values, with a warning', () => {
    const check = (paths) => {
      const { listing, warning } = keepUntold(readWithout(paths), storedFrom(whole()));
      expect(listing.machines.map(withoutCopies)).toEqual(whole().machines.map(withoutCopies));
      expect(warning).toMatch(/^the input cannot tell \w.* stays for 2 machines$/);
    };
    fc.assert(fc.property(cutListing, check), runs);
  });

  it('take nothing from a node', async () => {
    const check = async (paths) => {
      const cluster = await clusterWith(source, fileOf(format), NAMES, specOf);
      const before = valuesIn(cluster);
      expect(cluster.withLabel('address')).toEqual(NAMES);
      await apply(cluster, readWithout(paths));
      expect(valuesIn(cluster)).toEqual(before);
    };
    await fc.assert(fc.asyncProperty(cutListing, check), runs);
  });
});

it.each([
  ['kubectl', 'status.addresses', [0], { addresses: [] }],
  ['kubectl', 'spec.taints', [0, 1], { taints: undefined }],
  ['kubectl', 'metadata.labels.team', [0, 1], { labels: { 'topology.kubernetes.io/zone': 'fra' } }],
  ['ec2', 'PrivateIpAddress', [0], { addresses: [] }],
  ['ansible', 'variables.ip', [0], { addresses: [] }],
  ['ansible', 'variables.node_taints', [0, 1], { taints: undefined }],
  ['foreign', 'addresses', [0], { addresses: [] }],
  ['foreign', 'labels.team', [0, 1], { labels: { 'example.com/secret-store': 'csi' } }],
])('takes a record of %s without %s as it is', (format, path, edited, lost) => {
  const { source } = FORMATS[format];
  const whole = readWhole(fileOf(format), source);
  const content = fileOf(format, (record, index) => edited.includes(index) && unset(record, path));
  const { listing, warning } = keepUntold(readWhole(content, source), storedFrom(whole));
  const [now, before] = [listing, whole].map(({ machines }) => without(machines[0], ['attributes']));
  expect([now, warning, listing.rejected]).toEqual([{ ...before, ...lost }, undefined, []]);
});

it('lets go of a key that a mapped map has lost, and of an address whose cell is empty', () => {
  const keptOf = (source, before, after) =>
    keepUntold(readWhole(after, source), storedFrom(readWhole(before, source))).listing.machines[0];
  const mapped = { records: '.', fields: { labels: 'record.tags' } };
  expect(keptOf(mapped, [{ name: 'a', tags: { x: 1 } }], [{ name: 'a', tags: {} }]).labels).toEqual({});
  expect(keptOf({}, 'name,ip\na,192.0.2.1', 'name,ip\na,').addresses).toEqual([]);
});

describe('a node that is named otherwise than its machine', () => {
  const addressed = (name) => ({
    status: { addresses: [{ type: 'InternalIP', address: `192.0.2.${name.at(-1)}` }] },
  });
  const formatWithout = (format, path) => [
    FORMATS[format].source,
    fileOf(format),
    fileOf(format, (record) => unset(record, path)),
  ];

  it.each([
    ['a NetBox export', {}, exportOf(DEVICES), exportOf(DEVICES, (title) => !title.endsWith('Address'))],
    ['a NetBox page', {}, pageOf(DEVICES), pageOf(DEVICES.map((one) => without(one, ['primary_ip4'])))],
    ['kubectl', ...formatWithout('kubectl', 'status')],
    ['ec2', ...formatWithout('ec2', 'PrivateIpAddress')],
    ['ansible', ...formatWithout('ansible', 'variables.ip')],
    ['foreign records', ...formatWithout('foreign', 'addresses')],
    ['a table', {}, 'name,rack,ip\nn1,r1,192.0.2.1', 'name,rack\nn1,r1'],
  ])('keeps its values when the addresses are cut from %s', async (_format, source, whole, cut) => {
    const cluster = await clusterWith(source, whole, ['ip-1'], addressed);
    const [before, listing] = [valuesIn(cluster), readWhole(cut, source)];
    expect(before[0].labels.address).toBe('192.0.2.1');
    await apply(cluster, listing);
    expect(valuesIn(cluster)).toEqual(before);
    expect(listing.rejected[0].message).toContain('its node ip-1 may be found by addresses');
  });

  it('loses them when its machine is renamed to another node', async () => {
    const cluster = await clusterWith({}, 'id,name,rack\n7,old,r1', ['old', 'new']);
    await apply(cluster, readWhole('id,name,rack\n7,new,r1'));
    expect(cluster.withLabel('rack')).toEqual(['new']);
  });
});

it('does not keep a stored secret in place of an unknown fact', () => {
  const stored = readWhole('name,site,token\na,fra,x', FORMATS.table.source);
  const { listing } = keepUntold(readWhole([{ name: 'a' }], { records: '.' }), storedFrom(stored));
  expect(listing.machines[0].attributes).toEqual({ site: 'fra' });
});

it('still removes what a whole listing has lost', async () => {
  const [source] = SOURCES;
  const edited = exportOf([{ ...DEVICES[0], rack: null }, DEVICES[1]]);
  const cluster = await clusterWith(source);
  await apply(cluster, readWhole(edited, source));
  expect([cluster.withLabel('rack'), cluster.withLabel('memory'), cluster.withLabel(role('gpu'))]).toEqual([
    ['d2'],
    ['v1', 'v2'],
    ['d1', 'd2'],
  ]);
  expect(absentIds(readWhole(edited, source), storedFrom(readWhole(WHOLE, source)))).toEqual(['device-3']);
});

it('names the value and the fact when it leaves a node alone', async () => {
  const listing = readWhole(exportOf(DEVICES, (title) => title !== 'Rack'));
  await apply(await clusterWith({}), listing);
  expect(listing.rejected[0].message).toBe(
    'd1 is left as it is: its label rack depends on rack, which the file cannot tell; add that column or field',
  );
});

it('leaves rows that are cut from a plain table to the guard', async () => {
  const rows = (count) => table(names(count).map((name) => ({ name, rack: 'r1' })));
  const cluster = await clusterWith({}, rows(20), names(20));
  await apply(cluster, readWhole(rows(8)), false);
  expect(cluster.withLabel('rack')).toHaveLength(20);
});

describe('the cause is named for', () => {
  it.each([
    [
      'a page with a next and no count',
      pageOf([DEVICES[0]], { count: null, next: 'more' }),
      'links to a next page',
    ],
    ['the last page of a cursor', pageOf([DEVICES[2]], { count: null }), 'pages have no count'],
    ['devices alone', exportOf(DEVICES), 'lists no virtual machines'],
    ['virtual machines alone', pageOf(VMS), 'lists no devices'],
    ['an empty page', pageOf([]), 'does not show that it lists devices or virtual machines'],
    ['records of which none can be read', [{ name: 'd1', display: 'd1' }], 'listing is not whole'],
    ['a foreign page', { hosts: [{ name: 'a' }], total: 9 }, 'holds 1 of 9 records', { records: 'hosts' }],
    [
      'a count beside nested records',
      { data: { total: 9, hosts: [{ name: 'a' }] } },
      'holds 1 of 9',
      { records: 'data.hosts' },
    ],
    [
      "a page of GraphQL's",
      { hosts: { pageInfo: { hasNextPage: true }, nodes: [{ name: 'a' }] } },
      'links to a next page',
      { records: 'hosts.nodes' },
    ],
    [
      'a nested link',
      { hosts: [{ name: 'a' }], meta: { pagination: { next_page: 2 } } },
      'links to a next page',
      { records: 'hosts' },
    ],
    [
      'an error among pages',
      '{"hosts": [{"name": "a"}]}\n{"error": 500}',
      'line 2 has nothing at "hosts"',
      { records: 'hosts' },
    ],
    [
      'a column that a mapping reads',
      'name\na',
      "the Source's fields.zone needs",
      { fields: { zone: 'attributes.site' } },
    ],
    [
      'a part of a Node list',
      { kind: 'NodeList', metadata: { continue: 'x' }, items: [] },
      'links to a next page',
    ],
  ])('%s', (_what, content, cause, source = {}) => {
    const listing = readWhole(content, source);
    expect(
      [...listing.rejected.map(({ message }) => message), ...listing.warnings, pruningLimit(listing)].join(),
    ).toContain(cause);
    expect(['device-9', 'vm-9'].every(absenceFrom(listing))).toBe(false);
  });
});
