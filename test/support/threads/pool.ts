// Loading a bundle, and running it for the first time, costs more than most tests' work. So integration tests run the
// built functions and the built CLI in threads that they hand on.
import { memoize } from 'es-toolkit';
import { readFileSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import { FunctionHost } from '../../../lib/local/function-host.ts';
import { file } from '../files.ts';
import { startProxy } from '../proxy.ts';

export const reusesThreads = () => process.env.REUSE_THREADS === '1';

const spare = new Set();

/** Threads of one kind, for one user at a time. */
function borrow(runner, { name, timeoutSeconds, env, onLog }) {
  const kind = `${name} ${timeoutSeconds}`;
  const threads = [...spare].find((one) => one.kind === kind) ?? {
    kind,
    // Some AWS clients last as long as their module, and keep the address that they first found.
    aws: startProxy(),
    host: new FunctionHost({
      name,
      timeoutSeconds,
      env,
      bundle: new URL(runner, import.meta.url),
      onLog: (line) => threads.onLog?.(line),
    }),
  };
  spare.delete(threads);
  threads.onLog = onLog;
  let [running, isOver] = [0, false];

  async function invoke(request) {
    running++;
    try {
      const aws = await threads.aws;
      if (isOver) throw new Error(`${name} has been stopped`);
      aws.target = env.AWS_ENDPOINT_URL;
      return await threads.host.invoke({ request, env: { ...env, AWS_ENDPOINT_URL: aws.url } });
    } finally {
      running--;
    }
  }

  async function giveBack() {
    isOver = true;
    if (running > 0) await threads.host.kill();
    threads.onLog = undefined;
    spare.add(threads);
  }
  return { invoke, giveBack };
}

/** A bundle ends with the function's own module. This copy exports that part as a function that returns the handler. */
const restartable = memoize((bundle) => {
  const code = readFileSync(new URL(bundle), 'utf8');
  const ending = /(var\{[\w,]+\}=setUpFunction\(process\.env\).*)export\{handler\};/s;
  if (!ending.test(code)) throw new Error(`${bundle} does not end with a function's module`);
  return pathToFileURL(file(code.replace(ending, 'export default()=>{$1return handler}'), 'index.mjs')).href;
});

/** Stands in for a FunctionHost, until it is killed. */
export function hostInThreads(options) {
  const { invoke, giveBack } = borrow('function.mjs', options);
  const [deployment, program] = [crypto.randomUUID(), restartable(options.bundle.href)];
  return { warm() {}, invoke: (event) => invoke({ deployment, program, event }), kill: giveBack };
}

export function runInThread(program, args, env) {
  const { invoke, giveBack } = borrow('command.mjs', {
    name: 'nodesync',
    timeoutSeconds: 600,
    env,
    onLog: console.error,
  });
  return invoke({ program: pathToFileURL(program).href, args }).finally(giveBack);
}
