import { readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { readSettings } from '../../../lib/aws/settings.ts';
import { FUNCTIONS, QUEUES } from '../../../lib/aws/topology.ts';
import { joinedClusters } from '../../../lib/model/api/connection.ts';
import { METRICS } from '../../../lib/model/api/metrics.ts';
import { VERSION } from '../../../lib/util/version.ts';
import { ACCOUNT, REGION, arn } from '../../support/iam.ts';
import { EVERY_OPTION, KEY, synth } from './support.ts';

const [plain, full] = [synth(), synth(EVERY_OPTION)];

describe('with no options', () => {
  it.each([
    ['events', 'nodesync-events'],
    ['work', 'nodesync-work.fifo'],
  ])('feeds the %s queue to its function by the shared definition', (kind, name) => {
    const { consumer, batchSize, concurrency, maxReceiveCount, fifo } = QUEUES[kind];
    const queue = plain.all('SQS::Queue').find(({ QueueName }) => QueueName === name);
    const fn = plain.fn(consumer);
    expect(fn).toMatchObject({
      Timeout: FUNCTIONS[consumer].timeout,
      MemorySize: FUNCTIONS[consumer].memoryMb,
    });
    expect(queue.FifoQueue ?? false).toBe(fifo);
    expect(queue.VisibilityTimeout).toBeGreaterThanOrEqual(6 * fn.Timeout);
    expect(queue.RedrivePolicy).toEqual({
      deadLetterTargetArn: arn('sqs', name.replace(kind, `${kind}-dead-letters`)),
      maxReceiveCount,
    });
    expect(plain.all('Lambda::EventSourceMapping').find((one) => one.FunctionName === fn.id)).toMatchObject({
      EventSourceArn: arn('sqs', name),
      BatchSize: batchSize,
      ScalingConfig: { MaximumConcurrency: concurrency },
      FunctionResponseTypes: ['ReportBatchItemFailures'],
    });
  });

  it('encrypts every queue and refuses it plain HTTP', () => {
    expect(plain.all('SQS::Queue').map((queue) => queue.SqsManagedSseEnabled)).toEqual(Array(4).fill(true));
    const refusal = { Effect: 'Deny', Condition: { Bool: { 'aws:SecureTransport': 'false' } } };
    expect(plain.all('SQS::QueuePolicy').map((one) => one.PolicyDocument.Statement)).toMatchObject(
      Array(4).fill([refusal]),
    );
  });

  it('keeps the table, and lets items and logs expire', () => {
    expect(plain.all('DynamoDB::Table')).toMatchObject([
      {
        DeletionPolicy: 'RetainExceptOnCreate',
        KeySchema: [{ AttributeName: 'pk' }, { AttributeName: 'sk' }],
        PointInTimeRecoverySpecification: { PointInTimeRecoveryEnabled: true },
        TimeToLiveSpecification: { AttributeName: 'expires', Enabled: true },
      },
    ]);
    expect(plain.all('Logs::LogGroup').map((group) => group.RetentionInDays)).toEqual([30, 30, 30, 30]);
  });

  it('ticks each minute and never retries a tick', () => {
    const scheduled = ['sweep', 'watch'].map((name) => plain.fn(name).id);
    expect(plain.all('Events::Rule')).toMatchObject([
      {
        ScheduleExpression: 'rate(1 minute)',
        Targets: scheduled.map((Arn) => ({ Arn, RetryPolicy: { MaximumRetryAttempts: 0 } })),
      },
    ]);
    expect(plain.all('Lambda::EventInvokeConfig')).toMatchObject(
      scheduled.map((FunctionName) => ({ FunctionName, MaximumRetryAttempts: 0 })),
    );
  });

  it("turns Lambda's detection of loops off for the two functions that feed each other, and no other", () => {
    expect(full.functionNames.filter((name) => full.fn(name).RecursiveLoop === 'Allow')).toEqual([
      'ingest',
      'reconcile',
    ]);
  });

  it('has nothing that faces the internet', () => {
    expect(plain.fn('webhook')).toBeUndefined();
    expect(plain.all('Lambda::Url')).toEqual([]);
  });

  it("tells the CLI the functions' own settings, and what only it needs", () => {
    const settings = readSettings(plain.fn('ingest').Environment.Variables);
    expect(settings).toMatchObject({
      name: 'nodesync',
      owner: `${ACCOUNT}/${REGION}/nodesync`,
      clusterSources: joinedClusters('nodesync'),
      deadLetterUrl: expect.stringMatching(/\/nodesync-events-dead-letters$/),
      eventBus: 'default',
    });
    expect(readSettings(JSON.parse(plain.output('NodesyncSettings')))).toEqual({
      ...settings,
      sweepFunction: plain.fn('sweep').id,
      reconcileRole: plain.fn('reconcile').Role,
      resources: expect.objectContaining({ version: VERSION }),
    });
  });

  it('shares no name with a second deployment', () => {
    const names = (template) => [
      ...template.all('SQS::Queue').map((queue) => queue.QueueName),
      ...template.all('CloudWatch::Alarm').map((alarm) => alarm.AlarmName),
      ...template.all('CloudWatch::Dashboard').map((dashboard) => dashboard.DashboardName),
    ];
    expect(names(synth({ stackName: 'staging' })).filter((name) => names(plain).includes(name))).toEqual([]);
  });
});

describe('with every option', () => {
  it('puts only the functions that reach clusters in the VPC', () => {
    const subnets = (name) => full.fn(name).VpcConfig?.SubnetIds;
    const given = EVERY_OPTION.network.subnets;
    expect(['ingest', 'reconcile', 'sweep', 'webhook'].map(subnets)).toEqual([
      undefined,
      given,
      given,
      undefined,
    ]);
  });

  it('names the security group that an API server must admit', () => {
    expect([full.output('NodesyncSecurityGroups')]).toEqual(full.fn('reconcile').VpcConfig.SecurityGroupIds);
    expect(plain.output('NodesyncSecurityGroups')).toBeUndefined();
  });

  it('encrypts the table and the queues with the key', () => {
    expect(full.all('SQS::Queue').map((queue) => queue.KmsMasterKeyId)).toEqual(Array(4).fill(KEY));
    expect(full.all('DynamoDB::Table')[0].SSESpecification.KMSMasterKeyId).toBe(KEY);
  });

  it('leads topics, rules and senders to the event queue', () => {
    const queue = arn('sqs', 'prod-events');
    expect(full.all('SNS::Subscription')).toMatchObject([
      { TopicArn: EVERY_OPTION.topics[0], Endpoint: queue },
    ]);
    expect(full.all('Events::Rule').filter(({ Targets }) => Targets[0].Arn === queue)).toMatchObject([
      { EventBusName: 'inventory', EventPattern: EVERY_OPTION.eventRules[0].pattern },
      { EventPattern: { source: ['aws.ec2'] } },
      { EventPattern: { source: ['aws.tag'] } },
      { EventBusName: 'inventory', EventPattern: { source: ['nodesync.doctor'], 'detail-type': ['prod'] } },
      { EventPattern: { source: ['nodesync.doctor'], 'detail-type': ['prod'] } },
    ]);
    const allowed = full
      .all('SQS::QueuePolicy')
      .flatMap(({ PolicyDocument }) => PolicyDocument.Statement.filter(({ Effect }) => Effect === 'Allow'));
    expect(new Set(allowed.map(({ Resource }) => Resource))).toEqual(new Set([queue]));
    expect(allowed.flatMap(({ Principal, Condition }) => (Condition ? [] : Principal.AWS)).sort()).toEqual([
      EVERY_OPTION.senders[1],
      'arn:aws:iam::210987654321:root',
    ]);
  });

  it('opens the webhook through its URL alone, with both permissions that a URL needs', () => {
    expect(full.output('NodesyncWebhookUrl')).toBe(full.all('Lambda::Url')[0].id);
    expect(full.all('Lambda::Permission').filter(({ Principal }) => Principal === '*')).toMatchObject([
      { Action: 'lambda:InvokeFunctionUrl', FunctionUrlAuthType: 'NONE' },
      { Action: 'lambda:InvokeFunction', InvokedViaFunctionUrl: true },
    ]);
  });

  it('sets concurrency, retention and removal', () => {
    expect(full.all('Lambda::EventSourceMapping').map((one) => one.ScalingConfig.MaximumConcurrency)).toEqual(
      [5, 7],
    );
    expect(full.fn('webhook').ReservedConcurrentExecutions).toBe(3);
    expect(full.all('Logs::LogGroup')[0]).toMatchObject({ RetentionInDays: 90, DeletionPolicy: 'Delete' });
    expect(full.all('DynamoDB::Table')[0].DeletionPolicy).toBe('Delete');
  });
});

describe('alarms', () => {
  it('each link to a section of the runbook, and every section there has its alarm', () => {
    const [, alarms] = /^## Alarms\n(.*?)^## /ms.exec(readFileSync('docs/runbook.md', 'utf8'));
    const anchors = [...alarms.matchAll(/^### (.+)$/gm)].map(([, title]) =>
      title.toLowerCase().replaceAll(' ', '-'),
    );
    const links = plain.all('CloudWatch::Alarm').map((alarm) => alarm.AlarmDescription.split(' ').pop());
    expect(links).toEqual(anchors.map((anchor) => `docs/runbook.md#${anchor}`));
  });

  it('each name the command to run next', () => {
    for (const { AlarmDescription } of plain.all('CloudWatch::Alarm'))
      expect(AlarmDescription).toMatch(/ Run `nodesync \w[^`]*`\./);
  });

  it('tell the topic, and link to the given runbook', () => {
    const topic = [EVERY_OPTION.alarmTopic];
    const AlarmDescription = expect.stringContaining(`${EVERY_OPTION.runbookUrl}#`);
    expect(full.all('CloudWatch::Alarm')).toMatchObject(
      Array(plain.all('CloudWatch::Alarm').length).fill({
        AlarmActions: topic,
        OKActions: topic,
        AlarmDescription,
      }),
    );
  });

  it("take the sweep's silence for a failure", () => {
    expect(
      plain.all('CloudWatch::Alarm').filter((one) => one.TreatMissingData === 'breaching'),
    ).toMatchObject([
      { Namespace: 'nodesync', MetricName: 'SweepAge', Dimensions: [{ Name: 'service', Value: 'nodesync' }] },
    ]);
  });
});

it('shows every metric on the dashboard', () => {
  const { widgets } = JSON.parse(full.all('CloudWatch::Dashboard')[0].DashboardBody);
  const ours = widgets
    .flatMap(({ properties }) => properties.metrics ?? [])
    .filter(([space]) => space === 'nodesync');
  expect(new Set(ours.map((metric) => metric.slice(1, 4).join()))).toEqual(
    new Set(Object.keys(METRICS).map((name) => `${name},service,prod`)),
  );
});
