import { readFile, readdir, stat } from 'node:fs/promises';
import { basename, join, relative } from 'node:path';
import { decodeText } from '../inventory/files/decode.ts';
import { emptyConfig } from '../model/api/config.ts';
import { InputError, messageOf } from '../util/problem.ts';
import { parseConfig, type ParsedConfig } from './parse.ts';

const MAX_FILE_BYTES = 8 * 1024 * 1024;

/** Reads a folder of YAML and JSON files with its subfolders, or one file. */
export async function loadConfig(path: string | undefined): Promise<ParsedConfig> {
  if (path === undefined) return { config: emptyConfig(), warnings: [] };
  const { files, passedOver } = await readFiles(path).catch((thrown: unknown) => {
    throw new InputError(`cannot read the configuration: ${messageOf(thrown)}`);
  });
  const { config, warnings } = parseConfig(files);
  // A rule that is silently missing removes its labels.
  warnings.push(
    ...passedOver.map((name) => `${name} is not read, because its name does not end in .yaml, .yml or .json`),
    ...files.filter(({ text }) => text.trim() === '').map(({ name }) => `${name} is empty`),
  );
  if (files.length === 0) warnings.push(`${path} holds no .yaml, .yml or .json file, so there are no rules`);
  return { config, warnings };
}

async function readFiles(
  root: string,
): Promise<{ files: { name: string; text: string }[]; passedOver: string[] }> {
  const nameOf = (path: string): string => relative(root, path) || basename(path);
  const isRead = (path: string): boolean => path === root || /\.(ya?ml|json)$/i.test(path);
  const paths = (await stat(root)).isDirectory() ? await findFiles(root) : [root];
  const files = [];
  for (const path of paths.filter(isRead)) files.push({ name: nameOf(path), text: await readText(path) });
  return { files, passedOver: paths.filter((path) => !isRead(path) && /\.txt$/i.test(path)).map(nameOf) };
}

async function findFiles(folder: string): Promise<string[]> {
  const found: string[] = [];
  for (const name of (await readdir(folder)).sort()) {
    if (name.startsWith('.') || name === 'node_modules') continue;
    const path = join(folder, name);
    found.push(...((await stat(path)).isDirectory() ? await findFiles(path) : [path]));
  }
  return found;
}

async function readText(path: string): Promise<string> {
  if ((await stat(path)).size > MAX_FILE_BYTES) throw new Error(`${path} is larger than 8 MiB`);
  const bytes = await readFile(path);
  try {
    return decodeText(bytes).replace(/\r(?!\n)/g, '\n');
  } catch (cause) {
    throw new Error(`${path} ${messageOf(cause)}`, { cause });
  }
}
