// What `join` and `leave` need to know of an EKS cluster, and its tags.
import type { Cluster } from '@aws-sdk/client-eks';
import { placeOf } from '../../aws/client-config.ts';
import type { Settings } from '../../aws/settings.ts';
import type { EksAdmin } from '../../clusters/eks-admin.ts';
import {
  DEPLOYMENT_TAG,
  NAME_TAG,
  parseEksArn,
  type ClusterSource,
  type EksConnection,
} from '../../model/api/connection.ts';
import { InputError } from '../../util/problem.ts';
import { onlyNote, steps, type Procedure } from './steps.ts';

type EksSource = Extract<ClusterSource, { type: 'eks' }>;

const EKS_HOST = /\.(eks\.amazonaws\.[a-z.]+|api\.aws|amazonwebservices\.com\.cn)$/;

/** The host of an API server's address, if it is an EKS cluster's. */
export function eksHostOf(server: string): string | undefined {
  const hostname = URL.canParse(server) ? new URL(server).hostname : '';
  return EKS_HOST.test(hostname) ? hostname : undefined;
}

export const principalOf = ({ roleArn }: EksConnection, { reconcileRole = '' }: Settings): string =>
  roleArn ?? reconcileRole;

/** The sources for a cluster's account and region. */
function sourcesAround(arn: string, { clusterSources, owner, reconcileRole = '' }: Settings): EksSource[] {
  const { region = '', account } = parseEksArn(arn) ?? {};
  const home = owner.split('/')[1] ?? region;
  return clusterSources
    .filter((source) => source.type === 'eks')
    .filter(
      ({ roleArn, regions = [home] }) =>
        placeOf(roleArn ?? reconcileRole).account === account && regions.includes(region),
    );
}

/** The functions may describe only the clusters that a source covers, and reach them through that source's role. */
export function connectionTo(arn: string, settings: Settings): EksConnection {
  const { region = '', account, name = '' } = parseEksArn(arn) ?? {};
  const { reconcileRole = '' } = settings;
  const covering = sourcesAround(arn, settings).filter(
    ({ roleArn, names = [], tags }) => (roleArn ?? tags) !== undefined || names.includes(name),
  );
  if (covering.length > 0)
    return { type: 'eks', arn, roleArn: covering.find(({ roleArn }) => roleArn)?.roleArn };
  const roleArn =
    placeOf(reconcileRole).account === account ? undefined : `arn:aws:iam::${account ?? ''}:role/ROLE`;
  const source = JSON.stringify({ type: 'eks', regions: [region], names: [name], roleArn });
  throw new InputError(
    `no cluster source covers ${arn}; add ${source} to the stack's clusterSources, deploy, and join again`,
  );
}

export function checkReady(arn: string, cluster: Cluster | undefined): Cluster {
  if (cluster?.arn !== arn) throw new InputError(`there is no EKS cluster ${arn}; check its region and name`);
  const { status = 'unknown' } = cluster;
  if (['ACTIVE', 'UPDATING'].includes(status)) return cluster;
  throw new InputError(`${arn} has the status ${status}; join it when it is active`);
}

/** Refuses an admin context of another EKS cluster. A tunnel's address says nothing of where it leads. */
export function checkSameCluster({ arn = '', endpoint = '' }: Cluster, adminServer: string): void {
  const host = eksHostOf(adminServer);
  if (host !== undefined && host !== eksHostOf(endpoint))
    throw new InputError(
      `the context leads to ${host}, and ${arn} is at ${endpoint}; pass that cluster's --context`,
    );
}

/** Refuses an endpoint that the functions cannot reach, and says what one needs that they may not. */
export function checkEndpoint(
  { name = '', resourcesVpcConfig = {} }: Cluster,
  { resources }: Settings,
): Procedure {
  const { endpointPublicAccess = true, endpointPrivateAccess, publicAccessCidrs = [] } = resourcesVpcConfig;
  const isOpen =
    endpointPublicAccess && (publicAccessCidrs.length === 0 || publicAccessCidrs.includes('0.0.0.0/0'));
  const groups = resources?.aws?.securityGroups;
  // Inside its own VPC, a cluster with both endpoints is reached by the private one.
  if (isOpen && !(endpointPrivateAccess && groups?.length)) return steps();

  const limit = endpointPublicAccess ? `admits only ${publicAccessCidrs.join(', ')}` : 'is private';
  if (groups?.length === 0)
    throw new InputError(
      `the endpoint of ${name} ${limit}, and the functions have no fixed address and are in no VPC; ` +
        "deploy with the stack's network option, or push a Cluster with a proxyUrl, and join again",
    );
  const { clusterSecurityGroupId = "the cluster's security group" } = resourcesVpcConfig;
  return onlyNote(
    endpointPrivateAccess
      ? `to reach the private endpoint, ${groups?.join(' or ') ?? 'the functions'} must be allowed on port 443 in ${clusterSecurityGroupId}`
      : `the endpoint ${limit}, which must include the address of the functions' NAT gateway`,
  );
}

export const tagsFor = (deployment: string, name: string): Record<string, string> => ({
  [DEPLOYMENT_TAG]: deployment,
  [NAME_TAG]: name,
});

/** The tags let a deployment with a new table find the cluster again. Another deployment's are left alone. */
export function tagCluster(
  admin: EksAdmin,
  { arn = '', tags = {} }: Cluster,
  deployment: string,
  name: string,
): Procedure {
  const holder = tags[DEPLOYMENT_TAG] ?? deployment;
  if (holder !== deployment)
    return onlyNote(`the cluster is tagged for the deployment ${holder}, and keeps those tags`);
  return steps({ description: `tag ${arn}`, run: () => admin.tag(arn, tagsFor(deployment, name)) });
}

export function untagCluster(
  admin: EksAdmin,
  { arn = '', tags = {} }: Cluster,
  deployment: string,
): Procedure {
  if (tags[DEPLOYMENT_TAG] !== deployment) return steps();
  return steps({ description: `untag ${arn}`, run: () => admin.untag(arn, [DEPLOYMENT_TAG, NAME_TAG]) });
}

/** Warns if the next sweep will link the cluster again, for a source that selects it without our tag. */
export function stillListed(
  { arn = '', name = '', tags: present = {} }: Cluster,
  settings: Settings,
): Procedure {
  const selects = ({ names = [], tags }: EksSource): boolean =>
    names.includes(name) ||
    (tags !== undefined &&
      Object.entries(tags).every(([key, value]) => key !== DEPLOYMENT_TAG && present[key] === value));
  const source = sourcesAround(arn, settings).find(selects);
  return source
    ? onlyNote(
        `the cluster source ${JSON.stringify(source)} still selects it, and will find it again until you change that`,
      )
    : steps();
}
