import { ec2Hint, type Ec2Hint } from '../../inventory/sources/ec2/hints.ts';
import { readInstances } from '../../inventory/sources/ec2/instances.ts';
import { isWebhookBody, webhookEvents, type WebhookResult } from '../../inventory/sources/netbox/webhook.ts';
import { sourceSettings, type Config } from '../../model/api/config.ts';
import { eventSchema, type MachineEvent } from '../../model/api/event.ts';
import { sourceSpecSchema } from '../../model/api/source.ts';
import { didYouMean, quote } from '../../util/text.ts';
import { describeIssues, validate } from '../../util/validation.ts';

/** What one item of a message means. An item of no interest has neither events nor a refusal. */
export interface Meaning {
  events: MachineEvent[];
  refusal?: string;
}

/** Throws only when asking again could help. */
export async function interpret(item: unknown, config: Config, webhookSource?: string): Promise<Meaning> {
  const hint = ec2Hint(item);
  if (hint) return reread(hint, config).catch(refuseIfDenied);
  if (isWebhookBody(item)) return fromWebhook(item, config, webhookSource);

  const result = validate(eventSchema, item);
  if (!result.ok) return { events: [], refusal: describeIssues(result.issues) };
  const event = result.value;
  if (event.type === 'machine.upserted')
    event.machine.cluster ??= sourceSettings(config, event.source).cluster;
  return { events: [event] };
}

/** A mistyped URL must not become a second source, whose records would contest the first one's nodes. */
export function readWebhook(body: unknown, source: string, config: Config): WebhookResult {
  const known = ['netbox', 'nautobot', ...config.sources.map(({ name }) => name)];
  if (known.includes(source)) return webhookEvents(body, source, sourceSettings(config, source));
  return { kind: 'rejected', reason: `no Source is named ${quote(source)}${didYouMean(source, known)}` };
}

/** A body that was sent straight to the queue does not say which source it came from. */
function fromWebhook(body: unknown, config: Config, source: string | undefined): Meaning {
  const sources = config.sources.filter(({ spec }) => spec.type === 'netbox' || spec.type === 'nautobot');
  if (source === undefined && sources.length > 1)
    return {
      events: [],
      refusal: 'several Sources could have sent this webhook; send it to the webhook URL',
    };
  const result = readWebhook(body, source ?? sources[0]?.name ?? 'netbox', config);
  if (result.kind === 'events') return { events: result.events };
  return { events: [], refusal: result.kind === 'rejected' ? result.reason : undefined };
}

/** EC2's events come late, twice or out of order, so the instance itself is read. */
async function reread(hint: Ec2Hint, config: Config): Promise<Meaning> {
  const declared = config.sources.filter(({ spec }) => spec.type === 'ec2');
  const sources =
    declared.length > 0 ? declared : [{ name: 'ec2', spec: sourceSpecSchema.parse({ type: 'ec2' }) }];
  const meaning: Meaning = { events: [] };
  for (const { name: source, spec } of sources) {
    const time = new Date().toISOString();
    const { machines, deleted, rejected } = await readInstances([hint], spec, AbortSignal.timeout(10_000));
    meaning.events.push(
      ...machines.map((machine): MachineEvent => ({ type: 'machine.upserted', source, time, machine })),
      ...deleted.map((id): MachineEvent => ({ type: 'machine.deleted', source, time, id })),
    );
    meaning.refusal ??= rejected[0]?.message;
  }
  return meaning;
}

/** Asking again would not get the permission. */
function refuseIfDenied(thrown: unknown): Meaning {
  const isDenied =
    thrown instanceof Error && thrown.cause instanceof Error && thrown.cause.name === 'UnauthorizedOperation';
  if (!isDenied) throw thrown;
  return {
    events: [],
    refusal: "the function may not read EC2 instances; deploy with the stack's inventory.ec2 option",
  };
}
