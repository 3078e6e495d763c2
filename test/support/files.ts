import { mkdtempSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inject } from 'vitest';
import { stringify } from 'yaml';

export const newFolder = () => mkdtempSync(join(inject('scratch'), 'f'));

export function file(content, name = 'machines.json') {
  const path = join(newFolder(), name);
  writeFileSync(path, typeof content === 'string' ? content : JSON.stringify(content));
  return path;
}

export const configFolder = (documents) =>
  join(
    file(documents.map((document) => stringify(document)).join('---\n') || '# No rules.\n', 'config.yaml'),
    '..',
  );
