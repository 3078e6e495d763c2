// The policies for people and pipelines that use the CLI.
import { ArnFormat, Stack } from 'aws-cdk-lib';
import { Rule } from 'aws-cdk-lib/aws-events';
import { ManagedPolicy } from 'aws-cdk-lib/aws-iam';
import type { Construct } from 'constructs';
import { uniq } from 'es-toolkit';
import type { AwsResources } from '../lib/aws/settings.ts';
import { secretPrefix } from '../lib/model/api/connection.ts';
import { PROBE_SOURCE } from '../lib/model/stored/probe.ts';
import type { Functions } from './functions.ts';
import { allow, allowReceiving, allowSending, allowTable, secretsLike } from './grants.ts';
import { withinRules } from './permissions.ts';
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

function createPolicy(scope: Construct, id: string, description: string): ManagedPolicy {
  const policy = new ManagedPolicy(scope, id, { description });
  allow(policy, ['cloudformation:DescribeStacks'], [Stack.of(scope).stackId]);
  return policy;
}

/**
 * All that the CLI does with one deployment. Access entries are left to each EKS cluster's administrator, since
 * whoever may create them can make any role that cluster's administrator.
 */
export function createOperatorPolicy(
  scope: Construct,
  name: string,
  { table, events, work }: Storage,
  { sweep }: Functions,
): ManagedPolicy {
  const policy = createPolicy(scope, 'Operator', 'Allows the use of the nodesync CLI');
  allowTable(policy, table, ['GetItem', 'BatchGetItem', 'Query', 'PutItem', 'DeleteItem']);
  allowSending(policy, events.queue, work.queue);
  allowReceiving(policy, events.deadLetters, 'sqs:ChangeMessageVisibility');
  allow(policy, ['lambda:InvokeFunction'], [sweep.functionArn]);
  allow(policy, SECRET_ACTIONS, [secretsLike(scope, `${secretPrefix(name)}*`)]);
  return policy;
}

/** What `doctor` needs besides. Publishing to an input topic is left out, since that reaches its other subscribers. */
export function allowDoctor(
  policy: ManagedPolicy,
  { watch, webhook }: Functions,
  aws: AwsResources,
  notificationTopic?: string,
): void {
  const stack = Stack.of(policy);
  const arn = (service: string, resource: string, resourceName: string, more = {}): string =>
    stack.formatArn({ service, resource, resourceName, ...more });
  const rules = policy.node.scope?.node.children.filter((child) => child instanceof Rule) ?? [];
  const buses = aws.buses.map((bus) => arn('events', 'event-bus', bus));
  const alarms = arn('cloudwatch', 'alarm', '', { arnFormat: ArnFormat.COLON_RESOURCE_NAME });

  // IAM cannot limit these four to a resource.
  allow(
    policy,
    [
      'lambda:GetAccountSettings',
      'lambda:ListEventSourceMappings',
      'cloudwatch:GetMetricData',
      'dynamodb:ListTables',
    ],
    ['*'],
  );
  allow(
    policy,
    ['lambda:InvokeFunction'],
    [watch, webhook].flatMap((one) => one?.functionArn ?? []),
  );
  allow(
    policy,
    ['events:DescribeRule'],
    rules.map(({ ruleArn }) => ruleArn),
  );
  allow(policy, ['events:PutEvents'], buses, { StringEquals: { 'events:source': PROBE_SOURCE } });
  allow(policy, ['eks:ListAccessEntries'], [arn('eks', 'cluster', '*', { region: '*' })]);
  const alarmActions = [
    'DescribeAlarms',
    ...(aws.alarmTopic ? ['DescribeAlarmHistory', 'SetAlarmState'] : []),
  ];
  allow(
    policy,
    alarmActions.map((action) => `cloudwatch:${action}`),
    aws.alarms.map((alarm) => alarms + alarm),
  );
  allow(policy, ['sns:GetTopicAttributes'], uniq([aws.alarmTopic ?? [], notificationTopic ?? []].flat()));
}

/** For pull requests and for whoever is on call: `status`, `history`, `plan` and the like. It reads no kubeconfig. */
export function createReadOnlyPolicy(scope: Construct, { table, events }: Storage): ManagedPolicy {
  const policy = createPolicy(scope, 'ReadOnly', 'Allows the nodesync commands that only read');
  allowTable(policy, table, ['GetItem', 'BatchGetItem', 'Query']);
  events.deadLetters.grant(policy, 'sqs:GetQueueAttributes');
  return policy;
}

/** For the pipeline that runs `push`. It sees no machine, and can approve no hold. */
export function createPushPolicy(scope: Construct, { table, work }: Storage): ManagedPolicy {
  const policy = createPolicy(scope, 'Push', 'Allows nodesync push');
  // Waves depend on each cluster's status, a rollback asks each for a pass, and the fleet's timeline tells of each push.
  allowTable(policy, table, ['GetItem', 'Query'], withinRules('control', 'status', 'links'));
  allowTable(policy, table, ['PutItem'], withinRules('control', 'timeline#'));
  allowSending(policy, work.queue);
  return policy;
}
