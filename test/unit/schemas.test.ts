import { Ajv } from 'ajv';
import { readFileSync, readdirSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { DOCUMENT_SCHEMAS } from '../../lib/model/api/config.ts';
import { eventSchema } from '../../lib/model/api/event.ts';
import { schemaFiles } from '../../scripts/json-schemas.ts';

const read = (path) => readFileSync(path, 'utf8');

function faultsBy(name) {
  const ajv = new Ajv({ allowUnionTypes: true, validateFormats: false });
  const check = ajv.compile(JSON.parse(read(`schemas/${name}.json`)));
  return (value) => (check(value) ? '' : ajv.errorsText(check.errors));
}

it.each(schemaFiles())('%s is up to date; `npm run schemas` renews it', (path, text) => {
  expect(read(path)).toBe(text);
});

describe('the configuration schema', () => {
  const faults = faultsBy('config');
  const document = (kind, spec) => ({ apiVersion: 'nodesync.io/v1', kind, metadata: { name: 'a' }, spec });

  it.each(readdirSync('examples/config'))('accepts the example %s', (file) => {
    const documents = parseAllDocuments(read(`examples/config/${file}`)).map((one) => one.toJS());
    expect(documents.length).toBeGreaterThan(0);
    expect(documents.map(faults).join('')).toBe('');
  });

  it.each([
    [true, 'Fleet', undefined],
    [true, 'Fleet', null],
    [true, 'NodeRule', { match: { roles: 'gpu' }, labels: { a: null, b: 7 } }],
    [true, 'Source', { type: 'ec2', pull: { regions: 'eu-west-1' } }],
    [true, 'Source', { cluster: 'edge' }],
    [false, 'NodeRule', { label: {} }],
    [false, 'NodeRule', { taints: [{ key: 'a', effect: 'Never' }] }],
    [false, 'Fleet', { sweepInterval: 'often' }],
    [false, 'Source', { type: 's3' }],
    [false, 'Pool', { cluster: 'edge', replicas: -1 }],
    [false, 'Rule', {}],
  ])('says %s, as nodesync does, to a %s with %j', (isValid, kind, spec) => {
    expect(DOCUMENT_SCHEMAS[kind]?.safeParse(document(kind, spec)).success ?? false).toBe(isValid);
    expect(faults(document(kind, spec)) === '').toBe(isValid);
  });
});

describe('the event schema', () => {
  const faults = faultsBy('event');

  it('accepts the example machines', () => {
    const events = parse(read('examples/machines.yaml')).map((machine) => ({
      type: 'machine.upserted',
      machine,
    }));
    expect(events.length).toBeGreaterThan(0);
    expect(events.map(faults).join('')).toBe('');
  });

  it.each([
    [true, { type: 'machine.deleted', id: 'w-1', version: 8, traceId: "the producer's own" }],
    [
      true,
      { type: 'machine.upserted', time: '2026-01-01T00:00:00+01:00', machine: { name: 'a', rack: null } },
    ],
    [false, { type: 'machine.upserted', machine: { name: 'a', role: 'gpu' } }],
    [false, { type: 'machine.deleted', id: 'w-1', time: 'yesterday' }],
    [false, { type: 'machine.deleted' }],
  ])('says %s, as nodesync does, to %j', (isValid, event) => {
    expect(eventSchema.safeParse(event).success).toBe(isValid);
    expect(faults(event) === '').toBe(isValid);
  });
});

it('describes the placement event', () => {
  const faults = faultsBy('placement-event');
  const subject = { version: 1, deployment: 'nodesync', cluster: 'edge', pool: 'db' };
  const decision = { failureDomain: 'a', previousFailureDomain: null, decidedAt: new Date(0).toISOString() };
  expect(faults({ ...subject, ...decision })).toBe('');
  expect(faults(subject)).toContain('failureDomain');
});
