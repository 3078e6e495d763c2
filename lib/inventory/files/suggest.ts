// Guesses the Source that would read a file which no format fits. The guess is only ever shown, never used.
import { maxBy, uniq } from 'es-toolkit';
import { EVERY, writePath } from '../../model/api/record-path.ts';
import { isRecord } from '../../util/hash.ts';
import { printable } from '../../util/text.ts';
import { entriesOf, ownField, textOf } from '../draft.ts';
import { valueAt } from '../mapping/paths.ts';
import { fieldOfTitle, pathOfTitle } from './columns.ts';

const SAMPLE = 20;
const MOST_KEYS = 200;

const ADDRESS =
  /^((primary|private|internal|node|access)?(ip|ipv4|ipv6)(address(es)?)?|(internal)?address(es)?)$/;

/** For each field, the keys that may hold it, the likeliest first. */
const GUESSES: Record<string, RegExp[]> = {
  name: [
    /^(hostnameoverride|nodename)$/,
    /^hostname$/,
    /^(name|vm|(vm|server|machine|device|instance|computer)name)$/,
    /^(fqdn|dnsname|server|node|machine|host|device|computer)$/,
  ],
  id: [/^(sysid|uuid)$/],
  roles: [/^(node)?roles?$/],
  zone: [/^(availability)?zone$/],
  rack: [/^rack$/],
  addresses: [ADDRESS],
  labels: [/^(node)?labels$/],
  taints: [/^(node)?taints$/],
};

const bare = (key = ''): string => key.toLowerCase().replace(/[^a-z0-9]/g, '');

/** The paths of a record's values, two maps deep. */
function pathsIn(value: unknown, depth = 2): string[][] {
  return entriesOf(value)
    .slice(0, MOST_KEYS)
    .flatMap(([key, item]) => [
      [key],
      ...(depth > 1 ? pathsIn(item, depth - 1).map((path) => [key, ...path]) : []),
    ]);
}

function guessFields(records: unknown[], isKeyed: boolean): Record<string, string[]> {
  const paths = [
    ...new Map(records.flatMap((record) => pathsIn(record)).map((path) => [writePath(path), path])).values(),
  ];
  const hasText = (path: string[], record: unknown): boolean => textOf(valueAt(record, path)) !== undefined;
  const like = (pattern: RegExp): string[][] =>
    paths.filter((path) => pattern.test(bare(path.at(-1)))).sort((a, b) => a.length - b.length);

  const fields: Record<string, string[][]> = {};
  for (const [field, patterns] of Object.entries(GUESSES)) {
    const found = patterns.flatMap(like).filter((path) => field !== 'id' || path.length === 1);
    // `zone: {name: fra}` names the zone, and not the machine.
    const named = found.map(
      (path) => like(/^name$/).find(([first]) => first === path[0] && field !== 'name') ?? path,
    );
    fields[field] =
      field === 'name'
        ? found.filter(([first, second]) => !second || first === 'metadata' || second !== 'name')
        : named.slice(0, 1);
    if (['labels', 'taints', 'addresses'].includes(field)) fields[field] = found.slice(0, 1);
  }
  // Enough alternatives for every record to have a name. Installers take the address where there is none.
  const names = [...(fields.name ?? []), ...(isKeyed ? [['_key']] : []), ...(fields.addresses ?? [])];
  fields.name = names.filter((path) =>
    records.some((record) => names.find((one) => hasText(one, record)) === path),
  );
  return Object.fromEntries(
    Object.entries(fields).flatMap(([field, from]) =>
      from.length > 0 ? [[field, from.map((path) => `record${writePath(path)}`)]] : [],
    ),
  );
}

/** The paths at which a document has a list of maps, or a map of them. */
function listsIn(value: unknown, path: string[] = []): string[][] {
  if (Array.isArray(value)) return value.some(isRecord) ? [path, ...listsIn(value.find(isRecord), path)] : [];
  const entries = entriesOf(value);
  const isKeyed = entries.length > 0 && entries.every(([, item]) => isRecord(item));
  const below =
    path.length < 4 ? entries.slice(0, SAMPLE).flatMap(([key, item]) => listsIn(item, [...path, key])) : [];
  return isKeyed ? [...below, [...path, EVERY]] : below;
}

function sourceText(name: string, lines: string[], fields: Record<string, string[]>): string {
  const yaml = (text: string): string => (/^[\w.-]+$/.test(text) ? text : JSON.stringify(text));
  const mapped = Object.entries(fields).map(([field, from]) => {
    const list = from.map(yaml).join(', ');
    return `    ${field}: ${from.length > 1 ? `[${list}]` : list}`;
  });
  const document = [
    'apiVersion: nodesync.io/v1',
    'kind: Source',
    `metadata: { name: ${yaml(name)} }`,
    'spec:',
  ];
  return [
    'This Source would probably read it. Save it in the configuration folder, and pass that with -c:',
    '',
    ...[...document, ...lines, '  fields:', ...mapped].map(printable),
  ].join('\n');
}

export function suggestForDocuments(documents: unknown[], sourceName: string): string | undefined {
  const some = documents.slice(0, SAMPLE);
  const paths = new Map(
    [...some.flatMap((document) => listsIn(document)), []].map((path) => [writePath(path), path]),
  );
  const candidates = [...paths.values()].slice(-MOST_KEYS).map((path) => {
    const records = some
      .flatMap((document) => [valueAt(document, path)].flat().slice(0, SAMPLE))
      .filter(isRecord);
    const fields = guessFields(records, path.at(-1) === EVERY);
    const isLikely = path.some((step) =>
      /(host|node|machine|server|instance|vm|device|item|result)s?$/i.test(step),
    );
    // Any map of maps has keys, so those alone show nothing.
    const facts = Object.values(fields).filter(([first]) => first !== 'record._key').length;
    return {
      path,
      records,
      fields,
      points: fields.name && facts > 0 ? facts + 2 * Number(isLikely) - Number(path.at(-1) === EVERY) / 2 : 0,
    };
  });
  const best = maxBy(candidates, ({ points }) => points);
  if (!best?.points) return undefined;

  const path = writePath(best.path).replace(/^\./, '');
  const lines = [`  records: ${/^\w[\w.*-]*$/.test(path) ? path : JSON.stringify(path || '.')}`];
  // Manifests often hold Secrets between the hosts.
  const kinds = uniq(best.records.map((record) => textOf(ownField(record, 'kind'))));
  const kind =
    kinds.length > 1
      ? kinds.find((one) => /^\w*(Host|Machine|Node|Server|Hardware)$/.test(one ?? ''))
      : undefined;
  if (kind) lines.push(`  filter: { attributes: { kind: ${kind} } }`);
  return sourceText(sourceName, lines, best.fields);
}

const nameColumn = (titles: string[]): string | undefined =>
  GUESSES.name?.flatMap((pattern) => titles.filter((title) => pattern.test(bare(title))))[0];

/** How much a row looks like the header of a table of machines, whatever it calls their names. */
export const foreignHeaderScore = (cells: string[]): number =>
  nameColumn(cells) ? cells.filter(Boolean).length : 0;

export function suggestForTable(titles: string[], sourceName: string): string {
  const address = titles.find((title) => ADDRESS.test(bare(title)) && !fieldOfTitle(title));
  const name = [pathOfTitle(nameColumn(titles) ?? '')];
  return sourceText(sourceName, [], address ? { name, addresses: [pathOfTitle(address)] } : { name });
}
