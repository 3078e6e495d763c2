// Native events and webhook bodies that were saved to a file.
import { eventSchema } from '../../model/api/event.ts';
import type { SourceSpec } from '../../model/api/source.ts';
import { isRecord } from '../../util/hash.ts';
import { describeIssues, validate } from '../../util/validation.ts';
import { rejected, type Admit } from '../admit.ts';
import { microseconds } from '../order.ts';
import { judgeWebhook } from '../sources/netbox/webhook.ts';
import type { Entry, Sequence } from './parsed.ts';

type Judged = ReturnType<Entry['judge']>;

export const isEvent = (value: Record<string, unknown>): boolean =>
  'machine' in value || (typeof value.type === 'string' && value.type.startsWith('machine.'));

function sequenceOf({ version, time }: { version?: number; time?: string }, place: number): Sequence {
  if (version !== undefined) return { by: 'version', value: version, stated: { version } };
  if (time !== undefined) return { by: 'time', value: microseconds(time), stated: { time } };
  return { by: 'place in the file', value: place };
}

export function judgeEvent(saved: Record<string, unknown>, place: number, admit: Admit): Judged {
  const { machine, version, force, ...rest } = saved;
  const verdict = isRecord(machine) ? admit(machine) : undefined;
  const result = validate(eventSchema, {
    ...rest,
    // YAML is read without numbers.
    version: typeof version === 'string' && /^\d+(\.0+)?$/.test(version) ? Number(version) : version,
    // The machine has been judged, as its Source maps it.
    machine: verdict ? { name: 'judged' } : machine,
  });
  if (!result.ok) return rejected(describeIssues(result.issues), verdict?.id);

  const event = result.value;
  const sequence = sequenceOf(event, place);
  if ('source' in saved) sequence.stated = { ...sequence.stated, source: event.source };
  if (event.type === 'machine.deleted') return { kind: 'deleted', id: event.id, sequence };
  return { ...(verdict ?? rejected('machine: is required')), sequence };
}

export function judgeSavedWebhook(
  body: Parameters<typeof judgeWebhook>[0],
  source: SourceSpec,
  admit: Admit,
): Judged {
  const judged = judgeWebhook(body, source, admit);
  return 'ignored' in judged ? { kind: 'excluded' } : { ...judged.verdict, sequence: sequenceOf(judged, 0) };
}
