// `doctor`, and the policies of those who use the CLI, on a stack that `cdk deploy` has left in moto.
import { CreateTableCommand, DeleteTableCommand, DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { EC2Client, RunInstancesCommand } from '@aws-sdk/client-ec2';
import * as events from '@aws-sdk/client-eventbridge';
import { CreateSecretCommand, SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import {
  CreateTopicCommand,
  DeleteTopicCommand,
  SNSClient,
  SubscribeCommand,
  UnsubscribeCommand,
} from '@aws-sdk/client-sns';
import { createServer } from 'node:http';
import { afterAll, afterEach, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { openDeployment } from '../../../lib/aws/deployment.ts';
import { readSettings } from '../../../lib/aws/settings.ts';
import { listenOnLoopback } from '../../../lib/local/daemon.ts';
import { push } from '../../../lib/operations/push.ts';
import { startClusters } from '../../support/cluster.ts';
import { playAccount } from '../../support/deployed-account.ts';
import {
  MOTO_FOR_CDK,
  bootstrap,
  deploy,
  runStack,
  unusedActions,
  withhold,
} from '../../support/deployed-stack.ts';
import { configOf, rule, source, upsert } from '../../support/documents.ts';
import { configFolder, file } from '../../support/files.ts';
import { REGION, arn } from '../../support/iam.ts';
import { startMoto } from '../../support/moto.ts';

const [MACHINES, PAGER] = [arn('sns', 'machines'), arn('sns', 'pager')];
const CONTEXT = {
  stackName: 'fleet',
  webhook: 'hook',
  eventBus: 'platform',
  topics: [MACHINES],
  alarmTopic: PAGER,
  inventory: { ec2: true },
};

let moto, real, edge, stack, stored, account, subscription, urlStatus;
const aws = (Client, command) => new Client({ endpoint: moto.url }).send(command);

/** Stands for the function URL. */
const webhookUrl = createServer(async ({ method, url, headers }, response) => {
  const request = { rawPath: url, headers, requestContext: { http: { method } } };
  response
    .writeHead(
      urlStatus ??
        (await stack.functions.webhook.invoke(request).catch(() => ({ statusCode: 502 }))).statusCode,
    )
    .end();
});

const subscribe = async () => {
  const input = {
    TopicArn: MACHINES,
    Protocol: 'sqs',
    Endpoint: stack.template.all('SNS::Subscription')[0].Endpoint,
  };
  subscription = (await aws(SNSClient, new SubscribeCommand(input))).SubscriptionArn;
};

beforeAll(async () => {
  const PLACEHOLDER_FunctionUrl = `http://127.0.0.1:${await listenOnLoopback(webhookUrl)}/`;
  [moto, real] = await Promise.all([
    startMoto({ ...MOTO_FOR_CDK, PLACEHOLDER_FunctionUrl }),
    startClusters(['edge']),
  ]);
  [edge] = real.clusters;
  await aws(SecretsManagerClient, new CreateSecretCommand({ Name: 'hook', SecretString: 'signing key' }));
  await aws(events.EventBridgeClient, new events.CreateEventBusCommand({ Name: 'platform' }));
  for (const Name of ['machines', 'pager']) await aws(SNSClient, new CreateTopicCommand({ Name }));
  await bootstrap(moto.url, real.folder);
  stack = await runStack(moto.url, real.folder, 'fleet', await deploy(moto.url, real.folder, CONTEXT));
  stored = openDeployment(readSettings(stack.settings), { dynamoDbUrl: moto.url, sqsUrl: moto.url });
  account = playAccount(stack);
  await subscribe();

  const { Instances } = await aws(
    EC2Client,
    new RunInstancesCommand({ ImageId: 'ami-12c6146b', MinCount: 1, MaxCount: 1 }),
  );
  await edge.addNode('w-1', { providerID: `aws:///${REGION}a/${Instances[0].InstanceId}` });
  await stack.cli('cluster', 'join', 'edge', '--kubeconfig', real.kubeconfig);
  await stored.queues.sendEvents([
    { body: JSON.stringify(upsert({ name: 'w-1', cluster: 'edge', roles: ['gpu'] })) },
  ]);
  await stack.tick();
  await stack.drain();
});
afterEach(() => expect(stack.proxy.refused.splice(0)).toEqual([]));
afterAll(() => (webhookUrl.close(), Promise.all([stack, moto, real].map((part) => part?.stop()))));

/** Runs `doctor`, and returns each finding as `result: message`. Whatever is amiss must have a remedy. */
async function doctor(...args) {
  const { code, stdout } = await stack.cli('doctor', '-o', 'json', ...args);
  const findings = JSON.parse(stdout).sections.flatMap((section) => section.findings);
  expect(findings.filter(({ result, remedy }) => ['error', 'warning'].includes(result) && !remedy)).toEqual(
    [],
  );
  const lines = findings.map(({ result, message }) => `${result}: ${message}`);
  return { code, lines, amiss: lines.filter((line) => !line.startsWith('ok')) };
}

function expectLines(lines, patterns) {
  for (const pattern of patterns) expect.soft(lines.join('\n')).toMatch(pattern);
}

/** For the length of one test. */
function breakAccount(faults) {
  const healthy = { ...account };
  Object.assign(account, faults);
  onTestFinished(() => void Object.assign(account, healthy));
}

describe('doctor', () => {
  it('passes a healthy deployment, and says what it has not tried', async () => {
    const { code, lines, amiss } = await doctor();
    expect(amiss).toEqual([
      expect.stringMatching(/^unchecked: the topic .*machines/),
      expect.stringMatching(/^unchecked: whether an alarm reaches/),
    ]);
    expect(code).toBe(0);
    expect(lines.flatMap((line) => /^ok: a probe from (.*) reached/.exec(line)?.[1] ?? []).sort()).toEqual([
      'a delayed follow-up',
      'the bus default',
      'the queue',
      "the sweep's events",
      "the sweep's wake-ups",
      "the watch's wake-ups",
      'the webhook',
    ]);
    expectLines(lines, [
      /ok: ingest sees the instances of 1 sampled node/,
      /ok: one cluster takes up to [\d.]+ wake-ups/,
    ]);
  });

  it('tries the topics and an alarm on request', async () => {
    const whole = stack.proxy.policies.operator;
    stack.proxy.policies.operator = [
      ...whole,
      { Effect: 'Allow', Action: 'sns:Publish', Resource: MACHINES },
    ];
    onTestFinished(() => void (stack.proxy.policies.operator = whole));
    const healthy = await doctor('--test-topics', '--test-alarm');
    expect(healthy).toMatchObject({ code: 0, amiss: [] });
    expectLines(healthy.lines, [
      /ok: a probe from the topic .*machines reached/,
      /ok: fleet-dead-letters reached the topic/,
    ]);

    await aws(SNSClient, new UnsubscribeCommand({ SubscriptionArn: subscription }));
    await aws(SNSClient, new DeleteTopicCommand({ TopicArn: PAGER }));
    onTestFinished(() => aws(SNSClient, new CreateTopicCommand({ Name: 'pager' })));
    breakAccount({ delivery: undefined });
    expectLines((await doctor('--test-topics', '--test-alarm', '--timeout', '3s')).lines, [
      /error: a probe from the topic .*machines was not seen by ingest/,
      /error: the topic .*pager does not exist/,
      /error: fleet-dead-letters was set off, and told nobody/,
    ]);
  });

  it('names each fault of the account', async () => {
    const [kept, muted, firing] = account.alarms;
    breakAccount({
      quota: 10,
      sums: { Throttles: 4, RecursiveInvocationsDropped: 1, FailedInvocations: 2 },
      alarms: [kept, { ...muted, ActionsEnabled: false }, { ...firing, StateValue: 'ALARM' }],
      topic: {
        KmsMasterKeyId: 'alias/aws/sns',
        SubscriptionsConfirmed: '0',
        Policy: JSON.stringify({ Statement: { Effect: 'Deny', Principal: '*', Action: 'sns:Publish' } }),
      },
      delivery: 'Failed to execute action',
    });
    urlStatus = 403;
    const Name = stack.physical(
      stack.template.all('Events::Rule').find((rule) => rule.ScheduleExpression).id,
    );
    const TableName = stack.settings.NODESYNC_TABLE.replace(/-\w+$/, '-EARLIER');
    const key = {
      KeySchema: [{ AttributeName: 'pk', KeyType: 'HASH' }],
      AttributeDefinitions: [{ AttributeName: 'pk', AttributeType: 'S' }],
    };
    await aws(events.EventBridgeClient, new events.DisableRuleCommand({ Name }));
    await aws(events.EventBridgeClient, new events.DeleteEventBusCommand({ Name: 'platform' }));
    await aws(DynamoDBClient, new CreateTableCommand({ TableName, BillingMode: 'PAY_PER_REQUEST', ...key }));
    await edge.addNode('foreign', { providerID: `aws:///${REGION}a/i-0123456789abcdef0` });
    await stored.queues.setAside([{ body: 'malformed' }]);
    await stored.clusters.saveBinding('gone', {
      connection: { type: 'eks', arn: arn('eks', 'cluster/gone') },
      rivals: [],
      source: 'join',
      since: 0,
    });
    breakAccount({
      accessEntries: [
        stack.settings.NODESYNC_RECONCILE_ROLE.replace(/-\w+$/, '-EARLIER'),
        stack.settings.NODESYNC_RECONCILE_ROLE,
      ],
    });
    onTestFinished(async () => {
      urlStatus = undefined;
      await aws(events.EventBridgeClient, new events.EnableRuleCommand({ Name }));
      await aws(events.EventBridgeClient, new events.CreateEventBusCommand({ Name: 'platform' }));
      await aws(DynamoDBClient, new DeleteTableCommand({ TableName }));
      await stored.clusters.saveBinding('gone', undefined);
    });

    const { code, lines } = await doctor('--test-alarm');
    expect(code).toBe(1);
    expectLines(lines, [
      /error: Lambda allows 10 invocations at once, and the stack may use 12\d/,
      /error: the rule .*Tick.* is disabled/,
      /warning: Lambda throttled reconcile 4 times/,
      /warning: Lambda stopped ingest as a loop 1 time/,
      /warning: the rule .* could not deliver 2 times/,
      /error: alarms are missing: fleet-work-backlog/,
      /error: alarms do not tell the topic: fleet-failed-passes$/m,
      /warning: the alarm fleet-event-backlog is going off/,
      /error: the alarm topic is encrypted with alias\/aws\/sns/,
      /error: the alarm topic's policy does not let CloudWatch publish/,
      /error: the alarm topic has no confirmed subscription/,
      /error: fleet-dead-letters did not reach the topic: Failed/,
      /error: the webhook's URL answered 403/,
      /error: reconcile cannot find the bus .*platform/,
      /warning: 1 message set aside/,
      /warning: EC2 does not show i-0123456789abcdef0,/,
      /warning: the table .*-EARLIER seems/,
      /warning: .*cluster\/gone has an access entry for [^,]*-EARLIER, which/,
      /error: cluster gone: .*EKS finds no such cluster/,
    ]);
  });

  it("names each permission that a function has lost, and shows what the operator's cannot see as unchecked", async () => {
    await push(
      stored,
      configOf(source('file', { type: 's3', pull: { bucket: 'cmdb', key: 'unlisted.csv' } })),
      true,
    );
    await stack.drain();
    const restorers = [
      withhold(stack, 'ingest', 'dynamodb:DeleteItem', 'ec2:DescribeInstances'),
      withhold(stack, 'reconcile', 'sqs:SendMessage'),
      withhold(stack, 'sweep', 'sqs:SendMessage', 'eks:ListClusters'),
      withhold(stack, 'watch', 'lambda:InvokeFunction', 'sqs:SendMessage'),
      withhold(stack, 'webhook', 'secretsmanager:GetSecretValue'),
      withhold(stack, 'operator', 'lambda:GetAccountSettings', 'cloudwatch:DescribeAlarms'),
    ];
    const { code, lines } = await doctor().finally(() => restorers.forEach((restore) => restore()));
    stack.proxy.refused.length = 0;
    await push(stored, configOf(), true);

    expect(code).toBe(1);
    expectLines(lines, [
      /error: ingest cannot use the table: .*DeleteItem/,
      /error: cannot read EC2 instances/,
      /error: reconcile cannot send follow-ups/,
      /error: sweep cannot send events/,
      /error: sweep cannot send wake-ups/,
      /error: cannot list the cluster source .*"eks"/,
      /error: cannot read the Source file/,
      /error: watch cannot send wake-ups/,
      /warning: watch cannot start more of itself/,
      /error: webhook cannot read its secret/,
      /unchecked: cannot read Lambda's quota/,
      /unchecked: cannot read the alarms/,
    ]);
    expect(lines.join()).not.toMatch(/Lambda allows|alarms in place/);
  });

  it.each([
    [
      'ingest',
      [
        /error: a probe from the queue was not seen by ingest/,
        /error: a probe from the bus default was not seen by ingest/,
      ],
    ],
    [
      'reconcile',
      [
        /error: a probe from the queue was not seen by reconcile/,
        /error: reconcile did not answer/,
        /unchecked: the agents in edge/,
      ],
    ],
  ])('says how far its probes get while %s and the schedule stand still', async (name, patterns) => {
    await stack.drain();
    stack.stopped.add(name);
    breakAccount({ extractsMetrics: false });
    await stored.clusters.saveTick({ at: Date.now() - 600_000, errors: [] });
    const { code, lines } = await doctor('--timeout', '3s').finally(() => stack.stopped.clear());
    expect(code).toBe(1);
    expectLines(lines, [
      ...patterns,
      `error: the trigger of ${name} is disabled`,
      /error: the sweep has not run/,
      /error: the metric SweepAge has no/,
    ]);
    // The probes that come late are no dead letters.
    expect(await stack.drain()).toBe(0);
  });
});

describe('the policy', () => {
  const rules = (value) => configFolder([rule('a', { labels: { 'example.com/a': value } })]);
  const cluster = (verb) => stack.cli('cluster', verb, 'edge', '--kubeconfig', real.kubeconfig);

  // For the record of an event that was ignored, `status` reads in batches.
  beforeAll(async () => {
    const late = upsert({ name: 'w-1', cluster: 'edge', roles: ['old'] }, { time: '2020-01-01T00:00:00Z' });
    await stored.queues.sendEvents([{ body: JSON.stringify(late) }]);
    await stack.drain();
  });

  async function expectRefused(caller, ...args) {
    await expect(stack.cliAs(caller, ...args)).rejects.toThrow(`${caller} may not`);
    stack.proxy.refused.length = 0;
  }

  it('for pushing allows a push and a rollback, needs all that it has, and sees no machine', async () => {
    await stack.cliAs('pusher', 'push', '-c', rules('one'));
    await stack.drain();
    expect((await stack.cliAs('pusher', 'push', '-c', rules('one'), '--wait')).stdout).toContain(
      'has landed',
    );
    expect(await edge.labels('w-1')).toMatchObject({ 'example.com/a': 'one' });
    await stack.cliAs('pusher', 'push', '--list');
    await stack.cliAs('pusher', 'push', '--revision', '2');
    expect([stack.proxy.refused, unusedActions(stack, 'pusher')]).toEqual([[], []]);
    await expectRefused('pusher', 'history', 'w-1');
  });

  it('for reading allows the commands that read, needs all that it has, and changes nothing', async () => {
    for (const args of [
      ['status'],
      ['history', 'w-1'],
      ['history', '--verbose'],
      ['cluster', 'list'],
      ['plan', '-c', rules('two'), '--kubeconfig', real.kubeconfig],
      ['explain', 'w-1', '--kubeconfig', real.kubeconfig],
      ['send', '-i', file([{ name: 'w-1', cluster: 'edge', roles: ['db'] }]), '--dry-run'],
    ])
      expect((await stack.cliAs('reader', ...args)).stdout).toMatch(/edge|w-1|gpu/);
    await stack.cliAs('reader', 'diff', '--against', '1');
    await stack.cliAs('reader', 'maintenance', 'status');
    expect([stack.proxy.refused, unusedActions(stack, 'reader')]).toEqual([[], []]);
    await expectRefused('reader', 'pause');
    await expectRefused('reader', 'push', '-c', rules('two'));
  });

  it('for operators needs all that it has', async () => {
    await stack.cli('redrive');
    await stack.cli('redrive', '--discard');
    await cluster('leave');
    await cluster('join');
    await stack.cli('status');
    // CreateSecret needs it for its tags.
    expect(unusedActions(stack, 'operator')).toEqual(['secretsmanager:TagResource']);
  });
});
