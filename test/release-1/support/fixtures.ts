// Reads and writes what was captured: one entry a line, with long runs of padding shortened.
import { readFileSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

export const fixturePath = (name) => fileURLToPath(new URL(`../fixtures/${name}`, import.meta.url));

export function readFixture(name) {
  const text = readFileSync(fixturePath(`${name}.json`), 'utf8');
  return JSON.parse(text.replace(/<(\d+) x>/g, (_, count) => 'x'.repeat(count)));
}

export function writeFixture(name, entries) {
  const lines = Object.entries(entries).map((entry) => entry.map((part) => JSON.stringify(part)).join(': '));
  const text = `{\n${lines.join(',\n')}\n}\n`.replace(/x{100,}/g, (run) => `<${run.length} x>`);
  writeFileSync(fixturePath(`${name}.json`), text);
}

/** The moments of the story at which everything stored is noted, in order. */
export const STAGES = ['stored', 'rolling', 'settled', 'importing', 'held', 'approved', 'steered', 'failed'];

const stageFile = (index) => `stages/${index + 1}-${STAGES[index]}`;

/** Each file holds only what differs from the stage before. Null is an entry that has gone. */
export function writeStages(stages) {
  for (const [index, name] of STAGES.entries()) {
    const [before = {}, now] = [stages[STAGES[index - 1]], stages[name]];
    const changed = Object.keys({ ...now, ...before }).filter(
      (key) => JSON.stringify(before[key]) !== JSON.stringify(now[key]),
    );
    writeFixture(stageFile(index), Object.fromEntries(changed.map((key) => [key, now[key] ?? null])));
  }
}

export function readStage(name) {
  const files = STAGES.slice(0, STAGES.indexOf(name) + 1).map((_, index) => readFixture(stageFile(index)));
  return Object.fromEntries(Object.entries(Object.assign({}, ...files)).filter(([, value]) => value));
}

/** A stage's entries are keyed `KIND NAME`. This gives those of one kind, as `[name, value]`. */
export const entriesOf = (stage, kind) =>
  Object.entries(stage)
    .filter(([key]) => key.startsWith(`${kind} `))
    .map(([key, value]) => [key.slice(kind.length + 1), value]);
