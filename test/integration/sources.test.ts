import { expect, it, onTestFinished } from 'vitest';
import { takeDeadLetters } from '../../lib/aws/dead-letters.ts';
import { configFolder, file } from '../support/cli.ts';
import { deletion, names, role, source, upsert } from '../support/documents.ts';
import { eventually } from '../support/eventually.ts';
import { useFleet } from '../support/fleet.ts';
import { exportOf, pageOf } from '../support/netbox-export.ts';
import { device, rack, sign, startNetbox, virtualMachine, webhookBody } from '../support/netbox.ts';
import { startProxy } from '../support/proxy.ts';

const { clusters, deploy } = useFleet(['fra']);
const inFra = (id, fields = {}) => device(id, `n${id}`, { cluster: 'fra', ...fields });
const hasRole = (name, slug) => clusters.fra.hasLabels(name, { [role(slug)]: '' });

async function call({ env }, body, { secret = env.NODESYNC_WEBHOOK_KEY, path = 'netbox' } = {}) {
  const text = typeof body === 'string' ? body : JSON.stringify(body);
  const headers = { 'X-Hook-Signature': sign(text, secret) };
  return (await fetch(`${env.NODESYNC_WEBHOOK_URL}/${path}`, { method: 'POST', body: text, headers })).status;
}

it('takes signed webhooks to the node, and nothing else', async () => {
  const d = await deploy();
  await clusters.fra.addNode('n1');
  expect(await call(d, webhookBody('created', inFra(1, { role: 'forged' })), { secret: 'wrong' })).toBe(401);
  expect(await call(d, { ...webhookBody('updated', inFra(1)), object_type: 'dcim.rack' })).toBe(200);
  expect(await call(d, 'not json')).toBe(422);
  expect(await call(d, webhookBody('created', inFra(1, { role: 'gpu', description: 'Zürich' })))).toBe(202);
  await hasRole('n1', 'gpu');
  expect(await call(d, webhookBody('deleted', inFra(1)))).toBe(202);
  await clusters.fra.hasLabels('n1', {});
  expect((await takeDeadLetters(d.deployment, 10)).map(({ message }) => message.reason)).toEqual([
    'webhook for netbox: the body is not JSON',
  ]);
});

it('sets aside a webhook for an unknown source, and redrives it as that source', async () => {
  const d = await deploy();
  await clusters.fra.addNode('n1');
  const body = webhookBody('created', inFra(1, { role: 'gpu', custom_fields: { password: 'do-not-copy' } }));
  expect(await call(d, body, { path: 'dc1' })).toBe(422);
  await d.deployment.queues.setAside([{ body: '{"token": "do-not-copy"}' }]);
  expect((await d.cli('redrive', '-o', 'json')).stdout).toMatch(/^(?!.*do-not-copy).*gpu/s);
  await d.push(source('dc1', { type: 'netbox' }), source('dc2', { type: 'netbox' }));
  await d.cli('redrive', '--send');
  await hasRole('n1', 'gpu');
  expect([...(await d.deployment.inventory.records('dc1')).keys()]).toEqual(['device-1']);
});

it('puts no secret on the event queue, from a webhook, a file or a dead letter', async () => {
  const d = await deploy();
  const secret = { password: 'do-not-copy' };
  const worker = (name) => ({ name, cluster: 'fra', roles: ['worker'], attributes: secret });
  await Promise.all(['n1', 'n2', 'n3'].map((name) => clusters.fra.addNode(name)));
  await call(d, webhookBody('created', inFra(1, { role: 'worker', custom_fields: secret })));
  await d.cli('send', '-i', file([worker('n2')]));
  await d.deployment.queues.setAside([{ body: JSON.stringify(upsert(worker('n3'))) }]);
  await d.cli('redrive', '--send');
  for (const name of ['n1', 'n2', 'n3']) await hasRole(name, 'worker');

  // Ingest warns of each secret that reaches it, as this one does.
  await d.send(upsert(worker('n4')));
  await eventually(() => expect(d.logs.filter(({ field }) => field === 'password')).toHaveLength(1));
});

