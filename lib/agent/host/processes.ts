// What /proc tells about running kubelets. A process may end between any two reads.
import { readFileSync, readdirSync, readlinkSync, statSync } from 'node:fs';
import { basename } from 'node:path';
import { orUndefined } from '../../util/problem.ts';
import type { Launch } from '../state.ts';

const fileOf = (pid: number, name: string): string =>
  orUndefined(() => readFileSync(`/proc/${pid}/${name}`, 'utf8')) ?? '';
const linkOf = (pid: number, name: string): string | undefined =>
  orUndefined(() => readlinkSync(`/proc/${pid}/${name}`));

export const commandLineOf = (pid: number): string[] => fileOf(pid, 'cmdline').split('\0').slice(0, -1);

/** Tells the real kubelet from a pod's program of that name, whose flags must not decide where we write. */
export function isKubelet(pid: number): boolean {
  return (
    basename(commandLineOf(pid)[0] ?? '') === 'kubelet' &&
    ['ns/net', 'ns/pid'].every((space) => linkOf(pid, space) === linkOf(process.pid, space)) &&
    [0, process.getuid?.()].includes(orUndefined(() => statSync(`/proc/${pid}`).uid) ?? -1)
  );
}

export function kubeletPids(): number[] {
  const pids = (orUndefined(() => readdirSync('/proc')) ?? []).map(Number).filter(Boolean).filter(isKubelet);
  // Between fork and exec, a kubelet's child looks just like it.
  return pids.filter((pid) => !pids.includes(Number(/^PPid:\s*(\d+)/m.exec(fileOf(pid, 'status'))?.[1])));
}

export function launchOf(pid: number): Launch | undefined {
  const logsToFile = orUndefined(() => statSync(`/proc/${pid}/fd/2`).isFile());
  const launch = {
    folder: linkOf(pid, 'cwd') ?? '/',
    unit: /\/([\w.@-]*kubelet[\w.@-]*\.service)$/m.exec(fileOf(pid, 'cgroup'))?.[1],
    logFile: logsToFile ? linkOf(pid, 'fd/2') : undefined,
  };
  // Read last: if it is still there, the process was alive for the reads above.
  const [program, ...args] = commandLineOf(pid);
  return program === undefined ? undefined : { args, ...launch };
}
