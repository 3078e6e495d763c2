// Many formats leave out an empty field, so only its absence from every record shows that it may have been cut.
import type { SourceSpec } from '../model/api/source.ts';
import { columnKey, splitFact, type Tells } from './draft.ts';

/** Whether a fact is among these. One that ends in `*` stands for any with that prefix. */
export function isAmong(facts: ReadonlySet<string>, fact: string): boolean {
  if (fact.endsWith('*')) return [...facts].some((one) => one.startsWith(fact.slice(0, -1)));
  return facts.has(fact) || facts.has(columnKey(fact));
}

/** Takes every fact for unknown but those that some record has a field for, and those that the Source supplies. */
export function unknownExcept(present: ReadonlySet<string>, { cluster, fields }: SourceSpec): Tells {
  const wholeMaps = (['attributes', 'labels'] as const).flatMap((map) =>
    Object.keys(fields?.[map] ?? {}).flatMap((key) =>
      key.endsWith('*') ? `${map}.${key.slice(0, -1)}` : [],
    ),
  );
  const isSupplied = (fact: string): boolean =>
    fact === 'cluster' ? cluster !== undefined : wholeMaps.some((prefix) => fact.startsWith(prefix));
  return (fact) => {
    const [field] = splitFact(fact);
    const isKnown = field === 'record' || present.has(field) || isAmong(present, fact) || isSupplied(fact);
    return isKnown ? undefined : null;
  };
}
