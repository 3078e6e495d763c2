import { refuse } from './refusal.ts';

/** Accepts an event for a bus that does not exist, and drops it. */
export class EventBridge {
  /** The events that each bus has taken, by its ARN. */
  buses = {};

  serve({ operation, input, region, account }) {
    const name = input.Name ?? input.Entries[0].EventBusName;
    const arn = name.startsWith('arn:') ? name : `arn:aws:events:${region}:${account}:event-bus/${name}`;
    if (!arn.includes(`:${region}:`)) refuse('ValidationException', 'Cross-region api call is not allowed.');
    if (operation === 'PutEvents') {
      this.buses[arn]?.push(JSON.parse(input.Entries[0].Detail));
      return { FailedEntryCount: 0, Entries: [{ EventId: 'id' }] };
    }
    if (!arn.includes(`:${account}:`)) refuse('AccessDeniedException');
    return this.buses[arn]
      ? { Arn: arn }
      : refuse('ResourceNotFoundException', `Event bus ${name} does not exist.`);
  }
}
