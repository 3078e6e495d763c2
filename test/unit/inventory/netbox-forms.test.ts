// One state of NetBox, by API page, webhook and export.
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { webhookEvents } from '../../../lib/inventory/sources/netbox/webhook.ts';
import { exportOf, pageOf } from '../../support/netbox-export.ts';
import { device, host, rack, related, virtualMachine, webhookBody } from '../../support/netbox.ts';
import { machine, namesIn, read, readWhole, sourceWith } from './support.ts';

const byWebhook = (object) =>
  webhookEvents(webhookBody('updated', object), 'nb', sourceWith()).events[0].machine;

const [NORTH, SOUTH] = [rack('N1', 'cage-4'), rack('S2')];
const CUSTOM = {
  spare_site: related('ams', 'AMS'),
  tested_at: '2026-02-03T04:05:06Z',
  bmc: { url: 'https://bmc.example.com', name: 'ilo', port: 443, secure: true, note: "it's", vlan: null },
  nics: [{ speed: 25 }, { speed: 10 }],
  features: ['rdma', 'numa'],
  uplinks: [SOUTH, NORTH],
  notes: 'two\nlines',
  spot: false,
  watts: 2.5,
};
const NO_CUSTOM = Object.fromEntries(Object.keys(CUSTOM).map((key) => [key, null]));
const DEVICES = [
  device(1, 'w-1', {
    cluster: 'edge',
    rack: NORTH,
    asset_tag: '0042',
    position: 10.5,
    primary_ip4: { address: '192.0.2.7/24' },
    primary_ip6: { address: '2001:db8::7/64' },
    tags: [related('ssd', 'SSD'), related('kubernetes', 'Kubernetes')],
    custom_fields: CUSTOM,
  }),
  device(2, 'w-2', { rack: SOUTH, custom_fields: NO_CUSTOM }),
];
const VMS = [
  virtualMachine(1, 'v-1', { device: host('w-1', '0042'), memory: 16384, disk: 512 }),
  virtualMachine(2, 'v-2', { vcpus: 1.5 }),
];

it('gives a device the same facts in every form', () => {
  const { machines } = read(pageOf(DEVICES));
  expect(machines[0]).toEqual(
    machine('w-1', {
      ...{ id: 'device-1', cluster: 'edge', roles: ['worker'], state: 'active', zone: 'fra', rack: 'N1' },
      addresses: ['192.0.2.7', '2001:db8::7'],
      attributes: {
        ...{ object: 'device', site: 'fra', manufacturer: 'dell', model: 'R750', asset_tag: '0042' },
        ...{ position: '10.5', tags: 'kubernetes,ssd', spare_site: 'AMS', tested_at: '2026-02-03T04:05:06Z' },
        bmc: `{"name":"ilo","note":"it's","port":443,"secure":true,"url":"https://bmc.example.com","vlan":null}`,
        ...{
          nics: '{"speed":25},{"speed":10}',
          features: 'rdma,numa',
          uplinks: 'N1,S2',
          notes: 'two\nlines',
        },
        ...{ spot: 'false', watts: '2.5' },
      },
    }),
  );
  expect(read(exportOf(DEVICES)).machines).toEqual(machines);
  expect(DEVICES.map(byWebhook)).toEqual(machines);
});

it('does not depend on the order of keys, tags or related objects', () => {
  const shuffled = (items) => fc.shuffledSubarray(items, { minLength: items.length });
  const [first, second] = DEVICES;
  const parts = [Object.entries(CUSTOM.bmc), CUSTOM.uplinks, first.tags].map(shuffled);
  fc.assert(
    fc.property(...parts, (bmc, uplinks, tags) => {
      const object = { ...first, tags, custom_fields: { ...CUSTOM, bmc: Object.fromEntries(bmc), uplinks } };
      const forms = [
        byWebhook(object),
        read([object]).machines[0],
        read(exportOf([object, second])).machines[0],
      ];
      expect(forms).toEqual(Array(3).fill(byWebhook(first)));
    }),
    { numRuns: 20 },
  );
});

it('reads a decimal in a saved page as the API and a webhook give it', () => {
  const text = JSON.stringify(
    device(1, 'a', { custom_fields: { watts: 77, firmware: '1.10', json: { a: 77 } } }),
  ).replaceAll('77', '2.0');
  expect(read(text).machines[0].attributes).toMatchObject({ watts: '2', firmware: '1.10', json: '{"a":2}' });
  expect(read(text).machines).toEqual([byWebhook(JSON.parse(text))]);
});

