import { expect, it } from 'vitest';
import { ec2Hint, hintMessages, instanceOfProviderId } from '../../../lib/inventory/sources/ec2/hints.ts';

const instanceId = 'i-0a1b2c3d4e5f60718';
const [region, account] = ['eu-central-1', '111122223333'];
const stateChange = (detail) => ({
  'detail-type': 'EC2 Instance State-change Notification',
  region,
  account,
  detail,
});
const tagChange = (resource) => ({
  'detail-type': 'Tag Change on Resource',
  resources: [`arn:aws:ec2:${region}:${account}:${resource}`],
});

it('finds the instance in a state change and in a tag change', () => {
  const hint = { instanceIds: [instanceId], region };
  expect(ec2Hint(stateChange({ 'instance-id': instanceId }))).toMatchObject(hint);
  expect(ec2Hint(tagChange(`instance/${instanceId}`))).toMatchObject(hint);
});

it.each([
  tagChange('volume/vol-0a1b2c3d'),
  stateChange({ 'instance-id': '*' }),
  stateChange(null),
  { type: 'nodesync.ec2', region: `${region}.example.com`, instanceIds: [instanceId] },
  { type: 'machine.deleted' },
  null,
])('finds none in %j', (event) => expect(ec2Hint(event)).toBeUndefined());

it.each([
  [`aws:///eu-central-1a/${instanceId}`, 'eu-central-1'],
  [`aws:///us-west-2-lax-1a/${instanceId}`, 'us-west-2'],
  [`aws:///us-gov-west-1b/${instanceId}`, 'us-gov-west-1'],
  ['aws:///eu-central-1a/0a1b2c3d4e/fargate-ip-10-0-0-7', undefined],
  ['eks-hybrid:///eu-central-1/prod/mi-0a1b2c3d4e5f60718', undefined],
  [undefined, undefined],
])('reads the provider id %s', (providerId, region) => {
  expect(instanceOfProviderId(providerId)).toEqual(region && { instanceId, region });
});

it('asks about the instances behind provider ids, and passes over other nodes', () => {
  const messages = hintMessages([undefined, `aws:///eu-central-1a/${instanceId}`, 'kind://docker/a']);
  expect(messages.map((body) => ec2Hint(JSON.parse(body)))).toEqual([{ region, instanceIds: [instanceId] }]);
});