it('sends a saved event under the source that it names', async () => {
  const d = await deploy();
  await Promise.all(['n1', 'n2'].map((name) => clusters.fra.addNode(name)));
  const worker = (name, more?) => upsert({ name, cluster: 'fra', roles: ['worker'] }, more);
  await d.send(worker('n1'));
  await hasRole('n1', 'worker');
  await d.cli('send', '-i', file([deletion('n1', { source: 'cmdb' }), worker('n2', { source: 'cmdb' })]));
  await hasRole('n2', 'worker');
  const { inventory } = d.deployment;
  expect(await inventory.record('cmdb', 'n1')).toMatchObject({ machine: null });
  expect(await inventory.record('default', 'n1')).toMatchObject({ machine: { name: 'n1' } });
});

it('says in a plan that it cannot show a change to a Source', async () => {
  const d = await deploy();
  await d.push(source('nb'));
  const plan = (spec) => d.cli('plan', '-c', configFolder([source('nb', spec)]), '-o', 'markdown');
  expect((await plan({ priority: 1 })).status).toBe(0);
  expect(await plan({ filter: { states: 'activ' } })).toMatchObject({
    status: 1,
    stdout: expect.stringContaining('> Warning: Source nb changes'),
  });
});

it("names in history the delete that gave a node to another source's record", async () => {
  const d = await deploy();
  await clusters.fra.addNode('n1');
  await d.push(source('first', { priority: 1 }));
  const from = (name) => upsert({ name: 'n1', cluster: 'fra', roles: [name] }, { source: name });
  await d.send([from('first'), from('second')]);
  await hasRole('n1', 'first');
  await d.sweep();
  await d.send({
    specversion: '1.0',
    id: 'the-delete',
    type: 't',
    data: deletion('n1', { source: 'first' }),
  });
  await eventually(async () =>
    expect(await d.deployment.history.of('fra', 'n1', 1)).toMatchObject([
      { machine: 'second/n1', event: 'the-delete' },
    ]),
  );
});

it('does not answer 2xx when the event could not be queued', async () => {
  let queues;
  const env = async (usual) => ({
    AWS_ENDPOINT_URL_SQS: (queues = await startProxy(usual.AWS_ENDPOINT_URL_SQS)).url,
  });
  const d = await deploy({ overrides: { env } });
  onTestFinished(queues.stop);
  queues.intercept = () => ({
    status: 200,
    body: { Successful: [], Failed: [{ Id: '0', Code: 'InternalError', SenderFault: false }] },
  });
  expect(await call(d, webhookBody('created', inFra(1)))).toBe(502);
});

async function pulling(count) {
  const netbox = await startNetbox({ maxPageSize: 2 });
  onTestFinished(netbox.stop);
  netbox.devices = names(count).map((_, id) => inFra(id));
  const d = await deploy({ secrets: new Map([['token', netbox.token]]) });
  await Promise.all(names(count).map((name) => clusters.fra.addNode(name)));
  await d.push(source('netbox', { type: 'netbox', pull: { url: netbox.url, tokenSecret: 'token' } }));
  // NetBox dates a listing to the second, so the first one is put well before the next.
  const date = new Date(Date.now() - 60_000).toUTCString();
  netbox.intercept = (_url, body) => ({ body, headers: { date } });
  await d.tick();
  await eventually(async () => expect((await d.status('fra')).inSync).toBe(count));
  netbox.intercept = undefined;
  const pull = () => d.tick({ readAllSources: true });
  return { netbox, d, pull };
}

it('heals a lost update and a lost delete from the NetBox API, without undoing a newer event', async () => {
  const { netbox, d, pull } = await pulling(5);
  netbox.requests.length = 0;
  await d.tick();
  expect(netbox.requests).toEqual([]);

  netbox.devices = [inFra(0, { role: 'lost' }), inFra(2), inFra(3), inFra(4)];
  netbox.intercept = async (url) => {
    if (url.searchParams.get('offset') !== '2') return;
    netbox.intercept = undefined;
    await call(d, webhookBody('updated', inFra(2, { role: 'newer' })));
    await hasRole('n2', 'newer');
  };
  await pull();
  await hasRole('n0', 'lost');
  await clusters.fra.hasLabels('n1', {});
  await d.sweep();
  expect(await clusters.fra.labels('n2')).toEqual({ [role('newer')]: '' });
});

