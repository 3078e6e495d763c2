import { expect, it } from 'vitest';
import { upsert } from '../../support/documents.ts';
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

it('keeps one that a Source maps by name', () => {
  const fields = { attributes: { token: 'attributes.token' } };
  expect(readWhole('name,token\na,ring-4', { fields })).toMatchObject({
    machines: [{ attributes: { token: 'ring-4' } }],
    warnings: [],
  });
});

it('quotes none in a message about bad input', () => {
  expect(JSON.stringify(read(`name,password\na,half,${SECRET}`).rejected)).toMatch(/the text in column 3/);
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