it('leaves out the sizes that an export rounds, and says so', () => {
  const [large, small] = read(pageOf(VMS)).machines;
  expect([large, small]).toMatchObject([
    { id: 'vm-1', host: 'w-1', attributes: { memory: '16384', disk: '512' } },
    { id: 'vm-2', attributes: { vcpus: '1.5' } },
  ]);
  const { memory, ...exact } = large.attributes;
  const { machines, warnings, isUntold } = readWhole(exportOf(VMS));
  expect(machines).toEqual([{ ...large, attributes: exact }, small]);
  expect(warnings).toContain('f: left out, as the export rounds them: Memory');
  expect(machines.map((one) => isUntold(one, 'attributes.memory'))).toEqual([true, false]);
});

it('keeps text with brackets in a custom field, and says that it may be display text', () => {
  const { machines, warnings } = readWhole(
    exportOf([device(1, 'a', { custom_fields: { vendor: 'Acme (used)' } })]),
  );
  expect([machines[0].attributes.vendor, warnings]).toEqual([
    'Acme (used)',
    [expect.stringMatching(/kept as shown.*: vendor/)],
  ]);
});

describe('the kind of object', () => {
  const view = exportOf(VMS, (title) =>
    ['ID', 'Name', 'Type', 'Status', 'Role', 'Site', 'Tags'].includes(title),
  );

  it('is not guessed from the column Type, which both have', () => {
    expect(() => read(view)).toThrow('cannot tell devices from virtual machines');
    expect(read(view, { objects: ['vm'] }).machines[0].id).toBe('vm-1');
  });

  it('is not guessed for an object that has lost its URL', () => {
    const cut = DEVICES.map(({ id, name, status }) => ({ id, name, status }));
    expect(read(cut).rejected[0]).toEqual({ message: expect.stringContaining('fetch the field "url" too') });
    expect(read(cut, { objects: ['device'] }).machines[0].id).toBe('device-1');
  });

  it("must be among the Source's objects", () => {
    expect(() => read(exportOf(VMS), { objects: ['device'] })).toThrow('lists virtual machines');
  });
});

it('reads the default columns by name, unless the filter needs another', () => {
  const view = exportOf(DEVICES, (title) =>
    /^(Name|Status|Tenant|Site|Location|Rack|Role|Manufacturer|Type|IP Address)$/.test(title),
  );
  const fields = { cluster: 'attributes.k8s_cluster' };
  expect(read(view, { fields })).toMatchObject({
    machines: [{ id: 'w-1', rack: 'N1' }, { id: 'w-2' }],
    rejected: [],
  });
  expect(read(view, { fields, filter: { attributes: { tags: 'kubernetes' } } })).toEqual({
    machines: [],
    deleted: [],
    rejected: [
      {
        message:
          "f: no column or field tells attributes.tags, which the Source's filter.attributes.tags needs",
      },
    ],
  });
});

it('refuses a custom field that has the title of a built-in column', () => {
  expect(() => read(exportOf([device(1, 'a', { custom_fields: { cluster: 'x' } })]))).toThrow(
    'duplicate column "cluster"',
  );
});

it('says that it does not read a config context, unless a Source maps it', () => {
  const page = pageOf([device(1, 'a', { config_context: { kubelet: { maxPods: 150 } } })]);
  expect(readWhole(page).warnings).toEqual([expect.stringContaining('record.config_context.KEY')]);
  const fields = { attributes: { pods: 'record.config_context.kubelet.maxPods' } };
  expect(readWhole(page, { fields })).toMatchObject({
    machines: [{ attributes: { pods: '150' } }],
    warnings: [],
  });
});

describe('a table from another CMDB', () => {
  const cmdb = (status, role) =>
    `Name,Status,Site,Manufacturer,Location,Region,Role\nw-1,${status},fra,Acme,Hall 1,west,"${role}"`;

  it.each([
    ['its status', cmdb('In use', 'worker'), ['worker']],
    ['its list of roles', cmdb('Active', 'worker, gpu'), ['worker', 'gpu']],
    ['its lack of a site', cmdb('Active', 'GPU').replace('Site', 'IP Address'), ['GPU']],
  ])('is told from an export by %s', (_sign, text, roles) => {
    expect(readWhole(text)).toMatchObject({ format: 'csv', machines: [{ roles, region: 'west' }] });
  });

  it('is named, and can be overridden, where nothing tells it', () => {
    const text = cmdb('Active', 'GPU');
    expect(readWhole(text)).toMatchObject({
      title: 'a NetBox export of devices',
      warnings: [expect.stringContaining('Region')],
    });
    expect(read(text, { format: 'csv' }).machines).toMatchObject([{ roles: ['GPU'], region: 'west' }]);
    expect(read(cmdb('In use', 'GPU'), { format: 'netbox' }).machines).toMatchObject([{ state: 'in-use' }]);
    expect(() => read(text, { format: 'ec2' })).toThrow('is a table, and not in the format ec2');
    expect(namesIn(read([{ name: 'a' }], { format: 'netbox' }))).toEqual([]);
  });
});
