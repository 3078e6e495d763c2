// Tells the formats that are written in JSON or YAML apart, and finds their records.
import { objectsOf, type SourceSpec } from '../../model/api/source.ts';
import { isRecord } from '../../util/hash.ts';
import { enforce } from '../../util/limits.ts';
import { messageOf } from '../../util/problem.ts';
import { plural, printable } from '../../util/text.ts';
import { rejected, type Admit } from '../admit.ts';
import { textOf } from '../draft.ts';
import { unwrap } from '../envelopes.ts';
import { RAW_ANSIBLE_HINT, ansibleHosts, isAnsibleList, isRawAnsible } from '../sources/ansible/index.ts';
import { isApiObject, judgeObject, kindOfObject } from '../sources/netbox/objects.ts';
import { isWebhookBody } from '../sources/netbox/webhook.ts';
import { MAX_RECORDS } from './limits.ts';
import { LineError, type Entry, type Parsed } from './parsed.ts';
import { isEvent, judgeEvent, judgeSavedWebhook } from './saved-events.ts';

interface Page extends Record<string, unknown> {
  results: unknown[];
}

const isPage = (value: unknown): value is Page => isRecord(value) && Array.isArray(value.results);

const isEnvelope = (value: unknown): boolean =>
  isRecord(value) && (value.Type === 'Notification' || 'detail-type' in value || 'specversion' in value);

const fault = (line: number, reason: string): Entry => ({ line, judge: () => rejected(reason) });

/** One page of several must not pass for the whole inventory. */
function missingPages(pages: Page[], lines: Parsed['lines']): Entry[] {
  const byKind = new Map<unknown, { first: Page; count: number; ids: Set<unknown> }>();
  for (const page of pages) {
    const objects = page.results.filter(isRecord);
    const kind = objects[0] && kindOfObject(objects[0]);
    const seen = byKind.get(kind) ?? { first: page, count: 0, ids: new Set() };
    seen.count = Math.max(seen.count, Number(textOf(page.count) ?? 0));
    for (const object of objects) seen.ids.add(object.id ?? object);
    byKind.set(kind, seen);
  }
  return [...byKind.values()]
    .filter(({ count, ids }) => ids.size < count)
    .map(({ first, count, ids }) =>
      fault(lines.get(first) ?? 1, `holds ${ids.size} of ${plural(count, 'record')}; add the other pages`),
    );
}

function judgeRecord(
  value: unknown,
  place: number,
  source: SourceSpec,
  admit: Admit,
): ReturnType<Entry['judge']> {
  if (!isRecord(value)) return rejected(`record ${place + 1} is not a map with a machine's fields`);
  if (isWebhookBody(value)) return judgeSavedWebhook(value, source, admit);
  if (isEvent(value)) return judgeEvent(value, place, admit);
  const kind = kindOfObject(value);
  if (!kind) return isApiObject(value) ? rejected('is neither a device nor a virtual machine') : admit(value);
  return objectsOf(source).includes(kind) ? judgeObject(value, kind, admit) : { kind: 'excluded' };
}

export function documentEntries(
  { documents, lines, broken }: Parsed,
  source: SourceSpec,
  admit: Admit,
): Entry[] {
  const entries = broken.map(({ line, message }) => fault(line, message));
  const pages: Page[] = [];

  const addRecord = (value: unknown, line: number): void => {
    const place = entries.length;
    entries.push({ line, judge: () => judgeRecord(value, place, source, admit) });
  };

  const visitEnvelope = (envelope: unknown, line: number): void => {
    try {
      for (const { value } of unwrap(JSON.stringify(envelope))) {
        if (isRecord(value) && (isEvent(value) || isWebhookBody(value))) addRecord(value, line);
        else entries.push(fault(line, 'the envelope holds no machine event'));
      }
    } catch (thrown) {
      entries.push(fault(line, printable(messageOf(thrown))));
    }
  };

  const visit = (value: unknown, outerLine: number): void => {
    enforce(MAX_RECORDS, entries.length, 'record');
    const line = lines.get(value) ?? outerLine;
    if (Array.isArray(value)) {
      for (const item of value) visit(item, line);
    } else if (isPage(value)) {
      pages.push(value);
      visit(value.results, line);
    } else if (isRecord(value) && Array.isArray(value.machines) && !('name' in value)) {
      visit(value.machines, line);
    } else if (isAnsibleList(value)) {
      for (const { variables, draft } of ansibleHosts(value)) {
        entries.push({ line: lines.get(variables) ?? line, judge: () => admit(draft()) });
      }
    } else if (isEnvelope(value)) {
      visitEnvelope(value, line);
    } else {
      addRecord(value, line);
    }
  };

  for (const { value, line } of documents) {
    if (isRawAnsible(value) && !isAnsibleList(value)) throw new LineError(line, RAW_ANSIBLE_HINT);
    visit(value, line);
  }
  return entries.concat(missingPages(pages, lines));
}
