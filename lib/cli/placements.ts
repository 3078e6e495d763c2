import pMap from 'p-map';
import { clusterSettings, namesOf, type ClusterSettings, type Config } from '../model/api/config.ts';
import type { Machine } from '../model/api/machine.ts';
import { requestPasses } from '../operations/control.ts';
import { placePools, poolsOf, type Placement } from '../placement/placement.ts';
import type { Observed } from '../placement/pool-advice.ts';
import { domainsOf } from '../store/placement-store.ts';
import { InputError } from '../util/problem.ts';
import { findDeployment } from './deployment.ts';
import { EXIT } from './exit.ts';
import { namesDeployment, readConfig, readListing, recordsByCluster } from './inputs.ts';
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
  const isOffline =
    options.inventory !== undefined || (options.config !== undefined && !namesDeployment(options));
  return isOffline ? fromFile(options) : fromDeployment(options);
}

async function fromFile(options: Options): Promise<ClusterPlacement[]> {
  const config = await readConfig(options.config);
  const listing = await readListing(options, config);
  if (listing.rejected.length > 0) process.exitCode = EXIT.invalid;
  const records = recordsByCluster(listing, options.source, config);
  return clustersWithDomains(config).map((cluster) => {
    const machines = (records.get(cluster.name) ?? []).map(({ machine }) => machine);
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
    const [records, decisions, { observed = UNOBSERVED }] = await Promise.all([
      inventory.clusterRecords(namesOf(cluster)),
      placements.domains(cluster.name),
      clusters.report(cluster.name),
    ]);
    const machines = records.map(({ machine }) => machine);
    return {
      config,
      cluster,
      machines,
      observed,
      placement: placePools(cluster, poolsOf(config, cluster), machines, decisions),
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
  if (!failureDomain) throw new InputError(`pool ${pool} lacks records, so name the domain`);

  const replaces = decisions.get(pool);
  if (failureDomain === replaces?.value.failureDomain) return failureDomain;
  const decision = {
    failureDomain,
    previous: replaces?.value.failureDomain,
    at: deployment.clock.now(),
    published: false,
  };
  if (!(await deployment.placements.save(cluster.name, pool, decision, replaces)))
    throw new InputError('the decision has just changed; look again');
  await requestPasses(deployment, [cluster.name]);
  return failureDomain;
}
