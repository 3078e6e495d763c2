import { join, resolve } from 'node:path';
import { SECOND } from '../../util/duration.ts';
import { canonicalJson } from '../../util/hash.ts';
import { messageOf } from '../../util/problem.ts';
import { parseFlags, type Flags } from '../config/flags.ts';
import type { AgentOptions } from '../options.ts';
import type { Launch, StateFile } from '../state.ts';
import type { Host } from './host.ts';
import { exitReasonIn } from './kubelet-log.ts';
import { isKubelet, kubeletPids, launchOf } from './processes.ts';
import { runOnHost } from './shell.ts';

const USUAL_ROOT_DIR = '/var/lib/kubelet';

/** The node's kubelet: its process, the places that its flags name, its restart and its log. */
export class Kubelet {
  readonly #options: AgentOptions;
  readonly #host: Host;
  readonly #store: StateFile;
  #pid?: number;
  #logStart = { time: Date.now(), offset: 0 };

  constructor(options: AgentOptions, host: Host, store: StateFile) {
    this.#options = options;
    this.#host = host;
    this.#store = store;
  }

  /** False where no kubelet process was ever in sight, and the agent goes by its own flags alone. */
  get isKnown(): boolean {
    return this.#launch !== undefined;
  }

  get flags(): Flags {
    return parseFlags(this.#launch?.args ?? []);
  }

  get configDir(): string | undefined {
    return this.#options.kubeletConfigDir ?? this.pathIn('config-dir');
  }

  get rootDir(): string {
    return this.#options.kubeletRootDir ?? this.pathIn('root-dir') ?? USUAL_ROOT_DIR;
  }

  pathIn(flag: string): string | undefined {
    return pathIn(this.#launch, flag);
  }

  /** The running kubelet's process id. Also notes how it was started. */
  find(): number | undefined {
    if (this.#pid !== undefined && isKubelet(this.#pid)) return this.#pid;
    const candidates = kubeletPids()
      .map((pid) => ({ pid, launch: launchOf(pid) }))
      .filter(({ launch }) => launch && this.#fitsOptions(launch));
    const named = candidates.find(
      ({ launch }) => parseFlags(launch?.args ?? []).get('hostname-override') === this.#options.node,
    );
    const found = named ?? (candidates.length === 1 ? candidates[0] : undefined);
    const launch = found?.launch && { ...this.#launch, ...found.launch };
    if (launch && canonicalJson(launch) !== canonicalJson(this.#launch)) this.#store.save({ launch });
    return (this.#pid = found?.pid);
  }

  async restart(): Promise<void> {
    const logFile = this.#launch?.logFile;
    this.#logStart = { time: Date.now(), offset: logFile ? this.#host.size(logFile) : 0 };
    const unit = this.#launch?.unit ?? 'kubelet.service';
    // After a crash loop, systemd refuses to start a unit until it is told to forget.
    const script =
      this.#options.restartCommand ?? `systemctl reset-failed ${unit}; systemctl restart ${unit}`;
    await this.#run(script, 'restart.log').catch((thrown: unknown) => {
      throw new Error(`the restart command ${messageOf(thrown)}`);
    });
  }

  /** What the kubelet gave as its reason for exiting since the last restart, where its log is in reach. */
  async exitReason(): Promise<string | undefined> {
    const { logFile, unit } = this.#launch ?? {};
    try {
      if (logFile) return exitReasonIn(this.#host.readEnd(logFile, this.#logStart.offset));
      if (!unit) return undefined;
      const since = Math.floor(this.#logStart.time / SECOND);
      const script = `journalctl --unit ${unit} --since @${since} --lines 500 --output cat --no-pager`;
      return exitReasonIn(await this.#run(script, 'journal.log', 5 * SECOND));
    } catch {
      // Go without the reason, so that an unreadable log does not stop the rollback.
      return undefined;
    }
  }

  get #launch(): Launch | undefined {
    return this.#store.state.launch;
  }

  #run(script: string, output: string, timeout = this.#options.healthTimeout): Promise<string> {
    return runOnHost(this.#host, { script, outputFile: join(this.#options.stateDir, output), timeout });
  }

  /** A kubelet that uses other folders than the ones we were given is not ours. */
  #fitsOptions(launch: Launch): boolean {
    const agree = (given?: string, used?: string): boolean =>
      !given || !used || this.#host.locate(given) === this.#host.locate(used);
    return (
      agree(this.#options.kubeletConfigDir, pathIn(launch, 'config-dir')) &&
      agree(this.#options.kubeletRootDir, pathIn(launch, 'root-dir') ?? USUAL_ROOT_DIR)
    );
  }
}

function pathIn(launch: Launch | undefined, flag: string): string | undefined {
  const path = parseFlags(launch?.args ?? []).get(flag);
  return launch && path ? resolve(launch.folder, path) : undefined;
}
