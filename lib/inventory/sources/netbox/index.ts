import type { Config } from '../../../model/api/config.ts';
import { objectsOf } from '../../../model/api/source.ts';
import { rejected } from '../../admit.ts';
import { sequenceOf } from '../../files/saved-events.ts';
import type { Meaning, SourceKind } from '../types.ts';
import { exportReader } from './csv.ts';
import { admitObject, isApiObject, kindOfObject } from './objects.ts';
import { admitWebhook, isWebhookBody, readWebhook } from './webhook.ts';

export const netbox: SourceKind = {
  list(source, context) {
    const pull = source.type === 'netbox' ? source.pull : undefined;
    return pull && import('./pull.ts').then(({ listNetbox }) => listNetbox(pull, source, context));
  },
  fromEvent: (item, config, source) => (isWebhookBody(item) ? fromWebhook(item, config, source) : undefined),
  fromSavedEvent(record, source, admit) {
    if (!isWebhookBody(record)) return undefined;
    const read = admitWebhook(record, source, admit);
    return 'ignored' in read ? { kind: 'excluded' } : { ...read.verdict, sequence: sequenceOf(read, 0) };
  },
  fromFileRecord(record, source, admit) {
    const kind = kindOfObject(record);
    if (!kind) return isApiObject(record) ? rejected('is neither a device nor a virtual machine') : undefined;
    return objectsOf(source).includes(kind) ? admitObject(record, kind, admit) : { kind: 'excluded' };
  },
  fromTable: exportReader,
};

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
