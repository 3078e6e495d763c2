import {
  CreateTagsCommand,
  EC2Client,
  RunInstancesCommand,
  TerminateInstancesCommand,
} from '@aws-sdk/client-ec2';
import { CreateBucketCommand, PutObjectCommand, S3Client } from '@aws-sdk/client-s3';
import { afterAll, beforeAll, describe, expect, it, vi } from 'vitest';
import { instanceOfProviderId } from '../../../lib/inventory/sources/ec2/hints.ts';
import { reread } from '../../../lib/inventory/sources/ec2/instances.ts';
import { listSource } from '../../../lib/inventory/pull.ts';
import { sourceSpecSchema } from '../../../lib/model/api/source.ts';
import { configOf, source } from '../../support/documents.ts';
import { startMoto } from '../../support/moto.ts';

let moto;
beforeAll(async () => {
  moto = await startMoto();
  vi.stubEnv('AWS_ENDPOINT_URL', moto.url);
});
afterAll(() => moto?.stop());

const list = (spec) =>
  listSource(sourceSpecSchema.parse(spec), { readSecret: undefined, signal: AbortSignal.timeout(60_000) });

describe('EC2', () => {
  const UNKNOWN = 'i-0123456789abcdef0';
  async function read(hints, spec = {}) {
    const hint = { region: hints[0].region, instanceIds: hints.map(({ instanceId }) => instanceId) };
    return (await reread(hint, configOf(source('ec2', { type: 'ec2', ...spec })))).events;
  }
  const send = (region, command) => new EC2Client({ region }).send(command);

  async function launch(region, tags) {
    const { Instances } = await send(
      region,
      new RunInstancesCommand({ ImageId: 'ami-12c6146b', MinCount: 1, MaxCount: 1 }),
    );
    const hint = { instanceId: Instances[0].InstanceId, region };
    await tag(hint, tags);
    return hint;
  }
  function tag({ instanceId, region }, tags) {
    const Tags = Object.entries(tags).map(([Key, Value]) => ({ Key, Value }));
    return send(region, new CreateTagsCommand({ Resources: [instanceId], Tags }));
  }
  const terminate = ({ instanceId, region }) =>
    send(region, new TerminateInstancesCommand({ InstanceIds: [instanceId] }));

  it('reads a hinted instance as a machine', async () => {
    const tags = { 'kubernetes.io/cluster/prod': 'owned', Role: 'gpu, batch', 'eks:nodegroup-name': 'a100' };
    const hint = await launch('eu-west-1', tags);
    const machines = (await read([hint, hint])).map(({ machine }) => machine);
    expect(machines).toMatchObject([
      {
        id: hint.instanceId,
        cluster: 'prod',
        roles: ['gpu', 'batch'],
        pool: 'a100',
        state: 'running',
        attributes: tags,
      },
    ]);
    expect(machines[0].name).toContain(machines[0].addresses[0].replaceAll('.', '-'));
    expect(instanceOfProviderId(machines[0].providerId)).toEqual(hint);
  });

  it('deletes an instance that is terminated or no longer counts, but not one that it cannot see', async () => {
    const [ended, moved] = [
      await launch('eu-west-2', { team: 'ml' }),
      await launch('eu-west-2', { team: 'web' }),
    ];
    await terminate(ended);
    const events = await read([ended, moved, { instanceId: UNKNOWN }], {
      filter: { attributes: { team: 'ml' } },
    });
    expect(events).toMatchObject(
      [ended, moved].map(({ instanceId: id }) => ({ type: 'machine.deleted', id })),
    );
  });

  it('passes over hints from regions that are not pulled', async () => {
    const hint = await launch('eu-west-3', { team: 'ml' });
    expect(await read([hint], { pull: { regions: 'us-east-2' } })).toEqual([]);
  });

  it('shows a tag change and a termination whose events were lost', async () => {
    const [changed, ended] = [
      await launch('us-west-1', { Role: 'web' }),
      await launch('us-west-2', { Role: 'web' }),
    ];
    await Promise.all([tag(changed, { Role: 'gpu' }), terminate(ended)]);

    const before = Date.now();
    const { listing, startedAt, confirmGone } = await list({
      type: 'ec2',
      pull: { regions: ['us-west-1', 'us-west-2'] },
    });
    expect(listing).toMatchObject({
      machines: [{ id: changed.instanceId, roles: ['gpu'] }],
      deleted: [ended.instanceId],
    });
    expect(Date.parse(startedAt)).toBeLessThan(before);

    const late = await launch('us-west-2', { Role: 'web' });
    expect(await confirmGone([late.instanceId, UNKNOWN])).toEqual([UNKNOWN]);
  });
});

describe('a file in S3', () => {
  const put = (Key, Body) => new S3Client().send(new PutObjectCommand({ Bucket: 'fleet', Key, Body }));
  const pull = (key) => list({ type: 's3', cluster: 'edge', pull: { bucket: 'fleet', key } });
  beforeAll(() => new S3Client().send(new CreateBucketCommand({ Bucket: 'fleet' })));

  it('shows what changed since it was last read', async () => {
    await put('hosts.csv', 'name,roles\nw-1,web\nw-2,web\n');
    const first = await pull('hosts.csv');
    await put('hosts.csv', 'name;roles\nw-1;gpu\n');
    const { listing, startedAt, confirmGone } = await pull('hosts.csv');
    expect(listing.machines).toMatchObject([{ name: 'w-1', cluster: 'edge', roles: ['gpu'] }]);
    expect(Date.parse(startedAt)).toBeGreaterThan(Date.parse(first.startedAt));
    expect(await confirmGone(['w-2'])).toEqual(['w-2']);
  });

  it("is read through the Source's records, whatever wrote it", async () => {
    await put('outputs.json', JSON.stringify({ workers: { value: [{ name: 'w-1', cores: 8 }] } }));
    await expect(pull('outputs.json')).rejects.toThrow('`nodesync validate -i FILE` suggests a Source');
    const mapping = { records: 'workers.value', fields: { pool: 'c${record.cores}' } };
    const { listing } = await list({
      type: 's3',
      pull: { bucket: 'fleet', key: 'outputs.json' },
      ...mapping,
    });
    expect(listing.machines).toMatchObject([{ name: 'w-1', pool: 'c8' }]);
  });

  it('confirms nothing as gone when it is cut short', async () => {
    await put('cut.csv', 'name,roles\nw-1,web\nw-');
    expect(await (await pull('cut.csv')).confirmGone(['w-2'])).toEqual([]);
  });

  it('fails when it is missing or empty', async () => {
    await put('empty.csv', '');
    await expect(pull('empty.csv')).rejects.toThrow('s3://fleet/empty.csv: is empty');
    await expect(pull('missing.csv')).rejects.toThrow(
      's3://fleet/missing.csv: The specified key does not exist',
    );
  });
});
