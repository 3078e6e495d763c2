// What a NetBox record can tell of its machine, and which machines a file of them speaks for.
import { objectsOf, type ObjectKind, type SourceSpec } from '../../../model/api/source.ts';
import type { Scope } from '../../listing.ts';

export const KIND_NAMES: Record<ObjectKind, string> = { device: 'devices', vm: 'virtual machines' };

const own = (...fields: string[]): [string, string[]][] =>
  fields.map((field) => [`attributes.${field}`, [field]]);

/** By a machine's fact, the fields that it is made from. */
const FIELDS = new Map<string, string[]>([
  ['id', ['id']],
  ['name', ['name']],
  ['cluster', ['cluster']],
  ['roles', ['role']],
  ['state', ['status']],
  ['zone', ['site']],
  ['rack', ['rack']],
  ['host', ['device']],
  ['addresses', ['primary_ip4', 'primary_ip6']],
  ['attributes.model', ['type']],
  ...own('site', 'location', 'tenant', 'platform', 'manufacturer', 'serial', 'asset_tag', 'position'),
  ...own('vcpus', 'memory', 'disk', 'tags'),
]);

/** The fields that only the other kind has. */
const NOT_OF: Record<ObjectKind, Set<string>> = {
  device: new Set(['device', 'vcpus', 'memory', 'disk']),
  vm: new Set(['rack', 'location', 'type', 'manufacturer', 'asset_tag', 'position']),
};

/** Whether a record that has these fields can tell a fact. Undefined for a fact that is none of NetBox's own. */
export function tellsBuiltIn(
  fact: string,
  kind: ObjectKind | undefined,
  has: (field: string) => boolean,
): boolean | undefined {
  if (fact === 'attributes.object') return kind !== undefined;
  return FIELDS.get(fact)?.every((field) => has(field) || (kind !== undefined && NOT_OF[kind].has(field)));
}

/** Devices and virtual machines are listed apart, so a list of one says nothing of the other. */
export function scopeOf(kinds: ReadonlySet<ObjectKind | undefined>, source: SourceSpec): Scope | undefined {
  const unlisted = objectsOf(source).filter((kind) => !kinds.has(kind));
  if (unlisted.length === 0) return undefined;
  const listed = objectsOf(source).filter((kind) => kinds.has(kind));
  const names = (some: ObjectKind[]): string => some.map((kind) => KIND_NAMES[kind]).join(' or ');
  return {
    includes(id, stored) {
      const kind = /^(device|vm)-(\d+|[\da-f-]{36})$/.exec(id)?.[1];
      // A machine that goes by its name may be called vm-1 and be a device.
      const known = stored?.attributes.object ?? (source.fields?.id ? undefined : kind);
      return listed.some((one) => one === known);
    },
    limit:
      listed.length === 0
        ? `nothing is pruned, because the file does not show that it lists ${names(unlisted)}; the Source's objects can say which it has`
        : `only machines known to be ${names(listed)} are pruned, because the file lists no ${names(unlisted)}; if the source has none, set its objects to [${listed.join()}]`,
  };
}
