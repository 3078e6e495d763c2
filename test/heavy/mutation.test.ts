import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, it } from 'vitest';

it(
  'answers mutated input with a result or a clear error, within 256 MB and without hanging',
  { timeout: 150_000 },
  async () => {
    const args = ['--max-old-space-size=256', '--import', 'tsx', 'test/support/mutate-parsers.ts'];
    const { stdout } = await promisify(execFile)(process.execPath, args, { timeout: 120_000 });
    const { accepted, refused } = JSON.parse(stdout);
    expect(Math.min(accepted, refused)).toBeGreaterThan(300);
  },
);
