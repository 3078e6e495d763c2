import { askSources } from '../../inventory/sources/index.ts';
import type { Meaning } from '../../inventory/sources/types.ts';
import { sourceSettings, type Config } from '../../model/api/config.ts';
import { eventSchema } from '../../model/api/event.ts';
import { describeIssues, validate } from '../../util/validation.ts';

/** Turns one item of a message into events. Throws only when asking again could help. */
export async function interpret(item: unknown, config: Config, webhookSource?: string): Promise<Meaning> {
  const fromSource = askSources((kind) => kind.fromEvent?.(item, config, webhookSource));
  if (fromSource) return fromSource;

  const result = validate(eventSchema, item);
  if (!result.ok) return { events: [], refusal: describeIssues(result.issues) };
  const event = result.value;
  if (event.type === 'machine.upserted')
    event.machine.cluster ??= sourceSettings(config, event.source).cluster;
  return { events: [event] };
}
