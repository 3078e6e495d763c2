// Lists the clusters of each kind of source.
import { ResourceNotFoundException as NoSuchCluster, paginateListClusters } from '@aws-sdk/client-eks';
import {
  DescribeSecretCommand,
  ResourceNotFoundException as NoSuchSecret,
  paginateListSecrets,
  type SecretListEntry,
} from '@aws-sdk/client-secrets-manager';
import { partition } from 'es-toolkit';
import pMap from 'p-map';
import * as z from 'zod';
import { isDenied } from '../aws/client-config.ts';
import { secretsClient } from '../aws/secrets.ts';
import { sourceId } from '../fleet/bindings.ts';
import { METADATA_LIST } from '../kubernetes/api.ts';
import {
  NAME_TAG,
  connectionId,
  directConnection,
  parseEksArn,
  type ClusterSource,
  type EksConnection,
  type Found,
} from '../model/api/connection.ts';
import type { ClusterBinding } from '../model/stored/items.ts';
import { absentAs } from './absent.ts';
import { withManagementCluster } from './credentials.ts';
import { describeEksCluster, eksClients } from './eks.ts';
import { KubeconfigFile } from './kubeconfig-file.ts';

type Of<Type> = Extract<ClusterSource, { type: Type }>;
type Tags = Record<string, string | undefined>;

/** A cluster that is linked already, and whether the source at hand linked it. */
type Link = Found & { isOwn: boolean };

export interface Listed {
  found: Found[];
  /** EKS clusters that the source may list but not describe. One that it had linked is in `found` too. */
  denied?: string[];
}

/** Throws if the listing is incomplete. `all` lets a management cluster in another account find its role. */
export async function listClusters(
  source: ClusterSource,
  all: ClusterSource[],
  bindings: Map<string, ClusterBinding>,
): Promise<Listed> {
  const id = sourceId(source);
  const links = [...bindings].flatMap(([name, { connection, source: by }]): Link[] =>
    connection ? [{ name, connection, isOwn: by === id }] : [],
  );
  switch (source.type) {
    case 'eks': {
      const lists = await pMap(source.regions ?? [undefined], (region) => listEks(source, region, links));
      return { found: lists.flatMap(({ found }) => found), denied: lists.flatMap(({ denied }) => denied) };
    }
    case 'secrets':
      return { found: await listSecrets(source, links) };
    case 'management':
      return { found: await listManaged(source, all) };
    case 'kubeconfig': {
      const { path } = source;
      const { contexts } = await KubeconfigFile.load(path);
      return {
        found: contexts.map((context) => ({ name: context, connection: { type: 'context', path, context } })),
      };
    }
  }
}

/** True only when EKS says so. A cluster that cannot be described may well be there. */
export async function isEksClusterGone({ arn, roleArn }: EksConnection): Promise<boolean> {
  const { region, name = '' } = parseEksArn(arn) ?? {};
  return describeEksCluster(eksClients(region, roleArn).eks, name).then(
    ({ status }) => status === 'DELETING',
    (thrown: unknown) => thrown instanceof NoSuchCluster,
  );
}

const hasTags = (tags: Tags, wanted: Tags = {}): boolean =>
  Object.entries(wanted).every(([key, value]) => tags[key] === value);

async function listEks(
  { roleArn, names = [], tags }: Of<'eks'>,
  givenRegion: string | undefined,
  links: Link[],
): Promise<Required<Listed>> {
  const { eks } = eksClients(givenRegion, roleArn);
  const region = await eks.config.region();
  const candidates = new Set(names);
  if (tags)
    for await (const page of paginateListClusters({ client: eks }, {}))
      page.clusters?.forEach((name) => candidates.add(name));

  const denied: string[] = [];
  const describe = async (name: string): Promise<Found[]> => {
    const cluster = await describeEksCluster(eks, name).catch(absentAs(NoSuchCluster));
    if (!cluster?.arn || !cluster.endpoint || cluster.status === 'DELETING') return [];
    if (!names.includes(name) && !hasTags(cluster.tags ?? {}, tags)) return [];
    return [
      { name: cluster.tags?.[NAME_TAG] ?? name, connection: { type: 'eks', arn: cluster.arn, roleArn } },
    ];
  };
  // A listing names all of a region's clusters, while a role or an organisation's policy may allow only some.
  const describeIfAllowed = (name: string): Promise<Found[]> =>
    describe(name).catch((thrown: unknown) => {
      if (!isDenied(thrown)) throw thrown;
      denied.push(`${region}/${name}`);
      return links.filter(({ connection, isOwn }) => {
        const linked = parseEksArn(connectionId(connection));
        return isOwn && linked?.region === region && linked.name === name;
      });
    });
  const found = (await pMap(candidates, describeIfAllowed, { concurrency: 5 })).flat();
  // Without a listing, a role that cannot be assumed shows only in this way.
  if (!tags && names.length > 0 && denied.length === names.length)
    throw new Error(`access to ${denied.sort().join(', ')} is denied`);
  return { found, denied: denied.sort() };
}

