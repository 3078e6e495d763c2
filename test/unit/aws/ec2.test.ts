import { describe, expect, it } from 'vitest';
import { listSource } from '../../../lib/inventory/pull.ts';
import { sourceSpecSchema } from '../../../lib/model/api/source.ts';
import { useAws } from '../../support/aws/account.ts';
import { source } from '../../support/documents.ts';
import { MINUTE, SECOND, Simulation } from '../../support/simulation/simulation.ts';

const aws = useAws();
const idOf = (index) => `i-${String(index).padStart(17, '0')}`;
const ID = idOf(0);

const stateChange = (id, state) => ({
  'detail-type': 'EC2 Instance State-change Notification',
  region: 'us-east-1',
  detail: { 'instance-id': id, state },
});
const tagChange = (key, tags) => ({
  'detail-type': 'Tag Change on Resource',
  resources: [`arn:aws:ec2:us-east-1:123456789012:instance/${ID}`],
  detail: { 'changed-tag-keys': [key], tags },
});

async function start(spec = {}) {
  const s = await Simulation.start('fra');
  // EC2's answers are dated by the real clock.
  await s.clock.advance(Math.max(0, Date.now() - s.clock.now()));
  await s.push(source('ec2', { type: 'ec2', cluster: 'fra', ...spec }));
  return Object.assign(s, {
    machine: async (id = ID) => (await s.deployment.inventory.record('ec2', id))?.machine,
  });
}

it('sees a managed instance that the account hides, after an event and in a pull', async () => {
  const s = await start();
  aws.ec2.instances = [{ id: ID, isManaged: true }];
  await s.send(stateChange(ID, 'running'));
  expect(await s.machine()).toMatchObject({ id: ID });

  const spec = sourceSpecSchema.parse({ type: 'ec2', pull: { regions: 'us-east-1' } });
  const { listing, confirmGone } = await listSource(spec, { signal: AbortSignal.timeout(MINUTE) });
  expect([listing.machines.length, await confirmGone([ID, idOf(1)])]).toEqual([1, [idOf(1)]]);
});

it('warns of a mapping that matches no instance, and still deletes what is gone', async () => {
  aws.ec2.instances = [{ id: ID }];
  const fields = { rack: 'attributes.Rak' };
  const spec = sourceSpecSchema.parse({ type: 'ec2', fields, pull: { regions: 'us-east-1' } });
  const { listing } = await listSource(spec, { signal: AbortSignal.timeout(MINUTE) });
  expect(listing.warnings).toEqual([expect.stringContaining('fields.rack matches nothing')]);
  expect(listing.isPartial).toBeUndefined();
});

it("reads a batch's instances in one call, however many Sources there are", async () => {
  const s = await start();
  await s.push(
    source('ec2', { type: 'ec2', cluster: 'fra' }),
    source('more', { type: 'ec2', cluster: 'ams' }),
  );
  aws.ec2.instances = [...Array(10).keys()].map((index) => ({
    id: idOf(index),
    tags: { Role: `r${index}` },
  }));
  for (const { id } of aws.ec2.instances) await s.enqueue(stateChange(id, 'running'));
  await s.ingest();
  expect(aws.ec2.calls.map((ids) => ids.length)).toEqual([10]);
  expect(await s.machine(idOf(7))).toMatchObject({ roles: ['r7'] });
});

it("asks about a cluster's unknown nodes 200 to a call", async () => {
  const s = await start();
  aws.ec2.instances = [...Array(210).keys()].map((index) => ({ id: idOf(index) }));
  for (const { id } of aws.ec2.instances)
    s.clusters.fra.addNode(id, { age: 0, providerID: `aws:///us-east-1a/${id}` });
  await s.fullPass('fra');
  expect(aws.ec2.calls.map((ids) => ids.length)).toEqual([200, 10]);
  expect((await s.status('fra')).inSync).toBe(210);
});

describe('an answer that lags behind its event', () => {
  it.each([
    ['lacks the instance', stateChange(ID, 'pending'), undefined, { state: 'running' }, { state: 'running' }],
    [
      'has the old state',
      stateChange(ID, 'stopping'),
      { state: 'running' },
      { state: 'stopped' },
      { state: 'stopped' },
    ],
    [
      'has the old tag',
      tagChange('Role', { Role: 'gpu' }),
      { tags: { Role: 'web' } },
      { tags: { Role: 'gpu' } },
      { roles: ['gpu'] },
    ],
    ['has a removed tag', tagChange('Role', {}), { tags: { Role: 'web' } }, { tags: {} }, { roles: [] }],
  ])('is asked for again when it %s', async (_, event, stale, current, machine) => {
    const s = await start();
    aws.ec2.instances = stale ? [{ id: ID, ...stale }] : [];
    await s.send(event);
    await s.advance(10 * SECOND);
    expect(await s.machine()).toBeUndefined();

    aws.ec2.instances = [{ id: ID, ...current }];
    await s.advance(10 * MINUTE);
    expect([await s.machine(), aws.ec2.calls.length]).toMatchObject([machine, 3]);
  });

  it('is asked for again without a tag that looks like a secret', async () => {
    const s = await start();
    aws.ec2.instances = [{ id: ID }];
    await s.send(tagChange('bmc_password', { bmc_password: 'do-not-copy' }));
    expect(s.queues.events.map(({ message }) => message.body)).toEqual([
      expect.not.stringContaining('do-not-copy'),
    ]);
    await s.advance(10 * SECOND);
    expect(await s.machine()).toMatchObject({ id: ID });
  });

  it('is believed after five minutes, since the event may be the older one', async () => {
    const s = await start();
    aws.ec2.instances = [{ id: ID, state: 'running' }];
    await s.send(stateChange(ID, 'terminated'));
    await s.advance(5 * MINUTE);
    expect(await s.machine()).toMatchObject({ state: 'running' });
    await s.advance(30 * MINUTE);
    expect(aws.ec2.calls).toHaveLength(5);
  });

  it('cannot undo a fresher read by way of a pull', async () => {
    const s = await start({ pull: { regions: 'us-east-1' } });
    aws.ec2.instances = [{ id: ID, tags: { Role: 'gpu' } }];
    await s.send(tagChange('Role', { Role: 'gpu' }));
    aws.ec2.instances = [{ id: ID, tags: { Role: 'stale' } }];

    const { spec } = (await s.deployment.rules.current()).sources[0];
    const { startedAt } = await listSource(spec, { signal: AbortSignal.timeout(MINUTE) });
    const { order } = await s.deployment.inventory.record('ec2', ID);
    expect(order.microseconds / 1000 - Date.parse(startedAt)).toBeGreaterThan(4 * MINUTE);
  });
});
