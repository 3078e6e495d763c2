import { spawn, type ChildProcess } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type AddressInfo, type Server } from 'node:net';
import { basename } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { MINUTE } from '../util/duration.ts';

export const LOOPBACK = '127.0.0.1';

export async function listenOnLoopback(server: Server, port = 0): Promise<number> {
  await once(server.listen(port, LOOPBACK), 'listening');
  return (server.address() as AddressInfo).port;
}

const offered = new Set<number>();

/** Below the range that the system hands out, where any connection could take it before its program has started. */
export async function freePort(): Promise<number> {
  const [server, port] = [createServer(), randomInt(15_000, 30_000)];
  if (offered.has(port)) return freePort();
  offered.add(port);
  try {
    await listenOnLoopback(server, port);
  } catch (thrown) {
    if ((thrown as NodeJS.ErrnoException).code === 'EADDRINUSE') return freePort();
    throw thrown;
  }
  await once(server.close(), 'close');
  return port;
}

const running = new Set<ChildProcess>();
process.on('exit', () => running.forEach((child) => child.kill('SIGKILL')));

/** A background program that keeps the end of its output, and never outlives this process. */
export class Daemon {
  output = '';
  readonly #name: string;
  readonly #child: ChildProcess;
  readonly #ended: Promise<void>;

  constructor(program: string, args: string[], env: NodeJS.ProcessEnv = process.env) {
    this.#name = basename(program);
    this.#child = spawn(program, args, { env, stdio: ['ignore', 'pipe', 'pipe'] });
    running.add(this.#child);
    const keep = (text: unknown): void => void (this.output = (this.output + String(text)).slice(-8000));
    this.#child.stdout?.on('data', keep);
    this.#child.stderr?.on('data', keep);
    this.#ended = once(this.#child, 'exit')
      .catch(keep)
      .then(() => void running.delete(this.#child));
  }

  get pid(): number | undefined {
    return this.#child.pid;
  }

  /** Waits until the probe stops throwing. */
  async ready(probe: () => Promise<unknown>): Promise<void> {
    const deadline = Date.now() + 2 * MINUTE;
    while (running.has(this.#child) && Date.now() < deadline) {
      try {
        await probe();
        return;
      } catch {
        await sleep(100);
      }
    }
    await this.stop();
    throw new Error(`${this.#name} did not start:\n${this.output.slice(-2000)}`);
  }

  async stop(): Promise<void> {
    this.#child.kill('SIGKILL');
    await this.#ended;
  }
}
