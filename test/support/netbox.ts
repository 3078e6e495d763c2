// Objects as untidy as NetBox's own, and a local server that pages, filters and fails as its REST API does.
import { createHmac } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { listenOnLoopback, LOOPBACK } from '../../lib/local/daemon.ts';

const nested = (path, name, display = name) => ({
  id: 1,
  url: `/api/${path}/1/`,
  display,
  name,
  description: '',
});

export const related = (slug, name = slug) => ({ ...nested('dcim/sites', name), slug });

/** A rack shows its facility id, and a device its asset tag. Neither has a slug. */
export const rack = (name, facilityId?) =>
  nested('dcim/racks', name, facilityId && `${name} (${facilityId})`);
export const host = (name, assetTag?) => nested('dcim/devices', name, assetTag && `${name} (${assetTag})`);

function machineObject(path, id, name, { role = 'worker', status = 'active', cluster = undefined, ...rest }) {
  return {
    id,
    url: `/api/${path}/${id}/`,
    display: rest.asset_tag ? `${name} (${rest.asset_tag})` : name,
    name,
    role: related(role),
    status: { value: status, label: status[0].toUpperCase() + status.slice(1) },
    cluster: cluster ? nested('virtualization/clusters', cluster) : null,
    site: related('fra'),
    ...{ tenant: null, platform: null, primary_ip: null, primary_ip4: null, primary_ip6: null, owner: null },
    serial: '',
    config_context: {},
    tags: [],
    custom_fields: {},
    ...rest,
  };
}

export function device(id, name, fields = {}) {
  const device_type = { id: 1, display: 'R750', model: 'R750', manufacturer: related('dell') };
  const own = { device_type, location: null, rack: null, position: null, asset_tag: null };
  return machineObject('dcim/devices', id, name, { ...own, ...fields });
}

export function virtualMachine(id, name, fields = {}) {
  const own = { virtual_machine_type: null, device: null, vcpus: 4, memory: null, disk: null };
  return machineObject('virtualization/virtual-machines', id, name, { ...own, ...fields });
}

export function webhookBody(event, data, timestamp = new Date().toISOString()) {
  const type = data.url.includes('/devices/') ? 'dcim.device' : 'virtualization.virtualmachine';
  const { config_context, ...sent } = data;
  return { event, timestamp, object_type: type, username: 'ops', data: sent, snapshots: {} };
}

/** The value of X-Hook-Signature. */
export const sign = (body, secret) => createHmac('sha512', secret).update(body).digest('hex');

const FILTERS = {
  id: (object) => String(object.id),
  role: (object) => object.role?.slug,
  status: (object) => object.status.value,
};

const PARAMETERS = [...Object.keys(FILTERS), 'limit', 'offset', 'sort', 'depth', 'include'];

/** Nautobot has no slugs and no sites, and without `depth` no names of related objects either. */
function asNautobot({ site, config_context, role, status, ...object }, query) {
  const shown = (name) => ({
    id: 'c0ffee',
    url: '/api/extras/x/c0ffee/',
    ...(query.has('depth') && { name }),
  });
  const context = query.get('include') === 'config_context' && { config_context };
  return {
    ...object,
    ...context,
    role: shown(role.name),
    status: shown(status.label),
    location: shown(site.name),
  };
}

const asNetbox = ({ config_context, ...object }, query) =>
  query.get('exclude') === 'config_context' ? object : { ...object, config_context };

function pageOf(objects, url, maxPageSize, isNautobot) {
  const query = url.searchParams;
  const matching = objects
    .filter((object) =>
      Object.entries(FILTERS).every(
        ([name, of]) => !query.has(name) || query.getAll(name).includes(of(object)),
      ),
    )
    .sort((a, b) => (query.get('ordering') === 'id' ? a.id - b.id : String(a.name).localeCompare(b.name)));
  const limit = Math.min(Number(query.get('limit') ?? 50) || maxPageSize, maxPageSize);
  const offset = Number(query.get('offset') ?? 0);
  const link = (to) => {
    const target = new URL(url);
    target.searchParams.set('limit', String(limit));
    target.searchParams.set('offset', String(to));
    return target.href;
  };
  return {
    count: matching.length,
    next: offset + limit < matching.length ? link(offset + limit) : null,
    previous: offset > 0 ? link(Math.max(0, offset - limit)) : null,
    results: matching
      .slice(offset, offset + limit)
      .map((one) => (isNautobot ? asNautobot : asNetbox)(one, query)),
  };
}

/**
 * Change `devices` and `virtualMachines` at will. `intercept(url, page)` sees each page before it is sent,
 * and may answer in its place with `{ status, headers, body }`.
 */
export async function startNetbox({
  token = 'f00d'.repeat(10),
  maxPageSize = 1000,
  tls = undefined,
  isNautobot = false,
} = {}) {
  const answer = async (request) => {
    const url = new URL(request.url, netbox.url);
    netbox.requests.push(url);
    const lists = {
      '/api/dcim/devices/': netbox.devices,
      '/api/virtualization/virtual-machines/': netbox.virtualMachines,
    };
    if (!lists[url.pathname]) return { status: 404, body: '<h1>Page Not Found</h1>' };
    const expected = `${token.startsWith('nbt_') ? 'Bearer' : 'Token'} ${token}`;
    if (request.headers.authorization !== expected) return { status: 403, body: { detail: 'Invalid token' } };
    const unknown = isNautobot && [...url.searchParams.keys()].find((name) => !PARAMETERS.includes(name));
    if (unknown) return { status: 400, body: { [unknown]: ['Unknown filter field'] } };
    const page = pageOf(lists[url.pathname], url, maxPageSize, isNautobot);
    return (await netbox.intercept?.(url, page)) ?? { body: page };
  };
  const serve = async (request, response) => {
    const { status = 200, headers = {}, body = '' } = await answer(request);
    const isText = typeof body === 'string';
    response.writeHead(status, { 'content-type': isText ? 'text/html' : 'application/json', ...headers });
    response.end(isText ? body : JSON.stringify(body));
  };
  const server = tls ? https.createServer(tls, serve) : http.createServer(serve);
  const netbox = {
    url: `${tls ? 'https' : 'http'}://${LOOPBACK}:${await listenOnLoopback(server)}`,
    token,
    devices: [],
    virtualMachines: [],
    requests: [],
    intercept: undefined,
    async stop() {
      server.close().closeAllConnections();
      await once(server, 'close');
    },
  };
  return netbox;
}
