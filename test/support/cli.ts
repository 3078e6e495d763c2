import { execFile, spawn } from 'node:child_process';
import { resolve } from 'node:path';
import { onTestFinished } from 'vitest';

export const CLI = resolve('dist/cli/nodesync.mjs');

/** Runs the built CLI. `json` is its output, parsed. */
export function nodesync(args, env = {}) {
  return new Promise((done) => {
    const options = { env: { ...process.env, NODE_EXTRA_CA_CERTS: undefined, ...env }, maxBuffer: 1 << 30 };
    execFile(process.execPath, [CLI, ...args], options, (failure, stdout, stderr) => {
      done({
        status: failure?.code ?? 0,
        stdout,
        stderr,
        get json() {
          if (!stdout) throw new Error(`no output: ${stderr}`);
          return JSON.parse(stdout);
        },
      });
    }).stdin.end();
  });
}

/** Starts the built CLI, for a test that signals it or takes its pipes away. */
export function startNodesync(args, env = {}, stdout = 'pipe') {
  const options = {
    env: { ...process.env, NODE_EXTRA_CA_CERTS: undefined, ...env },
    stdio: ['ignore', stdout, 'pipe'],
  };
  const child = spawn(process.execPath, [CLI, ...args], options);
  onTestFinished(() => void child.kill('SIGKILL'));
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) child[name]?.on('data', (text) => (output[name] += text));
  const result = new Promise((done) => child.on('close', (status) => done({ status, ...output })));
  return { child, result, stderr: () => output.stderr };
}

export { configFolder, file, newFolder } from './files.ts';
