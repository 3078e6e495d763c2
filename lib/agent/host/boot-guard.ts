// After a reboot it is the kubelet that starts a DaemonSet's agent, so a kubelet that our configuration keeps down
// would stay down. The boot guard is a systemd unit that prevents this. It is a shell script, as the node has no Node.js.
import { join } from 'node:path';
import { shellWord } from '../../util/text.ts';
import type { Host } from './host.ts';
import { CHECKPOINT_FILES } from './checkpoints.ts';
import { EXIT_MESSAGE, OUTSIDE_CAUSES, exitReasonIn } from './kubelet-log.ts';
import type { Kubelet } from './kubelet.ts';

const UNITS = '/etc/systemd/system';
const UNIT = 'nodesync-boot.service';

const SCRIPT = String.raw`
same() { [ -e "$1" ] && [ "$(cat "$1")" = "$(cat "$2")" ]; }

agent_runs() {
  { read -r pid && read -r command; } < ../agent.pid &&
    [ "$(tr '\0' ' ' < "/proc/$pid/cmdline")" = "$command " ]
} 2> /dev/null

log_size() { if [ -e "$LOG" ]; then wc -c < "$LOG"; else echo 0; fi; }

kubelet_log() {
  if [ -n "$LOG" ]; then
    [ "$(log_size)" -ge "$offset" ] || offset=0
    tail -c "+$((offset + 1))" "$LOG"
  else
    journalctl --unit "$UNIT" --since "@$started" --lines 2000 --output cat --no-pager
  fi
} 2> /dev/null

# Before the kubelet starts: merges the revision into a main file that was written anew, just as it was before.
merge() { if [ -e original ] && same "$FILE" original; then cat ours > "$FILE"; fi; }

# Until the agent runs: if the kubelet keeps exiting, takes the revision out and leaves the reason for the agent.
rescue() {
  started=$(date +%s) offset=$(log_size)
  until agent_runs || [ "$(date +%s)" -gt $((started + 1800)) ]; do
    sleep 2
    exits=$(kubelet_log | grep -E "$EXIT_MESSAGE" | grep -Ev "$OUTSIDE_CAUSES")
    [ "$(printf '%s\n' "$exits" | wc -l)" -ge 2 ] || continue
    printf '%s\n' "$exits" > exits.log
    if [ ! -e original ]; then rm -f "$FILE"; elif same "$FILE" ours; then cat original > "$FILE"; fi
    (cd "$ROOT_DIR" && rm -f $CHECKPOINTS)
    echo "The kubelet keeps exiting, so it now starts without revision $REVISION."
    return
  done
}

# An agent that does not know the guard may have moved on to another revision.
cd "$FOLDER" && grep -q "$REVISION" ../state.json || exit 0
case $1 in merge) merge ;; rescue) rescue ;; esac
`;

/** The file that carries a revision. */
export interface Guarded {
  revision: string;
  path: string;
  text: string;
  /** What a main file holds without the revision. A drop-in has none. */
  original?: string;
}

const forSystemd = (text: string): string => JSON.stringify(text).replace(/[%$]/g, '$&$&');

export class BootGuard {
  readonly #host: Host;
  readonly #kubelet: Kubelet;
  readonly #folder: string;

  constructor(host: Host, kubelet: Kubelet, stateDir: string) {
    this.#host = host;
    this.#kubelet = kubelet;
    this.#folder = join(stateDir, 'boot');
  }

  /**
   * Guards this file from the next boot on, or with none, removes the guard. There is no `systemctl daemon-reload`,
   * which a boot does not need and which takes the GPUs from running containers on some nodes.
   */
  set(guarded: Guarded | undefined): void {
    const [host, { unit }] = [this.#host, this.#kubelet];
    if (!unit || !host.isFolder(UNITS)) return;
    const link = join(UNITS, `${unit}.wants`, UNIT);
    if (guarded) host.makeFolder(this.#folder);
    else host.unlink(link);
    const files = {
      [join(this.#folder, 'original')]: guarded?.original,
      [join(this.#folder, 'ours')]: guarded?.text,
      [join(this.#folder, 'guard.sh')]: guarded && this.#script(guarded, unit),
      [join(UNITS, UNIT)]: guarded && this.#unit(unit),
    };
    for (const [path, text] of Object.entries(files)) {
      if (text === undefined) host.remove(path);
      else if (host.read(path) !== text) host.write(path, text, path.startsWith(UNITS) ? 0o644 : 0o600);
    }
    if (guarded) host.link(link, `../${UNIT}`);
  }

  /** If the guard has taken the revision out: the kubelet's reason for exiting. It is given only once. */
  takeReason(): string | undefined {
    const path = join(this.#folder, 'exits.log');
    const log = this.#host.read(path);
    this.#host.remove(path);
    return log && exitReasonIn(log);
  }

  #script({ revision, path }: Guarded, unit: string): string {
    const variables = {
      REVISION: revision,
      FILE: path,
      FOLDER: this.#folder,
      UNIT: unit,
      LOG: this.#kubelet.logFile ?? '',
      ROOT_DIR: this.#kubelet.rootDir,
      CHECKPOINTS: CHECKPOINT_FILES.join(' '),
      EXIT_MESSAGE: EXIT_MESSAGE.source,
      OUTSIDE_CAUSES: OUTSIDE_CAUSES.source,
    };
    const lines = Object.entries(variables).map(([name, value]) => `${name}=${shellWord(value)}`);
    return ['# Written by the nodesync agent.', ...lines, SCRIPT].join('\n');
  }

  #unit(kubeletUnit: string): string {
    const run = `/bin/sh ${forSystemd(join(this.#folder, 'guard.sh'))}`;
    return `# Written by the nodesync agent, which removes it with the node's last revision.
[Unit]
Description=nodesync boot guard, which keeps a revision from stranding the kubelet
After=${this.#kubelet.profile.writtenBy ?? ''}
Before=${kubeletUnit}

[Service]
ExecStartPre=-${run} merge
ExecStart=-${run} rescue
RemainAfterExit=yes
`;
  }
}
