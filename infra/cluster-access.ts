// The sweep lists clusters and reconcile connects to them. Both connect to a management cluster.
import { Stack } from 'aws-cdk-lib';
import type { ClusterSource } from '../lib/model/api/connection.ts';
import type { Functions } from './functions.ts';
import { allow, allowSecrets, isOpaque, secretsLike, type Grantee } from './grants.ts';
import type { EksSource, SecretsSource } from './props.ts';

export function grantClusters(functions: Functions, sources: ClusterSource[], connections: string[]): void {
  const { reconcile, sweep } = functions;
  for (const source of sources) {
    if (source.type === 'eks') grantEks(functions, source);
    if (source.type === 'secrets') grantSecrets(functions, source);
    if (source.type === 'management') {
      allowConnection(sweep, source.connection);
      allowConnection(reconcile, source.connection);
    }
  }
  for (const connection of connections) allowConnection(reconcile, connection);
}

function grantEks({ reconcile, sweep }: Functions, { roleArn, regions, names = [], tags }: EksSource): void {
  if (roleArn) {
    for (const reader of [sweep, reconcile]) allow(reader, ['sts:AssumeRole'], [roleArn]);
    return;
  }
  const stack = Stack.of(sweep);
  // A listing has no tags in it, so every cluster is described.
  const clusters = (regions ?? [stack.region]).flatMap((region) =>
    (tags ? ['*'] : names).map((resourceName) =>
      stack.formatArn({ service: 'eks', region, resource: 'cluster', resourceName }),
    ),
  );
  if (tags) allow(sweep, ['eks:ListClusters'], ['*']);
  for (const reader of [sweep, reconcile]) allow(reader, ['eks:DescribeCluster'], clusters);
}

function grantSecrets({ reconcile, sweep }: Functions, { names, prefix, tags }: SecretsSource): void {
  allowSecrets(sweep, 'DescribeSecret', names);
  allowSecrets(reconcile, 'GetSecretValue', names);
  if (!prefix && !tags) return;

  const required = Object.entries(tags ?? {}).map(
    ([key, value]) => [`secretsmanager:ResourceTag/${key}`, value] as const,
  );
  allow(sweep, ['secretsmanager:ListSecrets'], ['*']);
  // No condition on tags, or the sweep could not see that a secret has lost them. The listing shows as much anyway.
  allow(sweep, ['secretsmanager:DescribeSecret'], [secretsLike(sweep, `${prefix ?? ''}*`)]);
  allow(
    reconcile,
    ['secretsmanager:GetSecretValue'],
    [secretsLike(reconcile, `${prefix ?? ''}*`)],
    tags && { StringEquals: Object.fromEntries(required) },
  );
}

/** A token could be either kind of ARN, and the action of the other kind allows nothing on it. */
function allowConnection(to: Grantee, connection: string): void {
  const isEks = connection.includes(':eks:');
  if (isEks || isOpaque(connection)) allow(to, ['eks:DescribeCluster'], [connection]);
  if (!isEks) allowSecrets(to, 'GetSecretValue', [connection]);
}
