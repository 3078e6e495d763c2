import { constants } from 'node:os';
import { note } from './output/terminal.ts';

/** Lets a command finish what is in flight after Ctrl-C, and say how far it came. A second signal ends it at once. */
export function stopOnSignal(): AbortSignal {
  const stopping = new AbortController();
  for (const name of ['SIGINT', 'SIGTERM'] as const) {
    const status = 128 + constants.signals[name];
    process.on(name, () => {
      if (stopping.signal.aborted) process.exit(status);
      note('Stopping after what is in flight.');
      process.once('exit', () => (process.exitCode = status));
      stopping.abort();
    });
  }
  return stopping.signal;
}
