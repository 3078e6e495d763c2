import pMap from 'p-map';
import { domainsOf } from '../store/placement-store.ts';
import { VARIABLES } from '../aws/settings.ts';
import { clusterSettings, type ClusterSettings, type Config } from '../model/api/config.ts';
import type { Machine } from '../model/api/machine.ts';
import { InputError } from '../util/problem.ts';
import { placePools, poolsOf, type Placement } from '../placement/placement.ts';
import type { Observed } from '../placement/pool-advice.ts';
import { requestPasses } from '../operations/control.ts';
import { findDeployment } from './deployment.ts';
import { EXIT } from './exit.ts';
import { recordsByCluster, readConfig, readListing } from './inputs.ts';
import type { Options } from './options.ts';

export interface ClusterPlacement {
  config: Config;
  cluster: ClusterSettings;
  machines: Machine[];
  placement: Placement;
  observed: Observed;
}

const UNOBSERVED: Observed = { unhealthy: [], outdated: [] };

const clustersWithDomains = (config: Config): ClusterSettings[] =>
  config.clusters
    .map(({ name }) => clusterSettings(config, name))
    .filter(({ failureDomains }) => failureDomains.length > 0);

export async function readPlacements(options: Options): Promise<ClusterPlacement[]> {
  const namesDeployment = options.stack ?? process.env[VARIABLES.table] ?? process.env.NODESYNC_STACK;
  const isOffline = options.inventory !== undefined || (options.config !== undefined && !namesDeployment);
  return isOffline ? fromFile(options) : fromDeployment(options);
}

async function fromFile(options: Options): Promise<ClusterPlacement[]> {
  const config = await readConfig(options.config);
  const listing = await readListing(options, config);
  if (listing.rejected.length > 0) process.exitCode = EXIT.invalid;
  const members = recordsByCluster(listing, options.source, config);
  return clustersWithDomains(config).map((cluster) => {
    const machines = (members.get(cluster.name) ?? []).map(({ machine }) => machine);
    return {
      config,
      cluster,
      machines,
      observed: UNOBSERVED,
      placement: placePools(cluster, poolsOf(config, cluster), machines, new Map()),
    };
  });
}

async function fromDeployment(options: Options): Promise<ClusterPlacement[]> {
  const { rules, inventory, placements, clusters } = await findDeployment(options);
  const config = await (options.config === undefined ? rules.current() : readConfig(options.config));
  const read = async (cluster: ClusterSettings): Promise<ClusterPlacement> => {
    const [members, decisions, { observed = UNOBSERVED }] = await Promise.all([
      inventory.clusterRecords([cluster.name, ...cluster.aliases]),
      placements.decisions(cluster.name),
      clusters.report(cluster.name),
    ]);
    const machines = members.map(({ machine }) => machine);
    return {
      config,
      cluster,
      machines,
      observed,
      placement: placePools(cluster, poolsOf(config, cluster), machines, domainsOf(decisions)),
    };
  };
  const only = options.cluster && clusterSettings(config, options.cluster).name;
  const chosen = clustersWithDomains(config).filter(({ name }) => name === (only ?? name));
  return pMap(chosen, read, { concurrency: 8 });
}

/** Replaces a stored decision. The next pass publishes it and relabels the nodes. */
export async function movePool(
  { config, cluster, machines }: ClusterPlacement,
  pool: string,
  chosen: string | undefined,
  options: Options,
): Promise<string> {
  const deployment = await findDeployment(options);
  const decisions = await deployment.placements.decisions(cluster.name);
  const others = new Map([...domainsOf(decisions)].filter(([name]) => name !== pool));
  const failureDomain =
    chosen ?? placePools(cluster, poolsOf(config, cluster), machines, others).get(pool)?.failureDomain;
  if (!failureDomain) throw new InputError(`pool ${pool} lacks members, so name the domain`);

  const replaces = decisions.get(pool);
  if (failureDomain === replaces?.value.failureDomain) return failureDomain;
  const decision = {
    failureDomain,
    previous: replaces?.value.failureDomain,
    at: Date.now(),
    published: false,
  };
  if (!(await deployment.placements.save(cluster.name, pool, decision, replaces)))
    throw new InputError('the decision has just changed; look again');
  await requestPasses(deployment, [cluster.name]);
  return failureDomain;
}
