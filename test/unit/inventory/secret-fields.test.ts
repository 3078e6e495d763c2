import { expect, it, vi } from 'vitest';
import { redact } from '../../../lib/inventory/redact.ts';
import { configOf, names, source, upsert } from '../../support/documents.ts';
import { exportOf } from '../../support/netbox-export.ts';
import { device } from '../../support/netbox.ts';
import { Simulation } from '../../support/simulation/simulation.ts';
import { read, readWhole } from './support.ts';

const SECRET = 'do-not-copy';
const instance = { InstanceId: 'i-1', Placement: {}, Tags: [{ Key: 'bmc_password', Value: SECRET }] };

it.each([
  ['a table', `hostname,BMC Password\na,${SECRET}`],
  ['a cell of attributes', `name,attributes\na,bmc_password=${SECRET}`],
  ['JSON', [{ name: 'a', attributes: { bmc_password: SECRET } }]],
  ['a label', [{ name: 'a', labels: { 'example.com/bmc_password': SECRET } }]],
  ['a saved event', upsert({ name: 'a', attributes: { bmc_password: SECRET } })],
  ['a custom field', [device(1, 'a', { custom_fields: { bmc_password: SECRET } })]],
  ['a JSON custom field', [device(1, 'a', { custom_fields: { oob: { user: 'x', bmc_password: SECRET } } })]],
  ['an export', exportOf([device(1, 'a', { custom_fields: { oob: { bmc_password: SECRET } } })])],
  ['an EC2 tag', [instance]],
  ['foreign records', { hosts: [{ name: 'a', bmc_password: SECRET }] }, { records: 'hosts' }],
  ['a whole map', [{ name: 'a', oob: { bmc_password: SECRET } }], { fields: { attributes: 'record.oob' } }],
])('leaves a password out of %s, and says so', (_what, content, spec = {}) => {
  const listing = readWhole(content, spec);
  expect(listing.machines).toHaveLength(1);
  expect(JSON.stringify(listing)).not.toContain(SECRET);
  expect(listing.warnings).toEqual([expect.stringMatching(/look like secrets.*bmc_password$/)]);
});

it('tells secrets from facts with similar names', () => {
  const secrets = [
    'ipmiPwd',
    'API-Key',
    'join_token',
    'client_secret',
    'ssh_key',
    'rootpassword',
    'snmp_community',
    'rootpw',
    'tls_key',
    'passwordhash',
  ];
  const facts = ['partition_key', 'bypass', 'secretary', 'tokenizer', 'compass', 'keyboard'];
  const attributes = {
    ...Object.fromEntries([...secrets, ...facts].map((name) => [name, 'x'])),
    has_token: true,
  };
  const [machine] = read([{ name: 'a', attributes, labels: { 'example.com/secret-store': 'csi' } }]).machines;
  expect(Object.keys({ ...machine.attributes, ...machine.labels })).toEqual([
    ...facts,
    'has_token',
    'example.com/secret-store',
  ]);
});

it.each([
  `{"user": "x", "password": "${SECRET}"}`,
  `{'api_key': '${SECRET}'}`,
  `--debug --token=${SECRET}`,
  `https://root:${SECRET}@bmc.example.com`,
])('leaves out an attribute that holds %s, unless a Source maps it', (oob) => {
  const records = [{ name: 'a', attributes: { oob } }];
  const { machines, warnings } = readWhole(records);
  expect([machines[0].attributes, warnings]).toEqual([{}, [expect.stringMatching(/secrets.*: oob$/)]]);
  const fields = { attributes: { oob: 'attributes.oob' } };
  expect(read(records, { fields }).machines[0].attributes).toEqual({ oob });
});

it.each([
  '{"has_token": true, "password": ""}',
  'https://bmc.example.com:443/a@b',
  'example.com/secret-store=csi,bypass=1',
  'vault-secrets:1.2',
])('keeps an attribute that holds %s', (note) => {
  expect(read([{ name: 'a', attributes: { note } }]).machines[0].attributes).toEqual({ note });
});

it('keeps one that a Source maps by name', () => {
  const fields = { attributes: { token: 'attributes.token' } };
  expect(readWhole('name,token\na,ring-4', { fields })).toMatchObject({
    machines: [{ attributes: { token: 'ring-4' } }],
    warnings: [],
  });
});

