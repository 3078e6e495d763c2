// Lists the clusters of each kind of source.
import { paginateListClusters } from '@aws-sdk/client-eks';
import { paginateListSecrets, type SecretListEntry } from '@aws-sdk/client-secrets-manager';
import { partition } from 'es-toolkit';
import pMap from 'p-map';
import * as z from 'zod';
import { isDenied } from '../aws/client-config.ts';
import { describeSecret, secretsClient } from '../aws/secrets.ts';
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
import { withManagementCluster } from './credentials.ts';
import { describeEksCluster, describeLinked, eksClients } from './eks.ts';
import { KubeconfigFile } from './kubeconfig-file.ts';

type Of<Type> = Extract<ClusterSource, { type: Type }>;
type Tags = Record<string, string | undefined>;

/** A cluster that is linked already, and whether the source at hand linked it. */
type Link = Found & { isOwn: boolean };

export interface Listed {
  found: Found[];
  /** The clusters or secrets that the source may not describe. One that it had linked is in `found` too. */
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
      return listSecrets(source, links);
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
export const isEksClusterGone = (connection: EksConnection): Promise<boolean> =>
  describeLinked(connection).then(
    (cluster) => !cluster || cluster.status === 'DELETING',
    () => false,
  );

const hasTags = (tags: Tags, wanted: Tags = {}): boolean =>
  Object.entries(wanted).every(([key, value]) => tags[key] === value);

/** Describes each name. Where IAM denies that, the name is reported as denied and `otherwise` gives its result. */
async function describeEach(
  names: Iterable<string>,
  describe: (name: string) => Promise<Found[]>,
  otherwise: (name: string) => Found[],
): Promise<Required<Listed>> {
  const denied: string[] = [];
  const ifAllowed = (name: string): Promise<Found[]> =>
    describe(name).catch((thrown: unknown) => {
      if (!isDenied(thrown)) throw thrown;
      denied.push(name);
      return otherwise(name);
    });
  return { found: (await pMap(names, ifAllowed, { concurrency: 5 })).flat(), denied: denied.sort() };
}

/** Throws if every name was denied. For a source that lists nothing, this is the only sign of a broken role. */
function refuseIfAllDenied(names: string[], denied: string[]): void {
  if (denied.length > 0 && denied.length === names.length)
    throw new Error(`access to ${denied.join(', ')} is denied`);
}

const ownLinks = (links: Link[], test: (id: string) => boolean): Link[] =>
  links.filter(({ connection, isOwn }) => isOwn && test(connectionId(connection)));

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

  const describe = async (name: string): Promise<Found[]> => {
    const { arn, endpoint, status, tags: present = {} } = (await describeEksCluster(eks, name)) ?? {};
    if (!arn || !endpoint || status === 'DELETING') return [];
    if (!names.includes(name) && !hasTags(present, tags)) return [];
    return [{ name: present[NAME_TAG] ?? name, connection: { type: 'eks', arn, roleArn } }];
  };
  const linked = (name: string): Link[] =>
    ownLinks(links, (id) => parseEksArn(id)?.region === region && id.endsWith(`/${name}`));
  const listed = await describeEach(candidates, describe, linked);
  const denied = listed.denied.map((name) => `${region}/${name}`);
  if (!tags) refuseIfAllDenied(names, denied);
  return { ...listed, denied };
}

const tagsOf = ({ Tags = [] }: SecretListEntry): Tags =>
  Object.fromEntries(Tags.map(({ Key = '', Value }) => [Key, Value]));

function clusterIn(secret: SecretListEntry | undefined): Found[] {
  if (!secret?.ARN || !secret.Name || secret.DeletedDate) return [];
  const name = tagsOf(secret)[NAME_TAG] ?? secret.Name.slice(secret.Name.lastIndexOf('/') + 1);
  return [{ name, connection: { type: 'secret', id: secret.ARN } }];
}

async function listSecrets(source: Of<'secrets'>, links: Link[]): Promise<Listed> {
  const { names = [], prefix, tags } = source;
  // A secret's ARN is its name and six more characters.
  const linked = (name: string): Link[] =>
    ownLinks(links, (id) => [id, id.slice(0, -7), id.slice(0, -7).split(':secret:')[1]].includes(name));
  const { found, denied } = await describeEach(names, (name) => describeSecret(name).then(clusterIn), linked);
  if (prefix ?? tags) {
    const named = new Set(found.map(({ connection }) => connectionId(connection)));
    const others = links.filter(({ connection }) => !named.has(connectionId(connection)));
    found.push(...(await matchingSecrets(source, others)));
  } else refuseIfAllDenied(names, denied);
  return { found, denied };
}

/** A listing can be five minutes old, so each secret that has come or gone in it is described, where that is allowed. */
async function matchingSecrets({ prefix, tags }: Of<'secrets'>, links: Link[]): Promise<Found[]> {
  const ifMatching = (secret: SecretListEntry | undefined): Found[] =>
    secret?.Name?.startsWith(prefix ?? '') && hasTags(tagsOf(secret), tags) ? clusterIn(secret) : [];
  // The filters match loosely, so they only shorten the listing.
  const Filters = prefix
    ? [{ Key: 'name' as const, Values: [prefix] }]
    : Object.keys(tags ?? {}).map((key) => ({ Key: 'tag-key' as const, Values: [key] }));
  const listed = new Map<string, Found[]>();
  for await (const page of paginateListSecrets({ client: secretsClient(), pageSize: 100 }, { Filters }))
    for (const one of page.SecretList?.flatMap(ifMatching) ?? [])
      listed.set(connectionId(one.connection), [one]);

  const asListed = (id: string): Found[] => listed.get(id) ?? [];
  const linked = new Set(links.map(({ connection }) => connectionId(connection)));
  const [steady, arrived] = partition([...listed.keys()], (id) => linked.has(id));
  const departed = ownLinks(links, (id) => !listed.has(id)).map(({ connection }) => connectionId(connection));
  const confirm = (id: string): Promise<Found[]> => describeSecret(id).then(ifMatching);
  const { found } = await describeEach([...arrived, ...departed], confirm, asListed);
  return [...steady.flatMap(asListed), ...found];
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
    api.list(path, secretSchema, { labelSelector }, { accept: METADATA_LIST }),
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
