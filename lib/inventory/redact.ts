// A message that is set aside is kept for days and printed, so it loses its secrets as a machine does.
import type { EventMessage } from '../aws/event-message.ts';
import type { Config } from '../model/api/config.ts';
import { jsonOf } from '../util/json.ts';
import { orUndefined } from '../util/problem.ts';
import { unwrap } from './envelopes.ts';
import { mentions } from './mapping/fields.ts';
import { isSecretName, maskSecrets, withoutSecrets } from './secret-fields.ts';

const UNMASKED_WORD = /(?<![\w-])[\w-]+(?![\w-]|\\*["']?\s{0,9}[:=]\s{0,9}…)/g;

/** Every mapping has these words, which name no field. */
const NO_NAME = /^(attributes|labels|record|\W*)$/;

/** Text of no known shape, such as CSV or YAML, ends at the first secret whose value cannot be found and masked. */
function redactText(body: string): string {
  const text = maskSecrets(body);
  for (const { 0: word, index } of text.matchAll(UNMASKED_WORD))
    if (isSecretName(word)) return `${text.slice(0, index + word.length)}…`;
  return text;
}

/** The body without the secrets that no Source maps by name. One that has none stays as it came. */
export function redact(body: string, { sources }: Pick<Config, 'sources'>): string {
  const isMapped = (key: string): boolean =>
    !NO_NAME.test(key) &&
    sources.some(
      ({ spec }) => mentions(spec, key) || key in { ...spec.fields?.attributes, ...spec.fields?.labels },
    );
  const removed: string[] = [];
  const clean = (value: unknown): unknown => withoutSecrets(value, (key) => removed.push(key), isMapped);
  const items = orUndefined(() => unwrap(body).map(({ value }) => clean(value)));
  if (!items) return redactText(body);
  // An envelope may have secrets of its own, and is then left out.
  if (removed.length === 0) orUndefined(() => clean(jsonOf(body.trim())));
  return removed.length > 0 ? JSON.stringify(items.length === 1 ? items[0] : items) : body;
}

/** A reason may quote the value that was refused. */
export const redactMessage = (message: EventMessage, config: Pick<Config, 'sources'>): EventMessage => ({
  ...message,
  body: redact(message.body, config),
  reason: message.reason && maskSecrets(message.reason),
});
