import { Stack } from 'aws-cdk-lib';
import { ManagedPolicy } from 'aws-cdk-lib/aws-iam';
import type { IFunction } from 'aws-cdk-lib/aws-lambda';
import type { Construct } from 'constructs';
import { secretPrefix } from '../lib/model/api/connection.ts';
import { allow, allowReceiving, allowSending, allowTable, secretsLike } from './grants.ts';
import type { Storage } from './storage.ts';

/** What `cluster join` and `cluster leave` do with a kubeconfig. */
const SECRET_ACTIONS = [
  'secretsmanager:CreateSecret',
  'secretsmanager:DeleteSecret',
  'secretsmanager:DescribeSecret',
  'secretsmanager:GetSecretValue',
  'secretsmanager:PutSecretValue',
  'secretsmanager:RestoreSecret',
  'secretsmanager:TagResource',
];

/** All that the CLI does with one deployment. Access entries are left to each EKS cluster's administrator. */
export function createOperatorPolicy(
  scope: Construct,
  name: string,
  { table, events, work }: Storage,
  sweep: IFunction,
): ManagedPolicy {
  const policy = new ManagedPolicy(scope, 'Operator', { description: 'Allows the use of the nodesync CLI' });
  allow(policy, ['cloudformation:DescribeStacks'], [Stack.of(scope).stackId]);
  allowTable(policy, table, ['GetItem', 'BatchGetItem', 'Query', 'PutItem', 'DeleteItem']);
  allowSending(policy, events.queue, work.queue);
  allowReceiving(policy, events.deadLetters, 'sqs:ChangeMessageVisibility');
  allow(policy, ['lambda:InvokeFunction'], [sweep.functionArn]);
  allow(policy, SECRET_ACTIONS, [secretsLike(scope, `${secretPrefix(name)}*`)]);
  return policy;
}