it('quotes none in a message about bad input', () => {
  expect(JSON.stringify(read(`name,password\na,half,${SECRET}`).rejected)).toMatch(/the text in column 3/);
  expect(read(`name,attributes\na,password=${SECRET}; oops`).rejected).toEqual([
    { id: 'a', message: 'f:2: attributes: expected a map, found "password=…; oops"' },
  ]);
  for (const start of '*!')
    expect(() => read(`- name: a\n  password: ${start}${SECRET}`)).toThrow(
      /^f:\d: invalid YAML: [a-z ]+; quote a value that starts with \* or !$/,
    );
  expect(() => read(`[{"name": "a", "password": ${SECRET}}]`)).toThrow(
    /^f:1: invalid JSON: expected a value$/,
  );
});

it('stores none from an event', async () => {
  const sim = await Simulation.start();
  await sim.send(upsert({ name: 'a', attributes: { site: 'fra', bmc_password: SECRET } }));
  expect((await sim.deployment.inventory.record('default', 'a')).machine.attributes).toEqual({ site: 'fra' });
  expect(sim.logs).toContainEqual(expect.objectContaining({ level: 'WARN', field: 'bmc_password' }));
});

it('sets none aside, in the body or in the reason', async () => {
  const sim = await Simulation.start();
  const event = upsert({ name: 'a', rols: [], attributes: { site: 'fra', bmc_password: SECRET } });
  const bodies = [
    JSON.stringify(event),
    JSON.stringify({ specversion: '1.0', data_base64: btoa(JSON.stringify(event)) }),
    JSON.stringify(event).slice(0, -1),
    JSON.stringify(event).replace(`"${SECRET}"`, SECRET),
    JSON.stringify(upsert({ name: 'a', zone: 'fra', attributes: `password=${SECRET}` })),
    JSON.stringify(upsert({ name: 'a', zone: 'fra', args: [`--token=${SECRET}`] })),
    JSON.stringify({ specversion: '1.0', authToken: SECRET, data: { zone: 'fra' } }),
    JSON.stringify({ ...instance, zone: 'fra' }),
    `zone: fra\npassword: ${SECRET}`,
    `fra,password\na,${SECRET}`,
  ];
  await sim.deployment.queues.sendEvents(bodies.map((body) => ({ body })));
  await sim.send(upsert({ name: 'b' }));
  const letters = sim.queues.deadLetters.map((letter) => JSON.stringify(letter));
  expect(letters).toEqual(bodies.map(() => expect.stringContaining('fra')));
  expect(JSON.stringify([letters, sim.logs])).not.toContain(SECRET.slice(0, 6));
});

it('sends none on with the events that it had no time for', async () => {
  const sim = await Simulation.start();
  sim.workingTime.ingest = 10;
  sim.items.onPut = () => void sim.clock.advance(1);
  await sim.enqueue(names(60).map((name) => upsert({ name, attributes: { bmc_password: SECRET } })));
  await sim.ingest(1);
  expect(sim.queues.events).toHaveLength(1);
  expect(JSON.stringify(sim.queues)).not.toContain(SECRET);
  await sim.ingest();
  expect((await sim.deployment.inventory.records('default')).size).toBe(60);
});

it('puts none on the timeline when a stored record loses it', async () => {
  const sim = await Simulation.start('fra');
  const event = (rack) => upsert({ name: 'a', cluster: 'fra', rack, attributes: { token: SECRET } });
  await sim.push(source('default', { fields: { attributes: { token: 'attributes.token' } } }));
  await sim.send(event('r1'));
  await sim.push();
  const add = vi.spyOn(sim.deployment.journal, 'add');
  await sim.send(event('r2'));
  expect(add.mock.calls.flatMap(([, { details = [] }]) => details)).toEqual(['default/a: rack "r1" -> "r2"']);
});

it('keeps in a message what its machine would keep', () => {
  const machine = {
    name: 'a',
    attributes: { token: 'ring-4' },
    labels: { 'example.com/secret-store': 'csi' },
  };
  const body = JSON.stringify(upsert(machine), null, 2);
  const config = configOf(source('default', { fields: { attributes: { token: 'attributes.token' } } }));
  expect(redact(body, config)).toBe(body);
  expect(JSON.parse(redact(body, configOf())).machine).toEqual({ ...machine, attributes: {} });
});

it('leaves an attribute that holds one out of a message, as it does out of a machine', () => {
  const body = JSON.stringify(upsert({ name: 'a', attributes: { site: 'fra', args: `--token=${SECRET}` } }));
  expect(JSON.parse(redact(body, configOf())).machine.attributes).toEqual({ site: 'fra' });
});

it('does not make a bad event good by taking a whole field from it', () => {
  const body = JSON.stringify(upsert({ name: 'a', attributes: `site=fra,password=${SECRET}` }));
  const mapping = source('default', { fields: { zone: 'attributes.site' } });
  for (const config of [configOf(), configOf(mapping)])
    expect(JSON.parse(redact(body, config)).machine.attributes).toBe('site=fra,password=…');
});
