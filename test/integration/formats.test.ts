// What a release stored must open in every later one. These literals are format 1, and never change.
import { DynamoDBClient, GetItemCommand, PutItemCommand } from '@aws-sdk/client-dynamodb';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { openDeployment } from '../../lib/aws/deployment.ts';
import { decodeMessage } from '../../lib/aws/event-message.ts';
import { Rulebook } from '../../lib/rules/intent.ts';
import { startEmulators } from '../../lib/local/emulators.ts';
import { nodeSchema } from '../../lib/model/k8s/node.ts';
import { wakeSchema } from '../../lib/model/stored/items.ts';
import { wireNode } from '../support/planning.ts';

let emulators, deployment, client;

beforeAll(async () => {
  emulators = await startEmulators();
  deployment = openDeployment(emulators.resources, emulators.access);
  client = new DynamoDBClient({ endpoint: emulators.access.dynamoDbUrl });
});
afterAll(() => emulators.stop());

const key = (pk, sk) => ({ pk: { S: pk }, sk: { S: sk } });
const put = (pk, sk, json, v = 1) =>
  client.send(
    new PutItemCommand({
      TableName: 'nodesync',
      Item: { ...key(pk, sk), v: { N: `${v}` }, seq: { N: '3' }, data: { S: json } },
    }),
  );

const MACHINE =
  '{"name":"w-1","id":"w-1","cluster":"c","roles":["gpu"],"addresses":[],"attributes":{"a":"1"},"labels":{}}';

it('opens machines and rules', async () => {
  await put(
    'source#default#5',
    'w-1',
    `{"machine":${MACHINE},"order":{"version":7},"event":"e","sentAt":1,"left":[]}`,
  );
  await put('members#c', 'default/w-1', `{"machine":${MACHINE},"event":"e","at":1}`);
  await put('pending#c', 'default/w-1', '{"sentAt":1}');
  await put('fleet', 'state', '{"revision":1,"pins":[["late",0]],"fallback":0,"movedAt":1,"paused":false}');
  await put('revisions', '0000000001', '{"hash":"h","parts":1,"at":1}');
  const rules =
    '{"fleet":{"onDelete":"keep"},"rules":[{"name":"r","origin":"r.yaml:1","spec":{"match":{"roles":["gpu"]},"labels":{"a":"${machine.attributes.a}"}}}]}';
  await put('rules#h', '0000000000', JSON.stringify(rules));

  const { inventory } = deployment;
  expect(await inventory.record('default', 'w-1')).toMatchObject({
    order: { version: 7 },
    machine: JSON.parse(MACHINE),
  });
  expect(await inventory.pending(['c'])).toEqual([{ cluster: 'c', key: 'default/w-1', seq: 3, sentAt: 1 }]);
  const [member] = await inventory.clusterRecords(['c']);
  expect(
    new Rulebook(await deployment.rules.current(), 'c').intentFor(member).settings.get('label:a').value,
  ).toBe('1');
});

it("opens a cluster's state", async () => {
  await put(
    'control',
    'c',
    '{"paused":true,"rollout":{"paused":false,"retries":1,"skip":["a=b"]},"requests":2}',
  );
  await put('links', 'c', '{"connection":{"type":"secret","id":"s"},"rivals":[],"source":"join","since":1}');
  await put(
    'status',
    'c',
    '{"sweptAt":1,"hold":{"id":"h","since":1,"clusterSize":9,"nodes":4,"cause":"why","changes":[]}}',
  );
  await put('disruptions#c', '2026-01-01T00:00:00.000Z#x', '[{"node":"w-1","lost":["a","a=1"]}]');
  await put('placement#c', 'gpu', '{"failureDomain":"b","at":1,"published":true}');

  expect(await deployment.clusters.get('c')).toMatchObject({
    control: { paused: true, rollout: { retries: 1, skip: ['a=b'] } },
    binding: { connection: { id: 's' } },
    status: { hold: { nodes: 4 } },
  });
  expect(await deployment.guard.disruptions(['c'], 0)).toEqual([
    { node: 'w-1', lost: ['a', 'a=1'], at: Date.parse('2026-01-01') },
  ]);
  expect((await deployment.placements.decisions('c')).get('gpu').value.failureDomain).toBe('b');
});

it("opens a Node's annotations, and queued messages", () => {
  const annotations = {
    'nodesync.io/owned':
      '{"v":1,"owner":"cli","cluster":"c","machine":"default/w-1","owned":{"label:a":1},"found":{"label:a":"x"},"once":{"taint:t:NoSchedule":""}}',
    'nodesync.io/kubelet-config':
      '{"v":1,"revision":"0123abcd","id":"i","soakSeconds":30,"at":"2026-01-01T00:00:00.000Z","basis":"b"}',
    'nodesync.io/agent': '{"v":1,"id":"i","state":"applied","current":"0123abcd","version":"0.1.0"}',
  };
  const { ownership, pointer, report } = nodeSchema.parse(wireNode('w-1', { annotations }));
  expect([ownership, pointer, report]).toEqual(Object.values(annotations).map((text) => JSON.parse(text)));

  expect(wakeSchema.parse({ type: 'nodesync.wake', v: 1, cluster: 'c', hops: 0 }).cluster).toBe('c');
  const stamp = '{"v":1,"id":"first","sentAt":5,"place":2,"part":["i","0"]}';
  expect(decodeMessage({ id: 'x', body: '{}', sentAt: 9 }, () => stamp)).toEqual({
    id: 'first',
    body: '{}',
    sentAt: 5,
    place: 2,
    part: ['i', '0'],
  });
});

it('refuses a newer format clearly, and neither overwrites nor deletes it', async () => {
  await put('status', 'newer', '{}', 2);
  const { clusters } = deployment;
  const attempts = [
    () => clusters.get('newer'),
    () => clusters.saveStatus('newer', {}),
    () => clusters.saveStatus('newer', undefined),
  ];
  for (const attempt of attempts)
    await expect(attempt()).rejects.toThrow('has format 2, and this nodesync reads up to 1; upgrade it');
  const { Item } = await client.send(
    new GetItemCommand({ TableName: 'nodesync', Key: key('status', 'newer') }),
  );
  expect(Item.v).toEqual({ N: '2' });
});