it('reads the source again when a related object changes, and once more for a change during that reading', async () => {
  const { netbox, d } = await pulling(1);
  const rename = (slug) => {
    netbox.devices = [inFra(0, { role: slug })];
    return call(d, { ...webhookBody('updated', inFra(0)), object_type: 'dcim.devicerole' });
  };
  netbox.intercept = async (url) => {
    if (!url.pathname.includes('virtual-machines')) return;
    netbox.intercept = undefined;
    await Promise.all([rename('second'), rename('second')]);
    await eventually(async () => expect((await d.deployment.sources.state('netbox')).isRequested).toBe(true));
  };
  expect(await rename('first')).toBe(202);
  await hasRole('n0', 'second');
  expect(await takeDeadLetters(d.deployment, 10)).toEqual([]);
});

it('sends an export that lacks columns and virtual machines without losing either', async () => {
  const d = await deploy();
  const devices = [inFra(1, { rack: rack('R1') }), inFra(2)];
  await d.cli('send', '-i', file([pageOf(devices), pageOf([virtualMachine(1, 'v1', { cluster: 'fra' })])]));
  const stored = async () =>
    Object.fromEntries(
      [...(await d.deployment.inventory.records('default'))].map(([id, { machine }]) => [id, machine]),
    );
  await eventually(async () => expect(Object.keys(await stored())).toHaveLength(3));
  const before = await stored();

  const view = exportOf(
    [{ ...devices[0], status: { value: 'staged', label: 'Staged' } }],
    (title) => !['ID', 'Rack', 'Cluster'].includes(title),
  );
  const { status, stderr } = await d.cli('send', '-i', file(view), '--prune');
  expect(status).toBe(0);
  expect(stderr).toMatch(
    /as a NetBox export of devices \(--format netbox\).*cannot tell cluster, rack.*lists no virtual machines/s,
  );
  await eventually(async () =>
    expect(await stored()).toEqual({
      ...before,
      'device-1': { ...before['device-1'], state: 'staged' },
      'device-2': null,
    }),
  );
});

it('heals a record that has a version, and leaves it in that order', async () => {
  const { d, pull } = await pulling(1);
  const version = (number, more = {}) =>
    upsert(
      { id: 'device-0', name: 'n0', cluster: 'fra', roles: [`v${number}`] },
      { source: 'netbox', version: number, ...more },
    );
  const pulled = await clusters.fra.labels('n0');
  const body = JSON.stringify(version(1, { force: true }));
  await d.deployment.queues.sendEvents([{ body, sentAt: Date.now() - 30_000 }]);
  await hasRole('n0', 'v1');
  await pull();
  await clusters.fra.hasLabels('n0', pulled);
  await d.send(version(2));
  await hasRole('n0', 'v2');
  expect(await takeDeadLetters(d.deployment, 10)).toEqual([]);
});

it('removes nothing when the source breaks off after a page, and holds when it is empty', async () => {
  const { netbox, d, pull } = await pulling(5);
  const labelled = async () => (await clusters.fra.nodes()).filter(({ metadata }) => metadata.labels).length;
  netbox.intercept = (url) =>
    Number(url.searchParams.get('offset')) > 0 ? { status: 500, body: 'oops' } : undefined;
  await pull();
  await d.sweep();
  expect(await d.cli('status')).toMatchObject({
    status: 1,
    stdout: expect.stringMatching(/Source netbox: read \d+s ago, 5 machines; the last try failed: .*500/),
  });
  expect([await labelled(), (await d.status('fra')).hold]).toEqual([5, null]);

  Object.assign(netbox, { intercept: undefined, devices: [] });
  await pull();
  await eventually(async () => expect((await d.status('fra')).held).toBe(5));
  expect(await labelled()).toBe(5);
});
