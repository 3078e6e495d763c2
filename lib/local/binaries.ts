import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, rename, rm, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';
import { parse } from 'yaml';
import * as z from 'zod';
import { MINUTE } from '../util/duration.ts';
import { InputError, messageOf } from '../util/problem.ts';

const run = promisify(execFile);

const CONDA_PACKAGES = ['kubernetes-server=1.34.3', 'kubernetes-client=1.34.3', 'etcd=3.4.16'];
const ENVTEST_VERSION = 'v1.34.1';
const ENVTEST_INDEX =
  'https://raw.githubusercontent.com/kubernetes-sigs/controller-tools/HEAD/envtest-releases.yaml';

const indexSchema = z.object({
  releases: z.record(z.string(), z.record(z.string(), z.object({ hash: z.string(), selfLink: z.string() }))),
});

type Environment = NodeJS.ProcessEnv;
type Progress = (message: string) => void;

const hasBinaries = (folder: string): boolean =>
  ['kube-apiserver', 'etcd'].every((name) => existsSync(join(folder, name)));

export function cacheFolder(env: Environment = process.env): string {
  return join(env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'nodesync');
}

/** The folder with kube-apiserver, etcd and kubectl, which are fetched on first use. */
export async function kubernetesBinaries(
  progress: Progress,
  env: Environment = process.env,
): Promise<string> {
  if (env.KUBEBUILDER_ASSETS) {
    if (hasBinaries(env.KUBEBUILDER_ASSETS)) return env.KUBEBUILDER_ASSETS;
    throw new InputError(
      `KUBEBUILDER_ASSETS is ${env.KUBEBUILDER_ASSETS}, which lacks kube-apiserver or etcd`,
    );
  }
  const conda = join(cacheFolder(env), CONDA_PACKAGES.join('_').replaceAll('=', '-'));
  const envtest = join(cacheFolder(env), `envtest-${ENVTEST_VERSION}`);
  const cached = [join(conda, 'bin'), envtest].find(hasBinaries);
  if (cached) return cached;

  await mkdir(cacheFolder(env), { recursive: true });
  const attempts = [
    { origin: 'conda-forge', install: () => installFromConda(conda, env) },
    { origin: 'the envtest release', install: () => installEnvtest(envtest, env) },
  ];
  const failures: string[] = [];
  for (const { origin, install } of attempts) {
    try {
      progress(`Fetching kube-apiserver and etcd from ${origin} (once, into ${cacheFolder(env)})`);
      return await install();
    } catch (thrown) {
      failures.push(`  ${origin}: ${messageOf(thrown).trim().split('\n').at(-1) ?? ''}`);
    }
  }
  throw new InputError(
    `cannot get kube-apiserver and etcd:\n${failures.join('\n')}\n` +
      'Install micromamba, mamba or conda, or set KUBEBUILDER_ASSETS to a folder that holds both programs.',
  );
}

async function installFromConda(prefix: string, env: Environment): Promise<string> {
  const folders = (env.PATH ?? '').split(delimiter);
  const tool = ['micromamba', 'mamba', 'conda']
    .flatMap((name) => folders.map((folder) => join(folder, name)))
    .find((path) => existsSync(path));
  if (!tool) throw new Error('none of micromamba, mamba and conda is installed');

  const channel = ['--override-channels', '--channel', 'conda-forge'];
  await installWhole(prefix, async (scratch) => {
    const created = join(scratch, 'environment');
    await run(tool, ['create', '--yes', '--quiet', '--prefix', created, ...channel, ...CONDA_PACKAGES], {
      env,
    });
    return created;
  });
  return join(prefix, 'bin');
}

async function installEnvtest(folder: string, env: Environment): Promise<string> {
  const name = `envtest-${ENVTEST_VERSION}-${process.platform}-${process.arch.replace('x64', 'amd64')}.tar.gz`;
  const index = await download(env.NODESYNC_ENVTEST_INDEX ?? ENVTEST_INDEX);
  const release = indexSchema.safeParse(parse(index.toString())).data?.releases[ENVTEST_VERSION]?.[name];
  if (!release) throw new Error(`the release index does not list ${name}`);

  const archive = await download(release.selfLink);
  if (createHash('sha512').update(archive).digest('hex') !== release.hash) {
    throw new Error(`${name} does not match its SHA-512 checksum`);
  }
  await installWhole(folder, async (scratch) => {
    await writeFile(join(scratch, name), archive);
    await run('tar', ['-xzf', name], { cwd: scratch });
    return join(scratch, 'controller-tools', 'envtest');
  });
  return folder;
}

/** Builds beside the target and renames, so that an interrupted or parallel run leaves no half install. */
async function installWhole(target: string, build: (scratch: string) => Promise<string>): Promise<void> {
  const scratch = await mkdtemp(`${target}.partial-`);
  try {
    await rename(await build(scratch), target);
  } catch (thrown) {
    if (!existsSync(target)) throw thrown;
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
}

async function download(url: string): Promise<Buffer> {
  const response = await fetch(url, { signal: AbortSignal.timeout(10 * MINUTE) }).catch((thrown: unknown) => {
    throw new Error(`cannot reach ${new URL(url).host}`, { cause: thrown });
  });
  if (!response.ok) throw new Error(`${url} answered ${response.status}`);
  return Buffer.from(await response.arrayBuffer());
}
