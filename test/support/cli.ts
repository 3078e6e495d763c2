import { execFile, spawn } from 'node:child_process';
import { resolve } from 'node:path';
import { onTestFinished } from 'vitest';
import { reusesThreads, runInThread } from './threads/pool.ts';

export const CLI = resolve('dist/cli/nodesync.mjs');

const environment = (more) => ({ ...process.env, NODE_EXTRA_CA_CERTS: undefined, ...more });

const withJson = (result) => ({
  ...result,
  get json() {
    if (!result.stdout) throw new Error(`no output: ${result.stderr}`);
    return JSON.parse(result.stdout);
  },
});

/** Runs the built CLI. `json` is its output, parsed. */
export const nodesync = (args, env = {}) =>
  reusesThreads() ? runInThread(CLI, args, environment(env)).then(withJson) : spawnNodesync(args, env);

/** The same, always in a process of its own: for a test of how the CLI starts or ends. */
export function spawnNodesync(args, env = {}) {
  return new Promise((done) => {
    const options = { env: environment(env), maxBuffer: 1 << 30 };
    execFile(process.execPath, [CLI, ...args], options, (failure, stdout, stderr) =>
      done(withJson({ status: failure?.code ?? 0, stdout, stderr })),
    ).stdin.end();
  });
}

/** Starts the built CLI, for a test that signals it or takes its pipes away. */
export function startNodesync(args, env = {}, stdout = 'pipe') {
  const options = { env: environment(env), stdio: ['ignore', stdout, 'pipe'] };
  const child = spawn(process.execPath, [CLI, ...args], options);
  onTestFinished(() => void child.kill('SIGKILL'));
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) child[name]?.on('data', (text) => (output[name] += text));
  const result = new Promise((done) => child.on('close', (status) => done({ status, ...output })));
  return { child, result, stderr: () => output.stderr };
}

export { configFolder, file, newFolder } from './files.ts';
