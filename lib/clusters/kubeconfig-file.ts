import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { ActionOnInvalid } from '@kubernetes/client-node/dist/config_types.js';
import { load } from 'js-yaml';
import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import type { RequestOptions } from 'node:https';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import * as z from 'zod';
import type { Credentials, Endpoint } from '../kubernetes/endpoint.ts';
import { InputError, messageOf } from '../util/problem.ts';
import { bypassesProxy } from './no-proxy.ts';

const tokenFilesSchema = z.object({
  users: z.array(
    z.object({ name: z.string(), user: z.object({ tokenFile: z.string().optional() }).nullish() }),
  ),
});

/** The user's own kubeconfig, trusted as kubectl trusts it: it may name files and run plugins. */
export class KubeconfigFile {
  readonly #files: KubeConfig[] = [];
  readonly #tokenFiles = new Map<string, string>();

  /** Without a path: the files in $KUBECONFIG, else ~/.kube/config. */
  static async load(path?: string): Promise<KubeconfigFile> {
    const usual = (process.env.KUBECONFIG || join(homedir(), '.kube', 'config')).split(delimiter);
    const paths = path === undefined ? usual.filter((candidate) => existsSync(candidate)) : [path];
    if (paths.length === 0)
      throw new InputError(`no kubeconfig at ${usual.join(' or ')}; pass --kubeconfig FILE`);
    const kubeconfig = new KubeconfigFile();
    for (const file of paths) await kubeconfig.#add(file);
    return kubeconfig;
  }

  get contexts(): string[] {
    return [...new Set(this.#files.flatMap((file) => file.contexts.map(({ name }) => name)))];
  }

  get currentContext(): string | undefined {
    return this.#files.find((file) => file.currentContext)?.currentContext;
  }

  /** The kubeconfig's name for a context's cluster. */
  clusterOf(contextName: string): string | undefined {
    return this.#find('contexts', contextName)?.cluster;
  }

  async endpoint(contextName: string): Promise<Endpoint | undefined> {
    const context = this.#find('contexts', contextName);
    const cluster = this.#find('clusters', context?.cluster);
    if (!context || !cluster) return undefined;
    const user = this.#find('users', context.user);

    const single = new KubeConfig();
    single.loadFromClusterAndUser(
      { ...cluster, proxyUrl: undefined, skipTLSVerify: true },
      user ?? { name: '' },
    );
    const inlineCa = cluster.caData === undefined ? undefined : Buffer.from(cluster.caData, 'base64');
    return {
      server: cluster.server,
      ca: cluster.caFile ? await readFile(cluster.caFile) : inlineCa,
      skipTlsVerify: cluster.skipTLSVerify,
      tlsServerName: cluster.tlsServerName,
      proxyUrl: cluster.proxyUrl ?? proxyFromEnvironment(cluster.server),
      credentials: () => authenticate(single, this.#tokenFiles.get(context.user)),
    };
  }

  /** As with kubectl, the first file that defines a name wins. */
  #find<List extends 'contexts' | 'clusters' | 'users'>(
    list: List,
    name?: string,
  ): KubeConfig[List][number] | undefined {
    return this.#files
      .flatMap<KubeConfig[List][number]>((file) => file[list])
      .find((one) => one.name === name);
  }

  async #add(path: string): Promise<void> {
    const text = await readFile(path, 'utf8').catch((thrown: unknown) => {
      throw new InputError(`cannot read the kubeconfig: ${messageOf(thrown)}`);
    });
    if (text.trim() === '') return;
    const file = new KubeConfig();
    try {
      file.loadFromString(text, { onInvalidEntry: ActionOnInvalid.FILTER });
    } catch {
      // The parser's own message quotes the file, and so perhaps a credential.
      throw new InputError(`${path} is not a valid kubeconfig`);
    }
    file.makePathsAbsolute(dirname(resolve(path)));
    this.#files.push(file);

    // The client library does not know kubectl's `tokenFile`.
    for (const { name, user } of tokenFilesSchema.safeParse(load(text)).data?.users ?? []) {
      if (user?.tokenFile && !this.#tokenFiles.has(name)) {
        this.#tokenFiles.set(name, resolve(dirname(path), user.tokenFile));
      }
    }
  }
}

async function authenticate(config: KubeConfig, tokenFile: string | undefined): Promise<Credentials> {
  const options: RequestOptions = {};
  await config.applyToHTTPSOptions(options);
  const headers = { ...(options.headers as Record<string, string>) };
  if (options.auth) headers.Authorization = `Basic ${Buffer.from(options.auth).toString('base64')}`;
  if (tokenFile) headers.Authorization = `Bearer ${(await readFile(tokenFile, 'utf8')).trim()}`;
  return { headers, cert: options.cert as Buffer | undefined, key: options.key as Buffer | undefined };
}

function proxyFromEnvironment(server: string): string | undefined {
  const proxy = process.env.HTTPS_PROXY || process.env.https_proxy;
  if (!proxy || bypassesProxy(server, process.env.NO_PROXY || process.env.no_proxy || '')) return undefined;
  return proxy.includes('://') ? proxy : `http://${proxy}`;
}
