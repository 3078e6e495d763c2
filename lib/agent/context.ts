import { KubeApi } from '../kubernetes/api.ts';
import type { Endpoint } from '../kubernetes/endpoint.ts';
import { InputError } from '../util/problem.ts';
import { agentEndpoint } from './cluster/credentials.ts';
import { ConfigFiles } from './config/config-files.ts';
import { Host } from './host/host.ts';
import { Kubelet } from './host/kubelet.ts';
import { claimStateFolder } from './host/lock.ts';
import type { AgentOptions, Log } from './options.ts';
import { StateFile } from './state.ts';

/** Everything on and around the node that the agent works with. */
export interface Context {
  options: AgentOptions;
  host: Host;
  store: StateFile;
  kubelet: Kubelet;
  files: ConfigFiles;
  endpoint: Endpoint;
  api: KubeApi;
  log: Log;
}

/** Finds the kubelet and the cluster, or says which flag is missing. Needs no answer from the API server. */
export async function openContext(options: AgentOptions, log: Log): Promise<Context> {
  const host = new Host(options.hostRoot);
  if (!host.isFolder('/')) throw new InputError(`--host-root ${options.hostRoot} is not a folder`);
  host.makeFolder(options.stateDir);
  claimStateFolder(host, options.stateDir);
  const store = new StateFile(host, options.stateDir);
  const kubelet = new Kubelet(options, host, store);
  kubelet.find();
  requireConfigPlace(kubelet, host);

  const files = new ConfigFiles(host, kubelet, store);
  if (store.isNew) store.save({ good: files.leftBehind() });
  const kubeletsKubeconfig = kubelet.pathIn('kubeconfig');
  const endpoint = await agentEndpoint(
    options.kubeconfig,
    kubeletsKubeconfig && host.locate(kubeletsKubeconfig),
  );
  const api = new KubeApi(new URL(endpoint.server).host, endpoint);
  return { options, host, store, kubelet, files, endpoint, api, log };
}

function requireConfigPlace(kubelet: Kubelet, host: Host): void {
  const { configDir } = kubelet;
  if (configDir && !host.isFolder(configDir)) {
    throw new InputError(`the kubelet's drop-in folder ${configDir} does not exist`);
  }
  if (configDir ?? kubelet.pathIn('config')) return;
  throw new InputError(
    kubelet.isKnown
      ? 'the kubelet runs with neither --config nor --config-dir, so it reads no configuration file'
      : 'found no running kubelet; run as root on the node, or pass --kubelet-config-dir DIR',
  );
}
