// What release 1 offered without a server. See README.md in this folder before changing anything here.
import { Ajv } from 'ajv';
import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { expectToContain } from './support/contains.ts';
import { readFixture } from './support/fixtures.ts';
import { runOffline } from './support/local-commands.ts';
import { describePackage } from './support/package.ts';
import { samplesOf } from './support/schema-samples.ts';

it('keeps the JSON and exit statuses of the commands that need nothing', async () => {
  expectToContain(await runOffline(), readFixture('commands-offline'));
});

it("keeps the package's exports, the construct's options, and the stack's logical ids and outputs", () => {
  expectToContain(describePackage(), readFixture('construct'));
});

it.each(Object.entries(readFixture('schemas')))(
  'accepts in schemas/%s.json what release 1 did',
  (name, old) => {
    const ajv = new Ajv({ strict: false, validateFormats: false });
    const accepts = ajv.compile(JSON.parse(readFileSync(`schemas/${name}.json`, 'utf8')));
    const samples = samplesOf(old);
    expect(samples.length).toBeGreaterThan(10);
    expect(samples.filter((sample) => !accepts(sample))).toEqual([]);
  },
);
