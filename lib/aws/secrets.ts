import { GetSecretValueCommand, SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import { CLIENT_CONFIG, placeOf, tracked } from './client-config.ts';

const clients = new Map<string | undefined, SecretsManagerClient>();

/** The client for the region in a secret's ARN; for a plain name, or none, our own region's. */
export function secretsClient(id = ''): SecretsManagerClient {
  const { region } = placeOf(id);
  const client = clients.get(region) ?? tracked(new SecretsManagerClient({ ...CLIENT_CONFIG, region }));
  clients.set(region, client);
  return client;
}

export async function readSecret(id: string, stage?: 'AWSPREVIOUS'): Promise<string> {
  const command = new GetSecretValueCommand({ SecretId: id, VersionStage: stage });
  const { SecretString, SecretBinary } = await secretsClient(id).send(command);
  return SecretString ?? Buffer.from(SecretBinary ?? []).toString();
}
