import { describe, expect, it } from 'vitest';
import {
  hasValidSignature,
  isWebhookBody,
  webhookEvents,
} from '../../../lib/inventory/sources/netbox/webhook.ts';
import { eventSchema } from '../../../lib/model/api/event.ts';
import { device, related, sign, virtualMachine, webhookBody } from '../../support/netbox.ts';
import { fixture, machine, namesIn, read, sourceWith } from './support.ts';

const PAGE = JSON.parse(fixture('netbox-page.json'));
const TIME = '2026-03-02T09:15:00.223344+00:00';
const receive = (body, spec = {}) => webhookEvents(body, 'nb', sourceWith(spec));

const WORKER = machine('w-1', {
  id: 'device-12',
  cluster: 'edge-fra',
  roles: ['gpu-worker'],
  state: 'active',
  zone: 'fra-1',
  rack: 'R7',
  addresses: ['10.0.0.7', '2001:db8::7'],
  attributes: {
    object: 'device',
    site: 'fra-1',
    tenant: 'search',
    manufacturer: 'dell',
    model: 'PowerEdge R750',
    serial: '007',
    position: '14',
    tags: 'fast-disk,kubernetes',
    gpu_count: '8',
    spot: 'false',
    tier: 'gold',
  },
});

it('gives the same machine from an API page, an export and a webhook', () => {
  const fromPage = read(fixture('netbox-page.json'));
  expect(fromPage).toEqual({
    machines: [WORKER, expect.objectContaining({ id: 'device-13' })],
    deleted: [],
    rejected: [],
  });
  expect(read(fixture('netbox-export.csv'))).toEqual(fromPage);
  expect(receive(webhookBody('updated', PAGE.results[0], TIME)).events).toEqual([
    { type: 'machine.upserted', source: 'nb', time: TIME, machine: WORKER },
  ]);
});

describe('files', () => {
  it('reads the default exports, where the name is the only identity', () => {
    const devices =
      'Name,Status,Tenant,Site,Location,Rack,Role,Manufacturer,Type,IP Address\nw-1,Active,,FRA,,R7,K8s Worker,Dell,R750,10.0.0.7/24';
    expect(read(devices).machines).toMatchObject([
      { id: 'w-1', roles: ['k8s-worker'], addresses: ['10.0.0.7'] },
    ]);
    const vms =
      'ID,Name,Status,Site,Cluster,Role,Tenant,VCPUs,Memory (MB)\n3,cp-1,Active,FRA,edge,,,4.00,8192';
    expect(read(vms).machines).toMatchObject([
      { id: 'vm-3', roles: [], attributes: { vcpus: '4', memory: '8192' } },
    ]);
  });

  it('reads an export that a spreadsheet has saved again', () => {
    const text = 'ID;Name;Status;Site;Tenant;Type;Position;Spot\n12,0;a;Active;Zürich;;R750;14,5;FALSE';
    expect(read(text).machines).toMatchObject([
      { id: 'device-12', zone: 'zurich', attributes: { position: '14.5', spot: 'false' } },
    ]);
  });

  it('takes no identity from a page of other objects', () => {
    const page = { count: 1, results: [{ id: 1, url: '/api/dcim/sites/1/', name: 'fra' }] };
    expect(read(page).rejected).toEqual([{ message: 'f:4: is neither a device nor a virtual machine' }]);
  });

  it('tells an export with a custom field "Zone" from a table of our own', () => {
    expect(read(fixture('netbox-export.csv').replace('Tier', 'Zone')).machines[0]).toMatchObject({
      id: 'device-12',
      attributes: { zone: 'gold' },
    });
    expect(read('id,name,status,site,type,tags,zone\n12,a,up,fra,x,y,z').machines[0]).toMatchObject({
      id: '12',
      zone: 'z',
    });
  });

  it('does not guess whether numbered rows are devices', () => {
    const text = 'ID,Name,Status,Site,Tenant,Tags\n3,a,Active,FRA,,';
    expect(() => read(text)).toThrow('f:1: cannot tell devices from virtual machines');
    expect(read(text, { objects: ['vm'] }).machines[0].id).toBe('vm-3');
  });

  it('does not let one page pass for the whole inventory', () => {
    const [first, second] = PAGE.results.map((object) => JSON.stringify({ count: 2, results: [object] }));
    expect(read(first).rejected).toEqual([{ message: 'f:1: holds 1 of 2 records; add the other pages' }]);
    expect(read(first + second)).toMatchObject({ machines: { length: 2 }, rejected: [] });
  });

  it.each([
    [{ id: 1, url: '/api/dcim/devices/1/', name: 'a' }, 'without "brief"'],
    [{ ...device(1, 'a'), role: { id: 'x', url: '/api/extras/roles/x/' } }, 'depth=1'],
  ])('rejects a record without its details', (object, advice) => {
    expect(read([object]).rejected).toEqual([{ id: 'device-1', message: expect.stringContaining(advice) }]);
  });

  it('keeps the newest of saved webhooks, to the microsecond', () => {
    const at = (microseconds) => `2026-03-02T09:15:00.00000${microseconds}Z`;
    const listing = read([
      webhookBody('updated', device(1, 'new'), at(2)),
      webhookBody('deleted', device(1, 'old'), at(1)),
      webhookBody('deleted', virtualMachine(1, 'vm'), at(1)),
      { event: 'created', timestamp: at(3), model: 'site', data: { id: 1, name: 'fra' } },
    ]);
    expect([namesIn(listing), listing.deleted, listing.rejected]).toEqual([['new'], ['vm-1'], []]);
  });
});

