import { execFileSync } from 'node:child_process';
import { describe, expect, it, onTestFinished } from 'vitest';
import { absenceFrom } from '../../lib/inventory/listing.ts';
import { listSource } from '../../lib/inventory/pull.ts';
import { webhookEvents } from '../../lib/inventory/sources/netbox/webhook.ts';
import { sourceSpecSchema } from '../../lib/model/api/source.ts';
import { device, related, startNetbox, virtualMachine, webhookBody } from '../support/netbox.ts';

async function netboxWith(count, options = {}) {
  const netbox = await startNetbox({ maxPageSize: 3, ...options });
  onTestFinished(netbox.stop);
  netbox.devices = Array.from({ length: count }, (_, index) => device(index + 1, `w-${index + 1}`));
  return netbox;
}

function list(
  netbox,
  { pull = {}, secret = netbox.token, signal = AbortSignal.timeout(20_000), ...spec } = {},
) {
  const source = sourceSpecSchema.parse({
    type: 'netbox',
    pull: { url: netbox.url, tokenSecret: 'nb', ...pull },
    ...spec,
  });
  return listSource(source, { readSecret: async (id) => ({ nb: secret })[id], signal });
}

const idsIn = ({ listing }) => listing.machines.map(({ id }) => id).sort();
const isSecondPage = (url) => url.searchParams.get('offset') === '3';

it('lists devices and virtual machines over many pages', async () => {
  const netbox = await netboxWith(7);
  netbox.virtualMachines = [virtualMachine(1, 'vm-a')];
  expect(idsIn(await list(netbox))).toEqual([1, 2, 3, 4, 5, 6, 7].map((id) => `device-${id}`).concat('vm-1'));
});

it('shows a change and a deletion whose webhooks were lost', async () => {
  const netbox = await netboxWith(2);
  const { events } = webhookEvents(
    webhookBody('created', netbox.devices[0]),
    'nb',
    sourceSpecSchema.parse({}),
  );
  netbox.devices = [{ ...netbox.devices[0], role: related('gpu') }];

  const { listing, confirmGone } = await list(netbox);
  expect(listing.machines).toEqual([{ ...events[0].machine, roles: ['gpu'] }]);
  expect(await confirmGone(['device-2'])).toEqual(['device-2']);
});

it("is dated by NetBox's clock, before the first page is read", async () => {
  const netbox = await netboxWith(4);
  const dateOf = (request) => new Date(Date.UTC(2020, 0, 1, 0, 0, request)).toUTCString();
  netbox.intercept = (_url, body) => ({ headers: { date: dateOf(netbox.requests.length) }, body });
  expect((await list(netbox)).startedAt).toBe('2020-01-01T00:00:01.000Z');
  expect(netbox.requests[0].searchParams.get('limit')).toBe('1');
});

it('asks only for the objects and records that the source wants', async () => {
  const netbox = await netboxWith(2);
  netbox.devices.push(device(3, 'sw-1', { role: 'switch' }));
  netbox.virtualMachines = [virtualMachine(1, 'vm-a')];
  const snapshot = await list(netbox, {
    objects: ['device'],
    pull: { url: `${netbox.url}/api/`, query: { role: 'switch' } },
  });
  expect(idsIn(snapshot)).toEqual(['device-3']);
});

it('asks for config contexts only when the Source maps them', async () => {
  const netbox = await netboxWith(0);
  netbox.devices = [device(1, 'w-1', { config_context: { pods: 150 } })];
  await list(netbox);
  expect(netbox.requests.at(-1).searchParams.get('exclude')).toBe('config_context');
  const { listing } = await list(netbox, { fields: { attributes: { pods: 'record.config_context.pods' } } });
  expect(listing.machines[0].attributes.pods).toBe('150');
});

it('proves no machine gone once the custom field that the filter tests has been renamed', async () => {
  const netbox = await netboxWith(0);
  netbox.devices = [device(1, 'w-1', { custom_fields: { renamed: 'edge' } })];
  const { listing } = await list(netbox, { filter: { attributes: { k8s: '*' } } });
  expect(listing.rejected).toEqual([{ message: expect.stringContaining('attributes.k8s') }]);
  expect(absenceFrom(listing)('device-1')).toBe(false);
});

it('lists Nautobot, and confirms deletions by UUID', async () => {
  const uuid = (n) => `0000000${n}-aaaa-4bbb-8ccc-dddddddddddd`;
  const netbox = await netboxWith(0, { isNautobot: true });
  netbox.devices = [1, 2, 3, 4].map((n) =>
    device(uuid(n), `w-${n}`, { role: 'GPU Worker', config_context: { pods: n } }),
  );
  const fields = { attributes: { pods: 'record.config_context.pods' } };
  const { listing, confirmGone } = await list(netbox, { type: 'nautobot', fields });
  expect(listing).toMatchObject({ machines: { length: 4 }, rejected: [] });
  expect(listing.machines[0]).toMatchObject({
    id: `device-${uuid(1)}`,
    roles: ['gpu-worker'],
    state: 'active',
    zone: 'fra',
    attributes: { pods: '1' },
  });
  expect(await confirmGone([`device-${uuid(1)}`, `device-${uuid(9)}`])).toEqual([`device-${uuid(9)}`]);
});

