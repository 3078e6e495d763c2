import { expect, it } from 'vitest';
import { useAws } from '../../support/aws/account.ts';
import { cluster, pool, upsert } from '../../support/documents.ts';
import { ACCOUNT, REGION, arn } from '../../support/iam.ts';
import { MINUTE, Simulation } from '../../support/simulation/simulation.ts';

const aws = useAws();

async function decideFor(eventBus) {
  const s = await Simulation.start('fra');
  Object.assign(s.deployment.settings, { eventBus, owner: `${ACCOUNT}/${REGION}/test` });
  s.clusters.fra.addNode('w-1');
  await s.push(cluster('fra', { failureDomains: ['a', 'b'] }), pool('db', { cluster: 'fra', replicas: 1 }));
  await s.send(upsert({ name: 'w-1', cluster: 'fra', pool: 'db' }));
  return s;
}

it('keeps a decision while its bus is missing, sets off the alarm, and publishes it once the bus is there', async () => {
  const bus = arn('events', 'event-bus/platform');
  const s = await decideFor(bus);
  expect([s.metric('PublishFailures'), s.errors()[0].cause]).toEqual([
    [1],
    expect.stringContaining('does not exist'),
  ]);

  aws.events.buses[bus] = [];
  await s.advance(3 * MINUTE);
  expect(aws.events.buses[bus]).toMatchObject([{ deployment: 'test', cluster: 'fra', pool: 'db' }]);
});

it.each([
  ['region', arn('events', 'event-bus/platform', 'eu-west-1')],
  ['account', `arn:aws:events:${REGION}:210987654321:event-bus/platform`],
])('publishes to a bus in another %s', async (_, bus) => {
  aws.events.buses[bus] = [];
  expect([(await decideFor(bus)).errors(), aws.events.buses[bus].length]).toEqual([[], 1]);
});
