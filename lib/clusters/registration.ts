// The AWS side of `cluster join` and `cluster leave`, done with the operator's own credentials.
import * as eks from '@aws-sdk/client-eks';
import * as secrets from '@aws-sdk/client-secrets-manager';
import { secretsClient } from '../aws/secrets.ts';
import { CONTROLLER } from '../kubernetes/access.ts';
import { DEPLOYMENT_TAG, NAME_TAG, parseEksArn } from '../model/api/connection.ts';
import { absentAs } from './absent.ts';
import { eksClients } from './eks.ts';

/** Returns the secret's ARN. */
export async function storeKubeconfig(Name: string, cluster: string, SecretString: string): Promise<string> {
  const client = secretsClient();
  const present = await client
    .send(new secrets.DescribeSecretCommand({ SecretId: Name }))
    .catch(absentAs(secrets.ResourceNotFoundException));
  if (!present?.ARN) {
    const input = {
      Name,
      SecretString,
      Description: 'A kubeconfig for nodesync',
      Tags: [{ Key: NAME_TAG, Value: cluster }],
    };
    return (await client.send(new secrets.CreateSecretCommand(input))).ARN ?? Name;
  }
  const SecretId = present.ARN;
  if (present.DeletedDate) await client.send(new secrets.RestoreSecretCommand({ SecretId }));
  const stored = await client.send(new secrets.GetSecretValueCommand({ SecretId }));
  if (stored.SecretString !== SecretString)
    await client.send(new secrets.PutSecretValueCommand({ SecretId, SecretString }));
  return SecretId;
}

/** Schedules the secret's deletion. It can be restored for a week. */
export async function deleteKubeconfig(SecretId: string): Promise<void> {
  await secretsClient(SecretId)
    .send(new secrets.DeleteSecretCommand({ SecretId, RecoveryWindowInDays: 7 }))
    .catch(absentAs(secrets.ResourceNotFoundException));
}

export interface EksAccess {
  arn: string;
  /** The role that the function calls the cluster with. */
  principalArn: string;
}

function clusterOf(arn: string): { client: eks.EKSClient; clusterName: string | undefined } {
  const { region, name } = parseEksArn(arn) ?? {};
  return { client: eksClients(region, undefined).eks, clusterName: name };
}

export async function admitToEks(
  { arn, principalArn }: EksAccess,
  deployment: string,
  name: string,
): Promise<void> {
  const { client, clusterName } = clusterOf(arn);
  const entry = { clusterName, principalArn, kubernetesGroups: [CONTROLLER] };
  try {
    await client.send(new eks.CreateAccessEntryCommand(entry));
  } catch (thrown) {
    if (!(thrown instanceof eks.ResourceInUseException)) throw thrown;
    const { accessEntry } = await client.send(
      new eks.DescribeAccessEntryCommand({ clusterName, principalArn }),
    );
    const groups = accessEntry?.kubernetesGroups ?? [];
    if (!groups.includes(CONTROLLER))
      await client.send(
        new eks.UpdateAccessEntryCommand({ ...entry, kubernetesGroups: [...groups, CONTROLLER] }),
      );
  }
  await client.send(
    new eks.TagResourceCommand({
      resourceArn: arn,
      tags: { [DEPLOYMENT_TAG]: deployment, [NAME_TAG]: name },
    }),
  );
}

/** An assumed role may have other uses in the cluster, so its entry goes only if it has no other group. */
export async function dismissFromEks({ arn, principalArn }: EksAccess): Promise<void> {
  const { client, clusterName } = clusterOf(arn);
  const entry = { clusterName, principalArn };
  const gone = absentAs(eks.ResourceNotFoundException);
  const groups =
    (await client.send(new eks.DescribeAccessEntryCommand(entry)).catch(gone))?.accessEntry
      ?.kubernetesGroups ?? [];
  const others = groups.filter((group) => group !== CONTROLLER);
  if (others.length > 0)
    await client.send(new eks.UpdateAccessEntryCommand({ ...entry, kubernetesGroups: others }));
  else if (groups.length > 0) await client.send(new eks.DeleteAccessEntryCommand(entry));
  await client
    .send(new eks.UntagResourceCommand({ resourceArn: arn, tagKeys: [DEPLOYMENT_TAG, NAME_TAG] }))
    .catch(absentAs(eks.NotFoundException));
}
