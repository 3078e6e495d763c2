// What fills the event queue, and what starts each function.
import { Duration } from 'aws-cdk-lib';
import { Rule, RuleTargetInput, Schedule, type EventPattern } from 'aws-cdk-lib/aws-events';
import { LambdaFunction, SqsQueue } from 'aws-cdk-lib/aws-events-targets';
import { SqsSubscription } from 'aws-cdk-lib/aws-sns-subscriptions';
import type { IQueue } from 'aws-cdk-lib/aws-sqs';
import type { Construct } from 'constructs';
import { QUEUES, TICK_SECONDS } from '../lib/aws/topology.ts';
import type { Functions } from './functions.ts';
import { allowSending } from './grants.ts';
import type { Concurrency, NodesyncProps } from './props.ts';
import type { Storage } from './storage.ts';

const EC2_CHANGES: Record<string, EventPattern> = {
  Ec2States: { source: ['aws.ec2'], detailType: ['EC2 Instance State-change Notification'] },
  Ec2Tags: {
    source: ['aws.tag'],
    detailType: ['Tag Change on Resource'],
    detail: { service: ['ec2'], 'resource-type': ['instance'] },
  },
};

export function connectInputs(scope: Construct, queue: IQueue, props: NodesyncProps): void {
  const { senders = [], topics = [], eventRules = [], inventory } = props;
  for (const sender of senders) allowSending(sender, queue);
  // Not raw delivery: the envelope has the id that follows an event through the logs.
  for (const topic of topics) topic.addSubscription(new SqsSubscription(queue));

  const targets = [new SqsQueue(queue)];
  for (const [index, { pattern, eventBus }] of eventRules.entries())
    new Rule(scope, `Input${index}`, { eventPattern: pattern, eventBus, targets });
  for (const [id, eventPattern] of Object.entries(inventory?.ec2 ? EC2_CHANGES : {}))
    new Rule(scope, id, { eventPattern, targets });
}

export function connectFunctions(
  scope: Construct,
  functions: Functions,
  storage: Storage,
  limits: Concurrency = {},
): void {
  for (const [kind, consumer] of [
    ['events', 'ingest'],
    ['work', 'reconcile'],
  ] as const) {
    functions[consumer].addEventSourceMapping('Queue', {
      eventSourceArn: storage[kind].queue.queueArn,
      batchSize: QUEUES[kind].batchSize,
      maxConcurrency: limits[consumer] ?? QUEUES[kind].concurrency,
      reportBatchItemFailures: true,
    });
  }
  new Rule(scope, 'Tick', {
    schedule: Schedule.rate(Duration.seconds(TICK_SECONDS)),
    targets: [functions.sweep, functions.watch].map(
      (target) => new LambdaFunction(target, { event: RuleTargetInput.fromObject({}), retryAttempts: 0 }),
    ),
  });
}
