// Tests one cluster as `cluster check` does, and then some. It only reads, and starts no pass.
import * as z from 'zod';
import type { Connections, OpenCluster } from '../../clusters/connections.ts';
import { describeEksCluster, eksClients } from '../../clusters/eks.ts';
import { instanceOfProviderId } from '../../inventory/sources/ec2/hints.ts';
import { CONTROLLER } from '../../kubernetes/access.ts';
import type { KubeApi } from '../../kubernetes/api.ts';
import { ClusterError } from '../../kubernetes/errors.ts';
import { listNodes } from '../../kubernetes/nodes.ts';
import { DEPLOYMENT_TAG, parseEksArn, type EksConnection } from '../../model/api/connection.ts';
import {
  attempt,
  doubtful,
  failed,
  passed,
  unchecked,
  type Finding,
  type Sighting,
} from '../../model/stored/probe.ts';
import type { ClusterFault } from '../../model/stored/status.ts';
import { readCluster } from '../../sync/load-from-table.ts';
import { DAY, isoTime } from '../../util/duration.ts';
import { countBy } from '../../util/lists.ts';
import { messageOf } from '../../util/problem.ts';
import type { Invocation } from '../invocation.ts';
import { checkCluster } from '../reconcile/check.ts';
import { openCluster } from '../reconcile/connect.ts';
import { RESTORE_ACCESS } from './common.ts';

type Seen = Pick<Sighting, 'findings' | 'agents' | 'providerIds'>;

/** A new certificate authority takes some planning. */
const CA_WARNING = 90 * DAY;

const JOIN = 'run `nodesync cluster join` again';
const ROUTE =
  "check that the API server is up, and admits the functions; a private one needs the stack's network option or a Cluster's proxyUrl";
const REMEDIES: Record<ClusterFault, string> = {
  unknown: JOIN,
  duplicate: "choose with a Cluster's connection; `nodesync cluster list` shows them",
  credentials:
    "check the secret or the role's trust policy, and that clusterSources, clusterConnections or decryptionKeys covers it",
  unreachable: ROUTE,
  timeout: ROUTE,
  tls: `${JOIN}, which stores the present certificate authority; behind a proxy, set the Cluster's tlsServerName`,
  unauthorized: `${JOIN}; on EKS, add --replace-entry if the role was deleted and made anew`,
  forbidden: JOIN,
  throttled: "lower the Cluster's api.concurrency, or give nodesync a higher priority level",
  server: "look at the API server's health, and at any gateway in front of it",
};

export async function probeCluster(
  name: string,
  invocation: Invocation,
  connections: Pick<Connections, 'open'>,
): Promise<Seen> {
  const { clusters, rules, clock, settings } = invocation;
  const findings: Finding[] = [];
  try {
    const cluster = await readCluster(invocation, await clusters.get(name), await rules.fleet());
    const connection = cluster.binding?.connection;
    if (connection?.type === 'eks') findings.push(...(await describeEks(connection, settings.name)));
    const now = clock.now();
    const opened = await openCluster({ invocation, cluster }, connections, true);
    const checked = await checkCluster(() => Promise.resolve(opened), cluster.rulebook.config, now);
    findings.push(
      ...checked.map((finding) => (finding.result === 'ok' ? finding : { ...finding, remedy: JOIN })),
    );
    findings.push(
      ...(connection?.type === 'eks' ? await reviewIdentity(opened.api) : checkAuthority(opened, now)),
    );
    return { findings, ...(await lookAtNodes(opened.api)) };
  } catch (thrown) {
    const remedy = thrown instanceof ClusterError ? REMEDIES[thrown.fault] : RESTORE_ACCESS;
    return { findings: [...findings, failed(messageOf(thrown), remedy)] };
  }
}

/** Silent if the cluster cannot be described, since connecting to it then fails with that cause. */
async function describeEks({ arn, roleArn }: EksConnection, deployment: string): Promise<Finding[]> {
  const { region, name = '' } = parseEksArn(arn) ?? {};
  const cluster = await describeEksCluster(eksClients(region, roleArn).eks, name).catch(() => undefined);
  if (cluster?.arn !== arn) return [];
  const {
    endpointPublicAccess,
    endpointPrivateAccess,
    publicAccessCidrs = [],
  } = cluster.resourcesVpcConfig ?? {};
  const endpoints = [
    endpointPublicAccess && `public to ${publicAccessCidrs.join(', ')}`,
    endpointPrivateAccess && 'private',
  ];
  const mode = cluster.accessConfig?.authenticationMode ?? 'CONFIG_MAP';
  const tag = cluster.tags?.[DEPLOYMENT_TAG];
  const tagged =
    tag === undefined ? 'not tagged' : `tagged for ${tag === deployment ? 'this deployment' : tag}`;
  return [
    passed(`found ${arn}: mode ${mode}, endpoint ${endpoints.filter(Boolean).join(' and ')}, ${tagged}`),
  ];
}

const reviewSchema = z.object({
  status: z.object({ userInfo: z.object({ username: z.string(), groups: z.array(z.string()).default([]) }) }),
});

function reviewIdentity(api: KubeApi): Promise<Finding[]> {
  const review = async (): Promise<Finding[]> => {
    const request = {
      method: 'POST',
      path: '/apis/authentication.k8s.io/v1/selfsubjectreviews',
      body: {},
    } as const;
    const { username, groups } = (await api.request(request, reviewSchema)).status.userInfo;
    if (groups.includes(CONTROLLER)) return [passed(`signed in as ${username}, in the group ${CONTROLLER}`)];
    return [
      doubtful(
        `signed in as ${username}, without the group ${CONTROLLER}, so its rights come from elsewhere`,
        JOIN,
      ),
    ];
  };
  return attempt('ask who we are', 'Kubernetes answers that from 1.28 on', review, unchecked);
}

function checkAuthority({ caExpiresAt }: OpenCluster, now: number): Finding[] {
  if (caExpiresAt === undefined) return [];
  const message = `the stored certificate authority expires at ${isoTime(caExpiresAt)}`;
  return [caExpiresAt - now < CA_WARNING ? doubtful(message, `renew it, and ${JOIN}`) : passed(message)];
}

async function lookAtNodes(api: KubeApi): Promise<Omit<Seen, 'findings'>> {
  const nodes = await listNodes(api);
  const versions = nodes.flatMap(({ report }) => report?.version ?? []);
  const providerIds = nodes.flatMap(({ providerId = '', ready }) =>
    ready && instanceOfProviderId(providerId) ? [providerId] : [],
  );
  return { agents: [...countBy(versions, (version) => version)], providerIds: providerIds.slice(0, 3) };
}
