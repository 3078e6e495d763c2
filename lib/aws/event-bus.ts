import {
  DescribeEventBusCommand,
  EventBridgeClient,
  PutEventsCommand,
  type PutEventsRequestEntry,
} from '@aws-sdk/client-eventbridge';
import { CLIENT_CONFIG, placeOf, regional } from './client-config.ts';
import type { Settings } from './settings.ts';

export const busClient = regional(
  (region) => new EventBridgeClient({ ...CLIENT_CONFIG, region, maxAttempts: 2 }),
);

/** Another account's bus cannot be described. If it is missing, so is the policy that lets us publish to it. */
export function isForeignBus(bus: string, { owner }: Pick<Settings, 'owner'>): boolean {
  const { account } = placeOf(bus);
  return account !== undefined && !owner.startsWith(`${account}/`);
}

/** Throws if the bus does not exist. EventBridge would accept events for it, and drop them. */
export async function confirmBus(bus: string, settings: Pick<Settings, 'owner'>): Promise<void> {
  if (isForeignBus(bus, settings)) return;
  await busClient(bus).send(new DescribeEventBusCommand({ Name: bus }));
}

export async function putEvent(entry: PutEventsRequestEntry & { EventBusName: string }): Promise<void> {
  const { FailedEntryCount, Entries } = await busClient(entry.EventBusName).send(
    new PutEventsCommand({ Entries: [entry] }),
  );
  if (FailedEntryCount) throw new Error(`EventBridge refused the event: ${Entries?.[0]?.ErrorMessage ?? ''}`);
}
