// Tells the formats that are written in JSON or YAML apart, and finds their records.
import type { SourceSpec } from '../../model/api/source.ts';
import { isRecord } from '../../util/hash.ts';
import { enforce } from '../../util/limits.ts';
import { messageOf } from '../../util/problem.ts';
import { plural, printable } from '../../util/text.ts';
import { rejected, type Admit } from '../admit.ts';
import { textOf, type Draft } from '../draft.ts';
import { unwrap } from '../envelopes.ts';
import { askSources } from '../sources/index.ts';
import { kindOfObject } from '../sources/netbox/objects.ts';
import { MAX_RECORDS } from './limits.ts';
import { LineError, type Entry, type FileResult, type Parsed } from './parsed.ts';
import { admitEvent, isEvent } from './saved-events.ts';

interface Page extends Record<string, unknown> {
  results: unknown[];
}

const isPage = (value: unknown): value is Page => isRecord(value) && Array.isArray(value.results);

const isMachineList = (value: unknown): value is { machines: unknown[] } =>
  isRecord(value) && Array.isArray(value.machines) && !('name' in value);

const isEnvelope = (value: unknown): boolean =>
  isRecord(value) && (value.Type === 'Notification' || 'detail-type' in value || 'specversion' in value);

const fault = (line: number, reason: string): Entry => ({ line, judge: () => rejected(reason) });

/** Reports a NetBox list whose pages are not all there, so that a part is not taken for the whole inventory. */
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

export function documentEntries(
  { documents, lines, broken }: Parsed,
  source: SourceSpec,
  admit: Admit,
): Entry[] {
  const entries = broken.map(({ line, message }) => fault(line, message));
  const pages: Page[] = [];

  const admitSavedEvent = (value: Draft, place: number): FileResult | undefined =>
    askSources((kind) => kind.fromSavedEvent?.(value, source, admit)) ??
    (isEvent(value) ? admitEvent(value, place, admit) : undefined);

  const admitRecord = (value: unknown, place: number): FileResult => {
    if (!isRecord(value)) return rejected(`record ${place + 1} is not a map with a machine's fields`);
    const event = admitSavedEvent(value, place);
    return event ?? askSources((kind) => kind.fromFileRecord?.(value, source, admit)) ?? admit(value);
  };

  const visitEnvelope = (envelope: unknown, line: number): void => {
    try {
      for (const { value } of unwrap(JSON.stringify(envelope))) {
        const event = isRecord(value) ? admitSavedEvent(value, entries.length) : undefined;
        entries.push({ line, judge: () => event ?? rejected('the envelope holds no machine event') });
      }
    } catch (thrown) {
      entries.push(fault(line, printable(messageOf(thrown))));
    }
  };

  const visitRecords = (value: unknown, line: number): void => {
    const drafts = askSources((kind) => kind.fromFileDocument?.(value));
    const place = entries.length;
    if (drafts) {
      for (const { origin, draft } of drafts)
        entries.push({ line: lines.get(origin) ?? line, judge: () => admit(draft()) });
    } else if (isEnvelope(value)) visitEnvelope(value, line);
    else entries.push({ line, judge: () => admitRecord(value, place) });
  };

  const visit = (value: unknown, outerLine: number): void => {
    enforce(MAX_RECORDS, entries.length, 'record');
    const line = lines.get(value) ?? outerLine;
    if (isPage(value)) pages.push(value);
    const list = isPage(value) ? value.results : isMachineList(value) ? value.machines : value;
    if (Array.isArray(list)) for (const item of list) visit(item, line);
    else visitRecords(value, line);
  };

  for (const { value, line } of documents) {
    const advice = askSources((kind) => kind.adviceForDocument?.(value));
    if (advice) throw new LineError(line, advice);
    visit(value, line);
  }
  return entries.concat(missingPages(pages, lines));
}
