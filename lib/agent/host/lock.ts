import { join } from 'node:path';
import { InputError } from '../../util/problem.ts';
import type { Host } from './host.ts';
import { commandLineOf } from './processes.ts';

/** Throws if another agent uses the folder. A DaemonSet's and a systemd unit's would undo each other's work. */
export function claimStateFolder(host: Host, folder: string): void {
  const path = join(folder, 'agent.pid');
  // Store the command line too, since another process may have the same id after a reboot.
  const claimOf = (pid: number): string => `${pid}\n${commandLineOf(pid).join(' ')}\n`;
  const claim = host.read(path) ?? '';
  const holder = Number.parseInt(claim);
  if (holder !== process.pid && commandLineOf(holder).length > 0 && claim === claimOf(holder)) {
    throw new InputError(`another agent (process ${holder}) is using ${folder}`);
  }
  host.write(path, claimOf(process.pid));
}