describe('a webhook', () => {
  it('may come from NetBox 3', () => {
    const [event] = receive(JSON.parse(fixture('netbox-3-vm-webhook.json'))).events;
    expect(eventSchema.parse(event)).toMatchObject({
      time: TIME,
      machine: {
        id: 'vm-12',
        host: 'hv-12',
        state: 'staged',
        roles: ['control-plane'],
        addresses: ['10.0.1.2'],
      },
    });
    const old = { ...device(1, 'a'), role: undefined, device_role: related('gpu') };
    expect(receive(webhookBody('created', old, '2026-03-02 09:15:00.5')).events).toMatchObject([
      { time: '2026-03-02T09:15:00.5Z', machine: { roles: ['gpu'] } },
    ]);
  });

  it('may come from Nautobot', () => {
    const { events } = receive(JSON.parse(fixture('nautobot-webhook.json')), {
      fields: { pool: 'attributes.pool' },
    });
    expect(events[0].machine).toMatchObject({
      id: 'device-5d0c1c1e-7a53-4be0-9d55-0f6f4f2a9b10',
      state: 'active',
      roles: ['storage-node'],
      zone: 'ams-2',
      pool: 'ceph',
    });
  });

  it('deletes a record that is gone or has stopped counting', () => {
    const deletion = {
      kind: 'events',
      events: [{ type: 'machine.deleted', source: 'nb', time: TIME, id: 'device-1' }],
    };
    const [offline, spec] = [device(1, 'a', { status: 'offline' }), { filter: { states: 'active' } }];
    expect(receive(webhookBody('deleted', device(1, null), TIME))).toEqual(deletion);
    expect(receive(webhookBody('updated', offline, TIME), spec)).toEqual(deletion);
    expect(receive(webhookBody('created', offline, TIME), spec).kind).toBe('ignored');
  });

  it('is ignored when it is about another kind of object', () => {
    const body = webhookBody('created', device(1, 'a'));
    expect(receive({ ...body, object_type: 'dcim.site' })).toEqual({
      kind: 'ignored',
      reason: expect.stringContaining('dcim.site'),
    });
    expect(receive(body, { objects: ['vm'] }).kind).toBe('ignored');
  });

  const pull = { url: 'https://netbox.example.com', tokenSecret: 's' };

  it.each([
    ['updated', 'dcim.rack', 'pull'],
    ['updated', 'site', 'pull'],
    ['created', 'extras.configcontext', 'pull'],
    ['created', 'dcim.rack', 'ignored'],
    ['updated', 'dcim.cable', 'ignored'],
  ])('that says %s of a %s gives a source with pull: %s', (event, object_type, kind) => {
    const body = { event, object_type, timestamp: TIME, data: { id: 2, name: 'R10' } };
    expect([receive(body, { type: 'netbox', pull }).kind, receive(body).kind]).toEqual([kind, 'ignored']);
  });

  it('does not strip a machine of what only the API tells', () => {
    const body = webhookBody('updated', device(1, 'a', { config_context: { pods: 150 } }));
    const spec = { type: 'netbox', fields: { attributes: { pods: 'record.config_context.pods' } } };
    expect(receive(body, { ...spec, pull })).toEqual({ kind: 'pull' });
    expect(receive(body, spec)).toEqual({
      kind: 'rejected',
      reason: expect.stringContaining('config_context'),
    });
  });

  it('deletes for an empty field that the filter tests, and not for an absent one', () => {
    const kindWith = (fields, attributes) =>
      receive(webhookBody('updated', device(1, 'a', fields)), { filter: { attributes } }).kind;
    expect(kindWith({ custom_fields: { k8s: null } }, { k8s: '*' })).toBe('events');
    expect(kindWith({ custom_fields: { renamed: 'x' } }, { k8s: '*' })).toBe('ignored');
    const { tags, ...cut } = device(1, 'a');
    expect(receive(webhookBody('updated', cut), { filter: { attributes: { tags: 'k8s' } } }).kind).toBe(
      'rejected',
    );
  });

  it('follows a rename under the same id', () => {
    expect(receive(webhookBody('updated', device(3, 'w-4'))).events).toMatchObject([
      { machine: { id: 'device-3', name: 'w-4' } },
    ]);
  });

  const valid = webhookBody('updated', device(1, 'a'));
  const deep = JSON.parse('['.repeat(50_000) + ']'.repeat(50_000));
  it.each([
    ['body template', { text: 'hello' }, {}],
    ['timestamp', { ...valid, timestamp: 'yesterday' }, {}],
    ['event: expected one of', { ...valid, event: 'moved' }, {}],
    ['id: is required', webhookBody('updated', device(undefined, 'a')), {}],
    ['name: is required', webhookBody('updated', device(1, null)), {}],
    ['nested', webhookBody('updated', device(1, 'a', { custom_fields: { deep } })), {}],
    ['takes no webhooks', valid, { webhook: { enabled: false } }],
  ])('is rejected with a reason: %s', (reason, body, spec) => {
    expect(receive(body, spec)).toEqual({ kind: 'rejected', reason: expect.stringContaining(reason) });
  });

  it('is told from a native event', () => {
    expect([valid, { type: 'machine.deleted', id: 'a' }, null].map(isWebhookBody)).toEqual([
      true,
      false,
      false,
    ]);
  });

  it('needs the signature of exactly its bytes', () => {
    const body = Buffer.from('{"name": "Zürich"}');
    expect(hasValidSignature(body, sign(body, 's3'), 's3')).toBe(true);
    for (const wrong of [
      undefined,
      '',
      sign(body, 'other'),
      sign(`${body} `, 's3'),
      `${sign(body, 's3')}zz`,
    ]) {
      expect(hasValidSignature(body, wrong, 's3')).toBe(false);
    }
    expect(hasValidSignature(body, sign(body, ''), '')).toBe(false);
  });
});
