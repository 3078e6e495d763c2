// From the CLI's options to the clusters that a command works on.
import { uniq } from 'es-toolkit';
import pMap from 'p-map';
import { KubeconfigFile } from '../clusters/kubeconfig-file.ts';
import { coverageOf, type Listing, type Rejection } from '../inventory/listing.ts';
import { KubeApi } from '../kubernetes/api.ts';
import { withRoute } from '../kubernetes/endpoint.ts';
import { ClusterError } from '../kubernetes/errors.ts';
import { clusterSettings, type ClusterSettings, type Config } from '../model/api/config.ts';
import type { ClusterFault } from '../model/stored/status.ts';
import { spareUntold } from '../operations/untold.ts';
import { Rulebook } from '../rules/intent.ts';
import { loadFromFile } from '../sync/load-from-file.ts';
import type { Loader } from '../sync/sync.ts';
import { systemClock } from '../util/clock.ts';
import { InputError } from '../util/problem.ts';
import { didYouMean, someOf } from '../util/text.ts';
import { notePruningLimit, readConfig, readListing, recordsByCluster } from './inputs.ts';
import type { Options } from './options.ts';
import { note } from './output/terminal.ts';

export interface Target<Opened extends Loader = Loader> {
  name: string;
  open: () => Promise<Opened>;
}

type LiveTarget = Target<Required<Loader>>;

const contextOf = (
  { name, aliases, connection = '' }: ClusterSettings,
  { contexts }: KubeconfigFile,
): string | undefined =>
  [connection.replace(/^context:/, ''), name, ...aliases].find((candidate) => contexts.includes(candidate));

export async function connect(cluster: ClusterSettings, kubeconfig: KubeconfigFile): Promise<KubeApi> {
  const context = contextOf(cluster, kubeconfig);
  const endpoint = context === undefined ? undefined : await kubeconfig.endpoint(context);
  if (endpoint) return new KubeApi(cluster.name, withRoute(endpoint, cluster)).configure(cluster.api);
  throw new ClusterError(
    cluster.name,
    'unknown',
    `the kubeconfig has no context of this name${didYouMean(cluster.name, kubeconfig.contexts)}`,
  );
}

/** The one cluster that `--cluster` names, or else the kubeconfig's own. */
export async function connectToOne(
  { cluster, kubeconfig: path }: Options,
  config: Config,
): Promise<{ api: KubeApi; rulebook: Rulebook }> {
  const kubeconfig = await KubeconfigFile.load(path);
  const name =
    cluster ??
    kubeconfig.currentContext ??
    (kubeconfig.contexts.length === 1 ? kubeconfig.contexts[0] : undefined);
  if (name === undefined) throw new InputError('the kubeconfig has no current context; pass --cluster NAME');
  const rulebook = new Rulebook(config, name);
  return { rulebook, api: await connect(rulebook.cluster, kubeconfig) };
}

/** The clusters that an inventory file speaks of. */
export async function targetsOfFile(
  options: Options & { approve?: boolean },
): Promise<{ targets: LiveTarget[]; listing: Listing }> {
  const { source, prune = false, takeOver = false, approve = false } = options;
  const [config, kubeconfig] = await Promise.all([
    readConfig(options.config),
    KubeconfigFile.load(options.kubeconfig),
  ]);
  checkInputs(options);
  const listing = await readListing(options, config);
  const usual = options.cluster ?? kubeconfig.currentContext;
  const records = recordsByCluster(listing, source, config, usual);
  if (records.has(''))
    throw new InputError(
      'some machines name no cluster, and the kubeconfig has no current context; pass --cluster NAME',
    );

  const names = uniq([...records.keys(), ...otherClusters(options, listing, config, kubeconfig)]).sort();
  if (options.inventory === false && names.length === 0)
    throw new InputError('the kubeconfig has no current context; pass --cluster NAME');
  if (prune) noteUnpruned(listing, names, config, kubeconfig);

  const covers = coverageOf(listing, source, prune);
  const onSpared = reporterFor(listing);
  const targets = names.map((name): LiveTarget => {
    const input = {
      rulebook: new Rulebook(config, name),
      records: records.get(name) ?? [],
      covers,
      takeOver,
      approve,
    };
    const open = async (): Promise<Required<Loader>> => {
      const api = await connect(input.rulebook.cluster, kubeconfig);
      return {
        api,
        load: async () => spareUntold(await loadFromFile(api, input, systemClock), listing, onSpared),
      };
    };
    return { name, open };
  });
  return { targets, listing };
}

