// What starts the functions, and what could keep them from running.
import { CloudWatchClient, GetMetricDataCommand, type Metric } from '@aws-sdk/client-cloudwatch';
import { DescribeRuleCommand, ResourceNotFoundException } from '@aws-sdk/client-eventbridge';
import {
  GetAccountSettingsCommand,
  LambdaClient,
  ListEventSourceMappingsCommand,
} from '@aws-sdk/client-lambda';
import { sum } from 'es-toolkit';
import { CLIENT_CONFIG } from '../../aws/client-config.ts';
import { busClient } from '../../aws/event-bus.ts';
import type { AwsResources } from '../../aws/settings.ts';
import { QUEUES } from '../../aws/topology.ts';
import { absentAs } from '../../clusters/absent.ts';
import { doubtful, failed, passed, type Finding } from '../../model/stored/probe.ts';
import { DAY, MINUTE, SECOND, isoTime } from '../../util/duration.ts';
import { plural } from '../../util/text.ts';
import { REDEPLOY, allOf, inspect, type Examination } from './examination.ts';

const RAISE_QUOTA =
  "raise Lambda's quota of concurrent executions in Service Quotas, or lower the stack's concurrency";

export function checkAccount(examination: Examination, aws: AwsResources): Promise<Finding[]> {
  const lambda = new LambdaClient(CLIENT_CONFIG);
  const { securityGroups: groups } = aws;
  return allOf(
    checkQuota(lambda, aws),
    ...Object.values(QUEUES).map(({ consumer }) => checkTrigger(lambda, consumer, aws)),
    ...aws.rules.map(checkRule),
    checkLastDay(examination, aws),
    groups.length > 0
      ? [passed(`the functions are in a VPC, with the security group ${groups.join(', ')}`)]
      : [],
  );
}

const checkQuota = (lambda: LambdaClient, { concurrency }: AwsResources): Promise<Finding[]> =>
  inspect("read Lambda's quota", async () => {
    const { AccountLimit } = await lambda.send(new GetAccountSettingsCommand());
    const free = AccountLimit?.UnreservedConcurrentExecutions ?? 0;
    const message = `Lambda allows ${plural(free, 'invocation')} at once, and the stack may use ${concurrency}`;
    return [free < concurrency ? failed(message, RAISE_QUOTA) : passed(message)];
  });

const checkTrigger = (lambda: LambdaClient, name: string, { functions }: AwsResources): Promise<Finding[]> =>
  inspect(`read the trigger of ${name}`, async () => {
    const answer = await lambda.send(new ListEventSourceMappingsCommand({ FunctionName: functions[name] }));
    const states = (answer.EventSourceMappings ?? []).map(({ State = '' }) => State.toLowerCase());
    if (states.some((state) => ['enabled', 'updating'].includes(state)))
      return [passed(`the trigger of ${name} is on`)];
    return [
      failed(`the trigger of ${name} is ${states[0] ?? 'missing'}`, `enable it in Lambda, or ${REDEPLOY}`),
    ];
  });

/** CloudFormation calls a rule on a custom bus `bus|rule`. */
const ruleName = (name: string): string => name.slice(name.lastIndexOf('|') + 1);

const checkRule = ({ name, bus }: AwsResources['rules'][number]): Promise<Finding[]> =>
  inspect(`read the rule ${name}`, async () => {
    const rule = await busClient(bus)
      .send(new DescribeRuleCommand({ Name: ruleName(name), EventBusName: bus }))
      .catch(absentAs(ResourceNotFoundException));
    if (rule?.State?.startsWith('ENABLED')) return [passed(`the rule ${name} is on`)];
    return [
      failed(
        `the rule ${name} is ${rule ? 'disabled' : 'missing'}`,
        `enable it in EventBridge, or ${REDEPLOY}`,
      ),
    ];
  });

/** Each metric's datapoints over the time until now. */
export async function readMetrics(
  metrics: Metric[],
  Stat: string,
  span: number,
  now: number,
): Promise<number[][]> {
  const queries = metrics.map((metric, index) => ({
    Id: `m${index}`,
    MetricStat: { Metric: metric, Stat, Period: span / SECOND },
  }));
  const { MetricDataResults = [] } = await new CloudWatchClient(CLIENT_CONFIG).send(
    new GetMetricDataCommand({
      MetricDataQueries: queries,
      StartTime: new Date(now - span),
      EndTime: new Date(now),
    }),
  );
  return queries.map(({ Id }) => MetricDataResults.find((result) => result.Id === Id)?.Values ?? []);
}

function checkLastDay({ deployment }: Examination, { functions, rules }: AwsResources): Promise<Finding[]> {
  const metric = (Namespace: string, MetricName: string, dimensions: Record<string, string>): Metric => ({
    Namespace,
    MetricName,
    Dimensions: Object.entries(dimensions).map(([Name, Value]) => ({ Name, Value })),
  });
  const troubles = [
    ...Object.entries(functions).flatMap(([name, FunctionName]) => [
      {
        metric: metric('AWS/Lambda', 'Throttles', { FunctionName }),
        says: `Lambda throttled ${name}`,
        remedy: RAISE_QUOTA,
      },
      {
        metric: metric('AWS/Lambda', 'RecursiveInvocationsDropped', { FunctionName }),
        says: `Lambda stopped ${name} as a loop`,
        remedy: `${REDEPLOY}, and see that no rule or topic feeds nodesync its own events`,
      },
    ]),
    ...rules.map(({ name, bus }) => ({
      metric: metric('AWS/Events', 'FailedInvocations', {
        RuleName: ruleName(name),
        ...(bus !== 'default' && { EventBusName: bus }),
      }),
      says: `the rule ${name} could not deliver`,
      remedy: "check the policies of the rule's target and of your key",
    })),
  ];
  return inspect("read the last day's metrics", async () => {
    const values = await readMetrics(
      troubles.map((one) => one.metric),
      'Sum',
      DAY,
      deployment.clock.now(),
    );
    const found = troubles.flatMap(({ says, remedy }, index) => {
      const count = sum(values[index] ?? []);
      // Their cause may have been mended since.
      return count > 0 ? [doubtful(`${says} ${plural(count, 'time')} in the last day`, remedy)] : [];
    });
    return found.length > 0
      ? found
      : [passed('no throttle, stopped loop or failed delivery in the last day')];
  });
}

/** A new deployment's first tick may still be to come, so this waits for it. */
export const checkSchedule = (examination: Examination): Promise<Finding[]> =>
  inspect('read the last tick', async () => {
    const { clusters, clock } = examination.deployment;
    const at = await examination.waitFor(async () => {
      const tick = await clusters.lastTick();
      return tick && clock.now() - tick.at < 3 * MINUTE ? tick.at : undefined;
    });
    if (at !== undefined) return [passed(`the last tick was at ${isoTime(at)}`)];
    return [
      failed(
        'the sweep has not run in the last three minutes',
        "see that the stack's Tick rule is on; `nodesync sweep` shows the function's error",
      ),
    ];
  });
