import { EventBridgeClient, PutEventsCommand } from '@aws-sdk/client-eventbridge';
import { PLACEMENT_EVENT, type PlacementEvent } from '../model/api/placement-event.ts';
import type { PlacementDecision } from '../model/stored/items.ts';
import { CLIENT_CONFIG } from './client-config.ts';

let client: EventBridgeClient | undefined;

export async function publishDecision(
  bus: string,
  subject: Pick<PlacementEvent, 'deployment' | 'cluster' | 'pool'>,
  { failureDomain, previous, at }: PlacementDecision,
): Promise<void> {
  const detail: PlacementEvent = {
    version: 1,
    ...subject,
    failureDomain,
    previousFailureDomain: previous ?? null,
    decidedAt: new Date(at).toISOString(),
  };
  const entry = {
    EventBusName: bus,
    Source: PLACEMENT_EVENT.source,
    DetailType: PLACEMENT_EVENT.detailType,
    Detail: JSON.stringify(detail),
  };
  client ??= new EventBridgeClient({ ...CLIENT_CONFIG, maxAttempts: 2 });
  const { FailedEntryCount, Entries } = await client.send(new PutEventsCommand({ Entries: [entry] }));
  if (FailedEntryCount) throw new Error(`EventBridge refused the event: ${Entries?.[0]?.ErrorMessage ?? ''}`);
}
