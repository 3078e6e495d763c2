import { Command, InvalidArgumentError } from 'commander';
import { rmSync } from 'node:fs';
import { rename, writeFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import { VARIABLES } from '../../aws/settings.ts';
import { KubeconfigFile } from '../../clusters/kubeconfig-file.ts';
import { kubernetesBinaries } from '../../local/binaries.ts';
import { startLocalClusters } from '../../local/clusters.ts';
import { startPipeline } from '../../local/pipeline.ts';
import { push } from '../../operations/push.ts';
import { InputError, messageOf } from '../../util/problem.ts';
import { readConfig } from '../inputs.ts';
import { shellWord } from '../../util/text.ts';
import * as option from '../options.ts';
import { note } from '../output/terminal.ts';

type Options = option.Options & { envFile: string; secret?: [string, string][] };

/** Each API server takes some 260 MB. */
const MOST_OWN_CLUSTERS = 4;

const UNSHOWN_FIELDS = /^(level|message|timestamp|service|sampling_rate|cold_start|function_|xray)/;

function showLog(entry: Record<string, unknown>): void {
  if ('_aws' in entry) return;
  const fields = Object.entries(entry).filter(([name]) => !UNSHOWN_FIELDS.test(name));
  note(
    [String(entry.message), ...fields.map(([name, value]) => `${name}=${JSON.stringify(value)}`)].join(' '),
  );
}

async function writeEnvFile(path: string, env: Record<string, string>): Promise<void> {
  // Only the functions read the cluster sources, and their JSON would trip simple readers of this file.
  const lines = Object.entries(env)
    .filter(([name]) => name !== VARIABLES.clusterSources)
    .map(
      ([name, value]) =>
        `${name}=${shellWord(name === VARIABLES.resources ? encodeURIComponent(value) : value)}\n`,
    );
  try {
    // Whoever waits for the file must never read half of it.
    await writeFile(`${path}.partial`, lines.join(''), { mode: 0o600 });
    await rename(`${path}.partial`, path);
  } catch (thrown) {
    throw new InputError(`cannot write the env file: ${messageOf(thrown)}`);
  }
  process.on('exit', () => rmSync(path, { force: true }));
}

const createNode = (context: string): string =>
  `echo '{"apiVersion":"v1","kind":"Node","metadata":{"name":"w-1"},"status":{"conditions":[{"type":"Ready","status":"True"}]}}' | kubectl --context ${shellWord(context)} create -f -`;

async function dev(options: Options): Promise<void> {
  // Exit handlers stop the API servers and remove their files.
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => process.exit());
  const config = await readConfig(options.config);
  const names = config.clusters.slice(0, MOST_OWN_CLUSTERS).map(({ name }) => name);
  const own = async (): Promise<string> =>
    (
      await startLocalClusters(names.length > 0 ? names : ['dev'], {
        binaries: await kubernetesBinaries(note),
      })
    ).kubeconfig;
  const path = resolve(options.kubeconfig ?? (await own()));
  const { contexts } = await KubeconfigFile.load(path);

  const pipeline = await startPipeline({
    bundles: new URL('../functions/', import.meta.url),
    clusterSources: [{ type: 'kubeconfig', path }],
    secrets: new Map(options.secret),
    onLog: showLog,
  });
  // Before the first tick, so that no pass runs without the rules.
  if (options.config !== undefined) await push(pipeline.deployment, config, true);
  await pipeline.functions.sweep.invoke({});
  pipeline.functions.watch.invoke({}).catch((thrown: unknown) => note(`error: ${messageOf(thrown)}`));
  await writeEnvFile(options.envFile, { ...pipeline.env, KUBECONFIG: path });

  const kind = options.kubeconfig === undefined ? ', real API servers without kubelets or nodes' : '';
  note(`Ready. Clusters: ${contexts.join(', ')}${kind}. Ctrl-C stops it. In another terminal:`);
  note(`  set -a; . ${shellWord(resolve(options.envFile))}; set +a\n  nodesync status`);
  if (options.kubeconfig === undefined)
    note(
      `No kubelet registers a Node here, so create each one yourself:\n  ${createNode(contexts[0] ?? '')}`,
    );
}

function addSecret(text: string, earlier: [string, string][] = []): [string, string][] {
  const [, name, value] = /^([^=]+)=(.*)$/s.exec(text) ?? [];
  if (name === undefined || value === undefined) throw new InvalidArgumentError('Expected NAME=VALUE.');
  return [...earlier, [name, value]];
}

export const command = new Command('dev')
  .summary('run the whole pipeline on this machine')
  .description(
    'Runs the queues, the table and the built functions on loopback until stopped. Needs no AWS account.',
  )
  .addOption(option.config())
  .option('--kubeconfig <file>', 'sync every context of this file, instead of starting API servers')
  .option('--env-file <file>', 'where to write the settings for other programs', 'nodesync-dev.env')
  .option(
    '--secret <name=value>',
    'a Secrets Manager secret, such as a NetBox token; `webhook` is the signing key',
    addSecret,
  )
  .addHelpText('after', option.examples('dev -c config', 'dev -c config --kubeconfig kind.yaml'))
  .action(dev);