describe('while records shift between pages', () => {
  it('skips none when an earlier one is deleted', async () => {
    const netbox = await netboxWith(7);
    netbox.intercept = (url) => {
      if (url.searchParams.get('offset') === '0' && netbox.devices.length === 7) netbox.devices.splice(0, 2);
    };
    expect(idsIn(await list(netbox))).toHaveLength(7);
  });

  it.each([
    ['by id', {}, ['device-4', 'device-99']],
    ['by a second listing, when ids are mapped', { fields: { id: 'name' } }, ['w-4', 'w-99']],
  ])('does not take a skipped one for gone: %s', async (_how, spec, [skipped, gone]) => {
    const netbox = await netboxWith(7);
    netbox.intercept = (url) => {
      if (url.searchParams.get('offset') !== '0' || netbox.devices[0].id !== 1) return;
      netbox.devices = [...netbox.devices.slice(1), device(8, 'w-8')];
    };
    const snapshot = await list(netbox, spec);
    expect(idsIn(snapshot)).not.toContain(skipped);
    expect(await snapshot.confirmGone([skipped, gone])).toEqual([gone]);
  });
});

it('confirms a record that no longer counts as gone, but not a bad one', async () => {
  const netbox = await netboxWith(0);
  netbox.devices = [device(1, 'w-1', { status: 'offline' }), device(2, null)];
  const { listing, confirmGone } = await list(netbox, { filter: { states: 'active' } });
  expect(listing.rejected).toEqual([{ id: 'device-2', message: 'device-2: name: is required' }]);
  expect(await confirmGone(['device-1', 'device-2'])).toEqual(['device-1']);
});

it('rejects records that a mapping gives the same id', async () => {
  const netbox = await netboxWith(2);
  netbox.virtualMachines = [virtualMachine(9, 'w-1')];
  const snapshot = await list(netbox, { fields: { id: 'name' } });
  expect(idsIn(snapshot)).toEqual(['w-2']);
  expect(snapshot.listing.rejected[0].message).toBe('device-1: duplicate id "w-1": device-1, vm-9');
});

it.each([
  ['a 500', () => ({ status: 500, body: '<h1>Oops</h1>' }), 'answered 500 "Internal Server Error"'],
  [
    'a refused filter',
    () => ({ status: 400, body: { role: ['Select a valid choice.'] } }),
    'Select a valid choice',
  ],
  ['a login page', () => ({ body: '<form>' }), 'not a page of the NetBox API'],
  ['without a count', (page) => ({ body: { ...page, count: null } }), 'not a page of the NetBox API'],
  ['an early end', (page) => ({ body: { ...page, next: null } }), 'gave 6 of 7 records'],
  ['nothing', (page) => ({ body: { ...page, results: [] } }), 'gave 3 of 7 records'],
])('fails when the second page is %s', async (_what, answer, message) => {
  const netbox = await netboxWith(7);
  netbox.intercept = (url, page) => (isSecondPage(url) ? answer(page) : undefined);
  await expect(list(netbox)).rejects.toThrow(message);
});

it('tries again after a passing failure', async () => {
  const netbox = await netboxWith(7);
  const failures = [{ status: 429, headers: { 'retry-after': '1' } }, { status: 502 }];
  netbox.intercept = (url) => (isSecondPage(url) ? failures.shift() : undefined);
  expect(idsIn(await list(netbox))).toHaveLength(7);
});

it('stops waiting when told to', async () => {
  const netbox = await netboxWith(1);
  netbox.intercept = () => new Promise(() => {});
  await expect(list(netbox, { signal: AbortSignal.timeout(100) })).rejects.toThrow('aborted');
});

describe('the token', () => {
  it('may be of either version, bare or in JSON', async () => {
    const netbox = await netboxWith(1, { token: 'nbt_key.value' });
    expect(idsIn(await list(netbox, { secret: '{"token": "nbt_key.value"}\n' }))).toEqual(['device-1']);
    await expect(list(netbox, { secret: 'wrong' })).rejects.toThrow('answered 403 "Invalid token"');
    await expect(list(netbox, { secret: '{"user": "x"}' })).rejects.toThrow('must hold a NetBox token');
  });

  it('follows neither a link nor a redirect to another server', async () => {
    const [netbox, other] = [await netboxWith(7), await netboxWith(0)];
    const elsewhere = `${other.url}/api/dcim/devices/`;
    netbox.intercept = (_url, page) => ({ body: { ...page, next: page.next && elsewhere } });
    expect(idsIn(await list(netbox))).toHaveLength(7);
    netbox.intercept = () => ({ status: 302, headers: { location: elsewhere } });
    await expect(list(netbox)).rejects.toThrow('redirects to');
    expect(other.requests).toEqual([]);
  });

  it('is kept out of errors', async () => {
    const netbox = await netboxWith(1);
    netbox.intercept = () => ({ status: 403, body: { detail: `${netbox.token} has expired` } });
    await expect(list(netbox)).rejects.toThrow('answered 403 "[token] has expired"');
  });
});

it('trusts a private authority only through caBundle', async () => {
  const request =
    'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout - -subj /CN=netbox';
  const pem = execFileSync('openssl', [...request.split(' '), '-addext', 'subjectAltName=IP:127.0.0.1'], {
    stdio: 'pipe',
    encoding: 'utf8',
  });
  const cert = pem.slice(pem.indexOf('-----BEGIN CERTIFICATE'));
  const netbox = await netboxWith(1, { tls: { key: pem, cert } });
  await expect(list(netbox)).rejects.toThrow('self-signed certificate');
  expect(idsIn(await list(netbox, { caBundle: cert }))).toEqual(['device-1']);
});
