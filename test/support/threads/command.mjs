// Runs in a thread, one command after another. For each it runs the CLI's main module again. The other chunks stay loaded.
import process from 'node:process';
import { useEnvironment } from './environment.mjs';

const EXIT = new Error('process.exit');
let runs = 0;

export async function handler({ env, request: { program, args } }) {
  useEnvironment(env);
  const output = { stdout: '', stderr: '' };
  for (const name of Object.keys(output)) {
    process[name].removeAllListeners('error');
    process[name].write = (text) => Boolean((output[name] += text));
  }
  process.argv = [process.execPath, program, ...args];
  const startedAt = Date.now();
  process.uptime = () => (Date.now() - startedAt) / 1000;
  process.exitCode = 0;
  process.exit = (status = process.exitCode) => {
    process.exitCode = status;
    throw EXIT;
  };
  try {
    await import(`${program}?${runs++}`);
  } catch (thrown) {
    if (thrown !== EXIT) throw thrown;
  } finally {
    for (const event of ['uncaughtException', 'SIGINT', 'SIGTERM']) process.removeAllListeners(event);
  }
  return { status: process.exitCode, ...output };
}
