// The secrets of `cluster join` and `cluster leave`, written with the operator's own credentials.
import * as secrets from '@aws-sdk/client-secrets-manager';
import { secretsClient } from '../aws/secrets.ts';
import { NAME_TAG } from '../model/api/connection.ts';
import { absentAs } from './absent.ts';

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
