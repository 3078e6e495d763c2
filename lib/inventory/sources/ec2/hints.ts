// Signs that an EC2 instance is worth reading. Kept apart from the reader, which brings the EC2 client with it.
import { isPresent, itemsOf, ownField, textOf } from '../../draft.ts';

export interface Ec2Hint {
  instanceId: string;
  region: string;
  account?: string;
}

const STATE_CHANGE = 'EC2 Instance State-change Notification';
const INSTANCE_ID = /^i-[0-9a-f]{8,32}$/;
const REGION = /^[a-z]+(-[a-z]+)+-\d+/;

export const isInstanceId = (id: string): boolean => INSTANCE_ID.test(id);

/** A zone's name starts with its region's, in Local Zones too: `us-west-2-lax-1a`. */
function hintOf(instanceId = '', zoneOrRegion = '', account?: string): Ec2Hint | undefined {
  const region = REGION.exec(zoneOrRegion)?.[0];
  return region && isInstanceId(instanceId) ? { instanceId, region, ...(account && { account }) } : undefined;
}

function hintOfArn(arn: unknown): Ec2Hint | undefined {
  const [, region, account, id] =
    /^arn:[\w-]+:ec2:([\w-]+):(\d*):instance\/(.+)$/.exec(textOf(arn) ?? '') ?? [];
  return hintOf(id, region, account);
}

/** The instance that an EventBridge tag or state change is about. Such events come late, twice or never. */
export function ec2Hint(event: unknown): Ec2Hint | undefined {
  const text = (key: string): string | undefined => textOf(ownField(event, key));
  const detail = ownField(event, 'detail');
  switch (text('detail-type')) {
    case STATE_CHANGE:
      return hintOf(textOf(ownField(detail, 'instance-id')), text('region'), text('account'));
    case 'Tag Change on Resource':
      return itemsOf(ownField(event, 'resources')).map(hintOfArn).find(isPresent);
    default:
      return undefined;
  }
}

/** The instance behind `aws:///eu-central-1a/i-0abc…`. Fargate and hybrid nodes have none. */
export function instanceOfProviderId(providerId: string | undefined): Ec2Hint | undefined {
  const [, zone, id] = /^aws:\/{2,3}([\w-]+)\/([\w-]+)$/.exec(providerId ?? '') ?? [];
  return hintOf(id, zone);
}

/** Message bodies that make the ingest function read the instances behind these Nodes' provider ids. */
export function hintMessages(providerIds: (string | undefined)[]): string[] {
  return providerIds
    .map(instanceOfProviderId)
    .filter(isPresent)
    .map(({ instanceId, region }) =>
      JSON.stringify({ 'detail-type': STATE_CHANGE, region, detail: { 'instance-id': instanceId } }),
    );
}
