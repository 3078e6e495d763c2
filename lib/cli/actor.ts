import { GetCallerIdentityCommand, STSClient } from '@aws-sdk/client-sts';
import { hostname, userInfo } from 'node:os';
import { CLIENT_CONFIG } from '../aws/client-config.ts';
import type { Deployment } from '../aws/deployment.ts';

/** Who runs this command: the AWS identity, or for `nodesync dev`, which has no accounts, the local user. */
export async function actorOf({ settings }: Deployment): Promise<string> {
  if (settings.reconcileRole === undefined) return `${userInfo().username}@${hostname()}`;
  return (await new STSClient(CLIENT_CONFIG).send(new GetCallerIdentityCommand())).Arn ?? 'unknown';
}
