import { join } from 'node:path';
import { mergeKubelet } from '../../kubelet/merge.ts';
import { revisionOfText } from '../../kubelet/revision.ts';
import type { KubeletFields } from '../../model/stored/kubelet-annotations.ts';
import { compareText } from '../../util/hash.ts';
import { orUndefined } from '../../util/problem.ts';
import type { Host } from '../host/host.ts';
import type { Kubelet } from '../host/kubelet.ts';
import type { Layer, MainFileRecord, StateFile } from '../state.ts';
import { fieldsOf, parseKubeletFile } from './fields.ts';
import { fieldsOfFlags } from './flags.ts';
import { mergedText, originalBehind } from './main-file.ts';

export const DROP_IN = '99-nodesync.conf';

/** The files that carry our layer: a drop-in, or the main file where the kubelet reads no drop-ins. */
export class ConfigFiles {
  readonly #host: Host;
  readonly #kubelet: Kubelet;
  readonly #store: StateFile;

  constructor(host: Host, kubelet: Kubelet, store: StateFile) {
    this.#host = host;
    this.#kubelet = kubelet;
    this.#store = store;
  }

  /** The files that do not hold what the layer calls for. */
  differing(layer: Layer): string[] {
    return this.#changes(layer, this.#mainFile()).map(([path]) => path);
  }

  install(layer: Layer): void {
    const mainFile = this.#mainFile();
    const changes = this.#changes(layer, mainFile);
    const merged = this.#kubelet.configDir ? null : layer;
    // Save the layer before writing it, so that after a kill the agent recognises the file in either state.
    if (mainFile) this.#store.save({ mainFile: { ...mainFile, layers: [merged, ...mainFile.layers] } });
    for (const [path, text] of changes) {
      if (text === undefined) this.#host.remove(path);
      else this.#host.write(path, text);
    }
    if (mainFile) this.#store.save({ mainFile: merged ? { ...mainFile, layers: [merged] } : undefined });
  }

  /** What the kubelet would run with under the layer: main file, drop-ins and flags, but no defaults. */
  effective(layer: Layer): KubeletFields {
    const mainPath = this.#kubelet.pathIn('config');
    const mainText = this.#mainFile()?.original ?? (mainPath && this.#host.read(mainPath));
    const main = mainPath && mainText ? parseKubeletFile(mainText, mainPath) : {};
    return [...this.#dropIns(layer), fieldsOfFlags(this.#kubelet.flags)].reduce(mergeKubelet, main);
  }

  /** The drop-in that an earlier agent left behind. */
  leftBehind(): Layer {
    const folder = this.#kubelet.configDir;
    const text = folder && this.#host.read(join(folder, DROP_IN));
    if (!text || !orUndefined((): unknown => JSON.parse(text))) return null;
    return { revision: revisionOfText(text), text };
  }

  #dropIns(layer: Layer): KubeletFields[] {
    const folder = this.#kubelet.configDir;
    if (!folder) return [fieldsOf(layer)];
    const names = new Set([DROP_IN, ...this.#host.list(folder).filter((name) => name.endsWith('.conf'))]);
    return [...names].sort(compareText).map((name) => {
      const path = join(folder, name);
      return name === DROP_IN ? fieldsOf(layer) : parseKubeletFile(this.#host.read(path) ?? '', path);
    });
  }

  #changes(layer: Layer, mainFile?: MainFileRecord): [string, string | undefined][] {
    const folder = this.#kubelet.configDir;
    const wanted = new Map<string, string | undefined>();
    if (folder) wanted.set(join(folder, DROP_IN), layer?.text);
    // A kubelet that has gained --config-dir gets its main file back.
    if (mainFile) wanted.set(mainFile.path, mergedText(mainFile, folder ? null : layer));
    return [...wanted].filter(([path, text]) => this.#host.read(path) !== text);
  }

  /** Undefined when the kubelet reads drop-ins and the agent has not edited its main file. */
  #mainFile(): MainFileRecord | undefined {
    const path = this.#kubelet.pathIn('config');
    const known = this.#store.state.mainFile;
    if (path && known?.path === path) {
      // If the file is gone or unreadable, the last original is still the best one.
      const original = orUndefined(() => originalBehind(this.#host.read(path) ?? '', known));
      return { ...known, original: original ?? known.original };
    }
    if (this.#kubelet.configDir) return undefined;
    if (!path) throw new Error('the kubelet runs with neither --config nor --config-dir');
    const original = this.#host.read(path);
    if (original === undefined) throw new Error(`the kubelet's configuration file ${path} does not exist`);
    return { path, original, layers: [] };
  }
}
