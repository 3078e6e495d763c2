// Writes API objects as NetBox's CSV export shows them: display text, rounded sizes and Python's literals.
function python(value) {
  if (value === null || typeof value === 'boolean')
    return { true: 'True', false: 'False', null: 'None' }[value];
  if (typeof value === 'string') return value.includes("'") ? JSON.stringify(value) : `'${value}'`;
  if (typeof value !== 'object') return String(value);
  if (Array.isArray(value)) return `[${value.map(python).join(', ')}]`;
  const entries = Object.entries(value).map(([key, item]) => `'${key}': ${python(item)}`);
  return `{${entries.join(', ')}}`;
}

function shown(value) {
  if (value === null || value === undefined) return '';
  if (Array.isArray(value)) return value.map(shown).join(',');
  if (typeof value === 'string') return value.replace(/^([\d-]{10})T(.*)Z$/, '$1 $2+00:00');
  return value.display ?? (value.value && value.label) ?? value.address ?? python(value);
}

const size = (megabytes) =>
  megabytes >= 1000 ? `${(megabytes / 1000).toFixed(2)} GB` : megabytes && `${megabytes} MB`;

function columnsOf(object) {
  const { device_type: type, primary_ip4, primary_ip6 } = object;
  const own = type
    ? {
        Location: object.location,
        Rack: object.rack,
        Manufacturer: type.manufacturer,
        Type: type,
        'Asset tag': object.asset_tag,
        Position: object.position,
        'Position (Device Bay)': null,
      }
    : {
        Type: null,
        VCPUs: object.vcpus?.toFixed(2),
        Memory: size(object.memory),
        Disk: size(object.disk),
        Device: object.device,
        'Start on boot': 'Off',
      };
  return {
    ...{
      Name: object.name,
      Status: object.status,
      Tenant: object.tenant,
      Site: object.site,
      Role: object.role,
    },
    ...own,
    ...{
      'IP Address': primary_ip6 ?? primary_ip4,
      ID: object.id,
      'IPv4 Address': primary_ip4,
      'IPv6 Address': primary_ip6,
    },
    ...{
      Cluster: object.cluster,
      Platform: object.platform,
      'Serial number': object.serial,
      Tags: object.tags,
    },
    ...{ 'Owner Group': 'Infra', Owner: 'ops', 'Last updated': '2026-03-02T09:15:00.123456+00:00' },
    ...object.custom_fields,
  };
}

/** All Data, or the columns that `isShown` keeps. */
export function exportOf(objects, isShown: (title: string) => boolean = () => true) {
  const rows = objects.map(columnsOf);
  const titles = Object.keys(rows[0]).filter(isShown);
  const cell = (text) => (/[",\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);
  return [titles, ...rows.map((row) => titles.map((title) => cell(shown(row[title]))))]
    .map((cells) => `${cells.join()}\r\n`)
    .join('');
}

export const pageOf = (results, more = {}) => ({
  count: results.length,
  next: null,
  previous: null,
  results,
  ...more,
});
