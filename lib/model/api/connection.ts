import * as z from 'zod';
import { openObject } from '../../util/open-object.ts';

const tags = z.record(z.string(), z.string());

/** Where a deployment looks for clusters. A cluster counts when it is named, or has all of the tags. */
export const clusterSourceSchema = z.discriminatedUnion('type', [
  z.strictObject({
    type: z.literal('eks'),
    regions: z.array(z.string()).min(1).optional(),
    roleArn: z.string().optional(),
    names: z.array(z.string()).optional(),
    tags: tags.optional(),
  }),
  z.strictObject({
    type: z.literal('secrets'),
    prefix: z.string().min(1).optional(),
    names: z.array(z.string()).optional(),
    tags: tags.optional(),
  }),
  z.strictObject({
    type: z.literal('management'),
    /** The management cluster: an EKS ARN, or the name or ARN of a secret. */
    connection: z.string(),
    convention: z.enum(['multicluster-runtime', 'cluster-api']).optional(),
    namespace: z.string().optional(),
    label: z.string().optional(),
    key: z.string().optional(),
  }),
  z.strictObject({ type: z.literal('kubeconfig'), path: z.string() }),
]);

export type ClusterSource = z.infer<typeof clusterSourceSchema>;

const eksSchema = openObject({ type: z.literal('eks'), arn: z.string(), roleArn: z.string().optional() });
const secretSchema = openObject({ type: z.literal('secret'), id: z.string() });
const directSchema = z.discriminatedUnion('type', [eksSchema, secretSchema]);

/** Where one cluster's address and credentials are kept. It holds neither. */
export const connectionSchema = z.discriminatedUnion('type', [
  eksSchema,
  secretSchema,
  openObject({
    type: z.literal('managed'),
    via: directSchema,
    namespace: z.string(),
    name: z.string(),
    key: z.string(),
  }),
  openObject({ type: z.literal('context'), path: z.string(), context: z.string() }),
]);

export type Connection = z.infer<typeof connectionSchema>;
export type EksConnection = z.infer<typeof eksSchema>;
export type DirectConnection = z.infer<typeof directSchema>;

/** The text by which people, and a Cluster's `connection`, refer to it. */
export function connectionId(connection: Connection): string {
  switch (connection.type) {
    case 'eks':
      return connection.arn;
    case 'secret':
      return connection.id;
    case 'managed':
      return `${connectionId(connection.via)}#${connection.namespace}/${connection.name}`;
    case 'context':
      return `context:${connection.context}`;
  }
}

export function parseEksArn(arn: string): { region: string; account: string; name: string } | undefined {
  const [, region, account, name] = /^arn:[\w-]+:eks:([\w-]+):(\d+):cluster\/(.+)$/.exec(arn) ?? [];
  return region && account && name ? { region, account, name } : undefined;
}

/** Every deployment finds the clusters that `nodesync cluster join` marks in these two ways. */
export const DEPLOYMENT_TAG = 'nodesync.io/deployment';
export const secretPrefix = (deployment: string): string => `nodesync/${deployment}/clusters/`;

export const isJoinedSecret = (connection: Connection, deployment: string): boolean =>
  connection.type === 'secret' && connection.id.includes(secretPrefix(deployment));

/** On an EKS cluster or a secret, this tag gives the cluster another name. */
export const NAME_TAG = 'nodesync.io/cluster';

/** A cluster that a source lists. */
export interface Found {
  name: string;
  connection: Connection;
}

/** An EKS ARN is reached through the role that a source names for its account. Any other text is a secret. */
export function directConnection(text: string, sources: ClusterSource[]): DirectConnection {
  const account = parseEksArn(text)?.account;
  if (account === undefined) return { type: 'secret', id: text };
  const roles = sources.map((source) => (source.type === 'eks' ? source.roleArn : undefined));
  return { type: 'eks', arn: text, roleArn: roles.find((role) => role?.split(':')[4] === account) };
}

/** The sources that every deployment has. */
export const joinedClusters = (deployment: string): ClusterSource[] => [
  { type: 'secrets', prefix: secretPrefix(deployment) },
  { type: 'eks', tags: { [DEPLOYMENT_TAG]: deployment } },
];
