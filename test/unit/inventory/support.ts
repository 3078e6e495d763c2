import { readFileSync } from 'node:fs';
import { readInventory } from '../../../lib/inventory/files/read.ts';
import { sourceSpecSchema } from '../../../lib/model/api/source.ts';

export const sourceWith = (spec = {}) => sourceSpecSchema.parse(spec);

/** Reads text, bytes, or any other value as JSON. */
export function readWhole(content, spec = {}) {
  const text =
    typeof content === 'string' || Buffer.isBuffer(content) ? content : JSON.stringify(content, null, 2);
  return readInventory(Buffer.from(text), { name: 'f', source: sourceWith(spec) });
}

/** The records of a file, without what is said about it. */
export function read(content, spec = {}) {
  const { machines, deleted, rejected, stated } = readWhole(content, spec);
  return { machines, deleted, rejected, ...(stated && { stated }) };
}

export const fixture = (name) => readFileSync(new URL(`fixtures/${name}`, import.meta.url), 'utf8');

export const namesIn = (listing) => listing.machines.map(({ name }) => name);

export const machine = (name, fields = {}) => ({
  name,
  id: name,
  roles: [],
  addresses: [],
  attributes: {},
  labels: {},
  ...fields,
});
