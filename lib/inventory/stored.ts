// Compares a listing with the machines that a deployment has stored for its source.
import { uniq } from 'es-toolkit';
import { machineFields, type Machine } from '../model/api/machine.ts';
import type { MachineRecord } from '../model/stored/items.ts';
import { canonicalJson } from '../util/hash.ts';
import { groupBy } from '../util/lists.ts';
import { plural, printable, someOf } from '../util/text.ts';
import { splitFact, type Draft } from './draft.ts';
import { absenceFrom, type Listing } from './listing.ts';
import { factAt } from './mapping/inputs.ts';

type Records = ReadonlyMap<string, MachineRecord>;

const FIELDS = Object.keys(machineFields.omit({ id: true, attributes: true, labels: true }).shape);

const machinesIn = (records: Records): Map<string, Machine> =>
  new Map([...records].flatMap(([id, { machine }]) => (machine ? [[id, machine] as const] : [])));

/** The stored machines that the listing proves to be gone. */
export function absentIds(listing: Listing, records: Records): string[] {
  const stored = machinesIn(records);
  return [...stored.keys()].filter(absenceFrom(listing, stored));
}

/** A list that is told only in part gains items, and loses none. */
function joined(fact: string, stored: unknown, told: unknown): unknown {
  if (!Array.isArray(stored) || !Array.isArray(told)) return stored;
  const known = new Set(stored.map((item) => canonicalJson(item)));
  const added = (told as unknown[]).filter((item) => !known.has(canonicalJson(item)));
  // An old address may belong to another node by now.
  return fact === 'addresses' && added.length > 0 ? told : [...(stored as unknown[]), ...added];
}

function withStoredFacts(machine: Machine, stored: Machine, facts: string[]): Machine {
  const result: Draft & Machine = {
    ...machine,
    id: stored.id,
    attributes: { ...machine.attributes },
    labels: { ...machine.labels },
  };
  for (const fact of facts) {
    const [map, key = ''] = splitFact(fact);
    if (map === 'attributes' || map === 'labels') result[map][key] = stored[map][key] ?? '';
    else result[fact] = joined(fact, factAt(stored, fact), factAt(machine, fact));
  }
  return result;
}

const factsOf = (machine: Machine): string[] => [
  ...FIELDS.filter((field) => factAt(machine, field) !== undefined),
  ...(['attributes', 'labels'] as const).flatMap((map) =>
    Object.keys(machine[map]).map((key) => `${map}.${key}`),
  ),
];

/**
 * Gives each machine the stored value of every fact that the listing cannot tell, its id included.
 * `given` names facts that came from elsewhere, such as the command line.
 */
export function keepUntold(
  listing: Listing,
  records: Records,
  given: string[] = [],
): { listing: Listing; warning?: string } {
  const { isUntold, withoutSecrets } = listing;
  if (!isUntold) return { listing };
  const stored = machinesIn(records);
  const listed = new Set(listing.machines.map(({ id }) => id));
  const unlisted = groupBy(
    [...stored.values()].filter(({ id }) => !listed.has(id)),
    ({ name }) => name,
  );
  const namesake = (machine: Machine): Machine | undefined => {
    const same = unlisted.get(machine.name)?.filter((one) => listing.scope?.includes(one.id, one) ?? true);
    return same?.length === 1 && isUntold(machine, 'id') ? same[0] : undefined;
  };

  const kept: string[][] = [];
  const machines = listing.machines.map((machine) => {
    const before = stored.get(machine.id) ?? namesake(machine);
    if (!before) return machine;
    const differing = (other: Machine, facts: string[]): string[] =>
      facts.filter((fact) => canonicalJson(factAt(other, fact)) !== canonicalJson(factAt(machine, fact)));
    const untold = factsOf(withoutSecrets?.(before) ?? before).filter(
      (fact) => !given.includes(fact) && isUntold(machine, fact),
    );
    const result = withStoredFacts(machine, before, differing(before, untold));
    const facts = differing(result, untold);
    if (facts.length > 0) kept.push(facts);
    return result;
  });
  const warning = `the input cannot tell ${someOf(uniq(kept.flat()), 8)}, so what is stored stays for ${plural(kept.length, 'machine')}`;
  return { listing: { ...listing, machines }, warning: kept.length > 0 ? printable(warning) : undefined };
}
