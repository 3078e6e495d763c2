import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { Worker } from 'node:worker_threads';

// What Lambda's runtime does: import the bundle once, then call its handler for one event at a time.
const RUNTIME = `
  const { parentPort, workerData } = require('node:worker_threads');
  const bundle = import(workerData);
  parentPort.on('message', async ({ event, context, endsAt, isOver }) => {
    if (isOver) process.exit();
    const { handler } = await bundle;
    handler(event, { ...context, getRemainingTimeInMillis: () => endsAt - Date.now() }).then(
      (result) => parentPort.postMessage({ result }),
      (thrown) => parentPort.postMessage({ failure: String(thrown?.message ?? thrown) }),
    );
  });
`;

export interface FunctionOptions {
  name: string;
  bundle: URL;
  timeoutSeconds: number;
  env: NodeJS.ProcessEnv;
  onLog: (line: string) => void;
}

/** Runs a built function bundle as Lambda does: warm instances that share nothing, ended at the timeout. */
export class FunctionHost {
  readonly #options: FunctionOptions;
  readonly #idle: Worker[] = [];
  readonly #all = new Set<Worker>();

  constructor(options: FunctionOptions) {
    this.#options = options;
  }

  /** Starts an instance ahead of its first event. */
  warm(): void {
    this.#idle.push(this.#start());
  }

  async invoke(event: unknown): Promise<unknown> {
    const { name, timeoutSeconds } = this.#options;
    const instance = this.#idle.pop() ?? this.#start();
    const settled = new AbortController();
    const timer = setTimeout(() => void this.#end(instance), timeoutSeconds * 1000);
    const context = { functionName: name, awsRequestId: randomUUID() };
    instance.postMessage({ event, context, endsAt: Date.now() + timeoutSeconds * 1000 });
    try {
      const ended = once(instance, 'exit', settled);
      const [answer] = (await Promise.race([once(instance, 'message', settled), ended])) as [
        { result?: unknown; failure?: string },
      ];
      if (!this.#all.has(instance)) {
        await ended;
        throw new Error(`${name} was ended before it answered`);
      }
      this.#idle.push(instance);
      if (answer.failure !== undefined) throw new Error(answer.failure);
      return answer.result;
    } finally {
      clearTimeout(timer);
      settled.abort();
    }
  }

  /** Ends every instance, wherever it is. The next event starts a new one. */
  async kill(): Promise<void> {
    this.#idle.length = 0;
    await Promise.all([...this.#all].map((instance) => this.#end(instance)));
  }

  /** Node aborts the whole process if it terminates a thread that is setting up zlib, so a thread is asked first. */
  async #end(instance: Worker): Promise<void> {
    if (!this.#all.delete(instance)) return;
    const force = setTimeout(() => void instance.terminate(), 1000);
    instance.postMessage({ isOver: true });
    await new Promise((resolve) => instance.once('exit', resolve));
    clearTimeout(force);
  }

  #start(): Worker {
    const { bundle, env, onLog } = this.#options;
    const instance = new Worker(RUNTIME, {
      eval: true,
      workerData: bundle.href,
      env,
      execArgv: [],
      stdout: true,
      stderr: true,
    });
    this.#all.add(instance);
    for (const input of [instance.stdout, instance.stderr]) createInterface({ input }).on('line', onLog);
    instance.on('error', ({ message }) => onLog(JSON.stringify({ level: 'ERROR', message })));
    instance.on('exit', () => {
      this.#all.delete(instance);
      if (this.#idle.includes(instance)) this.#idle.splice(this.#idle.indexOf(instance), 1);
    });
    return instance;
  }
}