function noteUnpruned(
  listing: Listing,
  searched: string[],
  config: Config,
  { contexts }: KubeconfigFile,
): void {
  const unsearched = contexts.filter((one) => !searched.includes(clusterSettings(config, one).name));
  if (unsearched.length > 0)
    note(`Not pruning in ${someOf(unsearched)}, which neither the file nor a Cluster document names.`);
  notePruningLimit(listing);
}

/** Counts a machine that was left alone among the bad records, once however often its cluster is read. */
function reporterFor({ rejected }: Listing): (spared: Rejection) => void {
  const reported = new Set<string | undefined>();
  return (spared) => {
    if (reported.has(spared.id)) return;
    if (reported.add(spared.id).size <= 20) note(`error: ${spared.message}`);
    else if (reported.size === 21) note('error: more machines are left as they are; -o json lists them');
    rejected.push(spared);
  };
}

function checkInputs({ inventory, config, prune }: Options): void {
  if (inventory === false && prune)
    throw new InputError('--prune needs an inventory, whose other machines count as deleted');
  if (inventory === false && config === undefined)
    throw new InputError('--no-inventory needs rules; pass -c DIR');
  if (config === undefined) note('No -c was given, so only role labels are wanted.');
}

/** The clusters to look at although the file may have no machine there. */
function otherClusters(
  { cluster, inventory, prune }: Options,
  { machines, deleted }: Listing,
  config: Config,
  kubeconfig: KubeconfigFile,
): string[] {
  const usual = cluster ?? (machines.length === 0 ? kubeconfig.currentContext : undefined);
  const named = usual === undefined ? [] : [clusterSettings(config, usual).name];
  // A deleted machine does not say where it was. Other contexts may belong to another inventory altogether.
  if (prune || deleted.length > 0) {
    const declared = config.clusters.filter(({ name }) =>
      contextOf(clusterSettings(config, name), kubeconfig),
    );
    return [...declared.map(({ name }) => name), ...named];
  }
  const isWithoutMachines = inventory === false || (cluster !== undefined && machines.length === 0);
  return named.filter((name) => isWithoutMachines || new Rulebook(config, name).selectsNodes);
}

/** For a deployment's clusters, which the kubeconfig need not reach: by name, what connects to one that it does. */
export async function connectorFor(
  path: string | undefined,
  config: Config,
): Promise<(name: string) => (() => Promise<KubeApi>) | undefined> {
  const kubeconfig = await KubeconfigFile.load(path).catch((thrown: unknown) => {
    if (path !== undefined) throw thrown;
  });
  return (name) => {
    const cluster = clusterSettings(config, name);
    return kubeconfig && contextOf(cluster, kubeconfig) !== undefined
      ? () => connect(cluster, kubeconfig)
      : undefined;
  };
}

export type PerCluster<T> = { name: string } & ({ result: T } | { error: string; fault: ClusterFault });

/** One cluster's failure does not stop the others. */
export function forEachCluster<One extends { name: string }, T>(
  targets: One[],
  work: (target: One) => Promise<T>,
): Promise<PerCluster<T>[]> {
  const attempt = async (target: One): Promise<PerCluster<T>> => {
    try {
      return { name: target.name, result: await work(target) };
    } catch (thrown) {
      if (!(thrown instanceof ClusterError)) throw thrown;
      note(`error: ${thrown.message}`);
      return { name: target.name, error: thrown.message, fault: thrown.fault };
    }
  };
  return pMap(targets, attempt, { concurrency: 8 });
}
