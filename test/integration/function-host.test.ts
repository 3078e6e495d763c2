import { once } from 'node:events';
import { pathToFileURL } from 'node:url';
import { expect, it } from 'vitest';
import { FunctionHost } from '../../lib/local/function-host.ts';
import { file } from '../support/files.ts';

/** `started` resolves at the handler's first log line. */
function hostOf(body, timeoutSeconds = 60) {
  const code = `import { gzipSync } from 'node:zlib'; export async function handler(event) { ${body} }`;
  const log = new EventTarget();
  const onLog = () => log.dispatchEvent(new Event('line'));
  const bundle = pathToFileURL(file(code, 'index.mjs'));
  return {
    host: new FunctionHost({ name: 'f', bundle, timeoutSeconds, env: {}, onLog }),
    started: () => once(log, 'line'),
  };
}

it('survives the ending of instances that are compressing', async () => {
  const { host, started } = hostOf(`console.log('started');
    for (;;) { for (let i = 0; i < 20; i++) gzipSync('a'); await new Promise(setImmediate); }`);
  for (let round = 0; round < 40; round++) {
    const ended = expect(host.invoke({})).rejects.toThrow('f was ended before it answered');
    await started();
    await host.kill();
    await ended;
  }
});

it.each([
  ['never yields', 'for (;;);'],
  ['would answer just too late', 'for (const end = Date.now() + 3100; Date.now() < end; );'],
])('ends an instance that %s, and starts another', async (_, work) => {
  const { host } = hostOf(`if (event.works) { ${work} } return 'done';`, 3);
  await expect(host.invoke({ works: true })).rejects.toThrow('f was ended before it answered');
  expect(await host.invoke({})).toBe('done');
  await host.kill();
});