const tagsOf = ({ Tags = [] }: SecretListEntry): Tags =>
  Object.fromEntries(Tags.map(({ Key = '', Value }) => [Key, Value]));

const describeSecret = (SecretId: string): Promise<SecretListEntry | undefined> =>
  secretsClient(SecretId).send(new DescribeSecretCommand({ SecretId })).catch(absentAs(NoSuchSecret));

const describeEach = async <T>(
  items: T[],
  describe: (item: T) => Promise<SecretListEntry | undefined>,
): Promise<SecretListEntry[]> =>
  (await pMap(items, describe, { concurrency: 5 })).filter((secret) => secret !== undefined);

async function listSecrets(source: Of<'secrets'>, links: Link[]): Promise<Found[]> {
  const named = await describeEach(source.names ?? [], describeSecret);
  const others = links.filter(({ connection }) => !named.some(({ ARN }) => ARN === connectionId(connection)));
  const secrets = [
    ...named,
    ...((source.prefix ?? source.tags) ? await matchingSecrets(source, others) : []),
  ];
  return secrets.flatMap((secret): Found[] => {
    if (!secret.ARN || !secret.Name || secret.DeletedDate) return [];
    const name = tagsOf(secret)[NAME_TAG] ?? secret.Name.slice(secret.Name.lastIndexOf('/') + 1);
    return [{ name, connection: { type: 'secret', id: secret.ARN } }];
  });
}

/** A listing can be five minutes old, so each secret that has come or gone in it is described. */
async function matchingSecrets({ prefix, tags }: Of<'secrets'>, links: Link[]): Promise<SecretListEntry[]> {
  const matches = (secret: SecretListEntry): boolean =>
    secret.Name?.startsWith(prefix ?? '') === true && hasTags(tagsOf(secret), tags);
  // The filters match loosely, so they only shorten the listing.
  const Filters = prefix
    ? [{ Key: 'name' as const, Values: [prefix] }]
    : Object.keys(tags ?? {}).map((key) => ({ Key: 'tag-key' as const, Values: [key] }));
  const listed: SecretListEntry[] = [];
  for await (const page of paginateListSecrets({ client: secretsClient(), pageSize: 100 }, { Filters }))
    listed.push(...(page.SecretList ?? []).filter(matches));

  const linked = new Set(links.map(({ connection }) => connectionId(connection)));
  const [steady, arrived] = partition(listed, ({ ARN = '' }) => linked.has(ARN));
  const stillListed = new Set(steady.map(({ ARN }) => ARN));
  const departed = links
    .filter(({ isOwn }) => isOwn)
    .map(({ connection }) => connectionId(connection))
    .filter((id) => !stillListed.has(id));
  // A secret's own policy may forbid describing it. That must not fail the source, so then the listing stands.
  const described = [
    ...(await describeEach(arrived, (secret) => describeSecret(secret.ARN ?? '').catch(() => secret))),
    ...(await describeEach(departed, (id) =>
      describeSecret(id).catch((thrown: unknown) => {
        if (isDenied(thrown)) return undefined;
        throw thrown;
      }),
    )),
  ];
  return [...steady, ...described.filter(matches)];
}

const CAPI_LABEL = 'cluster.x-k8s.io/cluster-name';
const CONVENTIONS = {
  'multicluster-runtime': {
    label: 'sigs.k8s.io/multicluster-runtime-kubeconfig',
    key: 'kubeconfig',
    namespace: 'default',
  },
  'cluster-api': { label: CAPI_LABEL, key: 'value', namespace: undefined },
};

const secretSchema = z.object({
  metadata: z.object({
    name: z.string(),
    namespace: z.string(),
    labels: z.record(z.string(), z.string()).default({}),
  }),
});

async function listManaged(source: Of<'management'>, all: ClusterSource[]): Promise<Found[]> {
  const isClusterApi = source.convention === 'cluster-api';
  const usual = CONVENTIONS[source.convention ?? 'multicluster-runtime'];
  const { label = usual.label, key = usual.key, namespace = usual.namespace } = source;
  const via = directConnection(source.connection, all);
  const path = namespace === undefined ? '/api/v1/secrets' : `/api/v1/namespaces/${namespace}/secrets`;
  const labelSelector = isClusterApi || label.includes('=') ? label : `${label}=true`;

  const secrets = await withManagementCluster(via, (api) =>
    api.list(path, secretSchema, { labelSelector }, METADATA_LIST),
  );
  return secrets.flatMap(({ metadata }): Found[] => {
    const name = isClusterApi ? (metadata.labels[CAPI_LABEL] ?? '') : metadata.name;
    // Cluster API gives a cluster's CA and other Secrets the same label.
    if (isClusterApi && metadata.name !== `${name}-kubeconfig`) return [];
    return [
      { name, connection: { type: 'managed', via, namespace: metadata.namespace, name: metadata.name, key } },
    ];
  });
}
