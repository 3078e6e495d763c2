// NetBox's CSV export. A row is rebuilt as the API's object, so that both give the same machine.
import { objectsOf, type ObjectKind, type SourceSpec } from '../../../model/api/source.ts';
import { columnKey, splitList, type Draft } from '../../draft.ts';
import type { Row } from '../../files/csv.ts';
import { LineError } from '../../files/parsed.ts';
import { netboxDraft } from './objects.ts';

const TYPICAL = [
  'tenant',
  'site',
  'location',
  'manufacturer',
  'type',
  'ip_address',
  'vcpus',
  'last_updated',
  'tags',
];
const NATIVE = ['roles', 'state', 'addresses', 'zone'];
const LIKELY_NATIVE = /^(pool|host|provider.?id|(labels|attributes)(\..+)?)$/i;

/** Column -> the API's field, where the two differ. */
const RENAMED = new Map([
  ['ip_address', 'primary_ip'],
  ['ipv4_address', 'primary_ip4'],
  ['ipv6_address', 'primary_ip6'],
  ['serial_number', 'serial'],
  ['device_role', 'role'],
  ['device_type', 'type'],
]);

/** NetBox's own columns. Any other is a custom field, under its label. */
const BUILT_IN = new Set(
  `id name status tenant site location rack role manufacturer type platform serial asset_tag position cluster device
  primary_ip primary_ip4 primary_ip6 vcpus memory disk tags created last_updated description comments contacts
  tenant_group region site_group parent_device rack_face face latitude longitude airflow oob_ip virtual_chassis
  vc_position vc_priority config_template u_height console_ports console_server_ports power_ports power_outlets
  interfaces front_ports rear_ports device_bays module_bays inventory_items virtual_disks`.split(/\s+/),
);

function fieldOf(title: string): string {
  const key = columnKey(title).replace(/^(memory|disk|position)_\((mb|gb|u)\)$/, '$1');
  return RENAMED.get(key) ?? key;
}

function isNetboxExport(titles: string[], { type }: SourceSpec): boolean {
  const keys = new Set(titles.map(columnKey));
  if (type === 'generic' || !keys.has('name')) return false;
  const typical = keys.has('status') ? TYPICAL.filter((key) => keys.has(key)).length : 0;
  // With one of our own titles, ask for more of NetBox's: a custom field may be called "Zone" too.
  if (NATIVE.some((key) => keys.has(key))) return typical >= 6;
  return type === 'netbox' || typical >= (titles.some((title) => LIKELY_NATIVE.test(title)) ? 6 : 3);
}

/** Undefined when no column tells devices from virtual machines. */
function kindOfExport(titles: string[]): ObjectKind | undefined {
  const has = (...fields: string[]): boolean => titles.some((title) => fields.includes(fieldOf(title)));
  if (has('rack', 'manufacturer')) return 'device';
  if (has('vcpus', 'memory', 'disk', 'device')) return 'vm';
  return has('type', 'location') ? 'device' : undefined;
}

export function exportReader(header: Row, source: SourceSpec): ((cells: string[]) => Draft) | undefined {
  const titles = header.cells;
  if (!isNetboxExport(titles, source)) return undefined;
  const objects = objectsOf(source);
  const kind = kindOfExport(titles) ?? (objects.length === 1 ? objects[0] : undefined);
  if (!kind && titles.some((title) => columnKey(title) === 'id')) {
    const reason = 'cannot tell devices from virtual machines; export the Rack or VCPUs column too';
    throw new LineError(header.line, reason);
  }
  const fields = titles.map(fieldOf);
  return (cells) => {
    const filled = fields
      .map((field, index) => [field, cells[index] ?? ''] as const)
      .filter(([, cell]) => cell);
    const row = Object.fromEntries(filled.filter(([field]) => BUILT_IN.has(field)));
    const custom = filled
      .filter(([field]) => field && !BUILT_IN.has(field))
      .map(([field, cell]) => [field, /^(true|false)$/i.test(cell) ? cell.toLowerCase() : cell] as const);
    const nested = {
      device_type: kind !== 'vm' ? { model: row.type, manufacturer: row.manufacturer } : undefined,
      tags: splitList(row.tags),
      custom_fields: Object.fromEntries(custom),
    };
    return netboxDraft({ ...row, ...nested }, kind ?? 'device');
  };
}
