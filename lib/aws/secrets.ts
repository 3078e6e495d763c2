import {
  DescribeSecretCommand,
  GetSecretValueCommand,
  ResourceNotFoundException,
  SecretsManagerClient,
  type SecretListEntry,
} from '@aws-sdk/client-secrets-manager';
import { CLIENT_CONFIG, absentAs, regional } from './client-config.ts';

export const secretsClient = regional((region) => new SecretsManagerClient({ ...CLIENT_CONFIG, region }));

export const describeSecret = (SecretId: string): Promise<SecretListEntry | undefined> =>
  secretsClient(SecretId)
    .send(new DescribeSecretCommand({ SecretId }))
    .catch(absentAs(ResourceNotFoundException));

export async function readSecret(id: string, stage?: 'AWSPREVIOUS'): Promise<string> {
  const command = new GetSecretValueCommand({ SecretId: id, VersionStage: stage });
  const { SecretString, SecretBinary } = await secretsClient(id).send(command);
  return SecretString ?? Buffer.from(SecretBinary ?? []).toString();
}
