// A Source's `fields` and `filter`. Both see a record in the shape of a machine, whatever format it came in.
import type { FieldMapping, SourceFilter } from '../model/api/source.ts';
import { isRecord } from '../util/hash.ts';
import { allOf, type Condition } from '../util/text.ts';
import { columnKey, isPresent, ownField, splitList, textOf, type Draft } from './draft.ts';

const LIST_FIELDS = new Set(['roles', 'addresses']);

function factAt(draft: Draft, path: string): unknown {
  const dot = path.indexOf('.');
  if (dot < 0) return draft[path];
  const map = draft[path.slice(0, dot)];
  const key = path.slice(dot + 1);
  return ownField(map, key) ?? ownField(map, columnKey(key));
}

function firstFact(draft: Draft, paths: string[]): string | undefined {
  const facts = paths.map((path) => factAt(draft, path));
  return facts.flat().map(textOf).find(isPresent);
}

function allFacts(draft: Draft, paths: string[]): unknown[] {
  const facts = paths.map((path) => factAt(draft, path));
  return facts.flatMap((fact): unknown[] => (Array.isArray(fact) ? fact : splitList(textOf(fact))));
}

export function mapFields(draft: Draft, mapping: FieldMapping): Draft {
  const mapped = { ...draft };
  for (const [field, from] of Object.entries(mapping)) {
    const existing = draft[field] ?? {};
    if (Array.isArray(from)) {
      mapped[field] = LIST_FIELDS.has(field) ? allFacts(draft, from) : firstFact(draft, from);
    } else if (isRecord(existing)) {
      const added = Object.entries(from).map(
        ([key, paths]) => [key, firstFact(draft, paths) ?? null] as const,
      );
      mapped[field] = { ...existing, ...Object.fromEntries(added) };
    }
  }
  return mapped;
}

/** Whether a record counts: every given part must hold, through any of its patterns. */
export function compileFilter({ attributes = {}, ...fields }: SourceFilter = {}): (draft: Draft) => boolean {
  // An attribute such as `tags` holds a list, of which one item is enough.
  const condition = (path: string, patterns: string[]): Condition<Draft> => [
    patterns,
    (draft) => [factAt(draft, path), ...allFacts(draft, [path])].map(textOf).filter(isPresent),
  ];
  return allOf([
    ...Object.entries(fields).map(([name, list]) =>
      condition(name === 'roles' ? name : name.slice(0, -1), list),
    ),
    ...Object.entries(attributes).map(([key, list]) => condition(`attributes.${key}`, list)),
  ]);
}
