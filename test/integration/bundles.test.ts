import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { FUNCTIONS } from '../../lib/aws/topology.ts';

// One `import()` that the build does not make static keeps every operation of the clients behind it.
it.each(Object.keys(FUNCTIONS))('the %s bundle has only the AWS operations that are used', (name) => {
  const code = readFileSync(`dist/functions/${name}/index.mjs`, 'utf8');
  expect([code.includes('GetItemCommand'), code.includes('createAggregatedClient')]).toEqual([true, false]);
});
