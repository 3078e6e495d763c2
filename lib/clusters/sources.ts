// Lists the clusters of each kind of source.
import { ResourceNotFoundException as NoSuchCluster, paginateListClusters } from '@aws-sdk/client-eks';
import {
  DescribeSecretCommand,
  ResourceNotFoundException as NoSuchSecret,
  paginateListSecrets,
  type SecretListEntry,
} from '@aws-sdk/client-secrets-manager';
import pMap from 'p-map';
import * as z from 'zod';
import { secretsClient } from '../aws/secrets.ts';
import { METADATA_LIST } from '../kubernetes/api.ts';
import { NAME_TAG, directConnection, type ClusterSource, type Found } from '../model/api/connection.ts';
import { absentAs } from './absent.ts';
import { withManagementCluster } from './credentials.ts';
import { describeEksCluster, eksClients } from './eks.ts';
import { KubeconfigFile } from './kubeconfig-file.ts';

type Of<Type> = Extract<ClusterSource, { type: Type }>;
type Tags = Record<string, string | undefined>;

/** Throws if the listing is incomplete. `all` lets a management cluster in another account find its role. */
export async function listClusters(source: ClusterSource, all: ClusterSource[]): Promise<Found[]> {
  switch (source.type) {
    case 'eks':
      return (await pMap(source.regions ?? [undefined], (region) => listEks(source, region))).flat();
    case 'secrets':
      return listSecrets(source);
    case 'management':
      return listManaged(source, all);
    case 'kubeconfig': {
      const { contexts } = await KubeconfigFile.load(source.path);
      return contexts.map((context) => ({
        name: context,
        connection: { type: 'context', path: source.path, context },
      }));
    }
  }
}

const hasTags = (tags: Tags, wanted: Tags = {}): boolean =>
  Object.entries(wanted).every(([key, value]) => tags[key] === value);

async function listEks(
  { roleArn, names = [], tags }: Of<'eks'>,
  region: string | undefined,
): Promise<Found[]> {
  const { eks } = eksClients(region, roleArn);
  const candidates = new Set(names);
  if (tags)
    for await (const page of paginateListClusters({ client: eks }, {}))
      page.clusters?.forEach((name) => candidates.add(name));

  const describe = async (name: string): Promise<Found[]> => {
    const cluster = await describeEksCluster(eks, name).catch(absentAs(NoSuchCluster));
    if (!cluster?.arn || !cluster.endpoint || cluster.status === 'DELETING') return [];
    if (!names.includes(name) && !hasTags(cluster.tags ?? {}, tags)) return [];
    return [
      { name: cluster.tags?.[NAME_TAG] ?? name, connection: { type: 'eks', arn: cluster.arn, roleArn } },
    ];
  };
  return (await pMap(candidates, describe, { concurrency: 5 })).flat();
}

async function listSecrets({ prefix, names = [], tags }: Of<'secrets'>): Promise<Found[]> {
  const tagsOf = ({ Tags = [] }: SecretListEntry): Tags =>
    Object.fromEntries(Tags.map(({ Key = '', Value }) => [Key, Value]));
  const describe = (id: string): Promise<SecretListEntry | undefined> =>
    secretsClient(id)
      .send(new DescribeSecretCommand({ SecretId: id }))
      .catch(absentAs(NoSuchSecret));
  const secrets = await pMap(names, describe, { concurrency: 5 });

  if (prefix ?? tags) {
    // The filters match loosely, so they only shorten the listing.
    const Filters = prefix
      ? [{ Key: 'name' as const, Values: [prefix] }]
      : Object.keys(tags ?? {}).map((key) => ({ Key: 'tag-key' as const, Values: [key] }));
    for await (const { SecretList = [] } of paginateListSecrets(
      { client: secretsClient(), pageSize: 100 },
      { Filters },
    )) {
      secrets.push(
        ...SecretList.filter(
          (secret) => secret.Name?.startsWith(prefix ?? '') && hasTags(tagsOf(secret), tags),
        ),
      );
    }
  }
  return secrets.flatMap((secret): Found[] => {
    if (!secret?.ARN || !secret.Name || secret.DeletedDate) return [];
    const name = tagsOf(secret)[NAME_TAG] ?? secret.Name.slice(secret.Name.lastIndexOf('/') + 1);
    return [{ name, connection: { type: 'secret', id: secret.ARN } }];
  });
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
