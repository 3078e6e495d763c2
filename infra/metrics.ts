import { Duration } from 'aws-cdk-lib';
import { Metric } from 'aws-cdk-lib/aws-cloudwatch';
import type { IQueue } from 'aws-cdk-lib/aws-sqs';
import { TICK_SECONDS } from '../lib/aws/topology.ts';
import { METRIC_NAMESPACE, type MetricName } from '../lib/model/api/metrics.ts';

export const period = Duration.seconds(TICK_SECONDS);

/** The default suits a gauge, which `nodesync sweep` may report a second time within a tick. */
export function metricOf(deployment: string, metricName: MetricName, statistic = 'Maximum'): Metric {
  return new Metric({
    namespace: METRIC_NAMESPACE,
    metricName,
    dimensionsMap: { service: deployment },
    statistic,
    period,
  });
}

export const depthOf = (queue: IQueue): Metric => queue.metricApproximateNumberOfMessagesVisible({ period });
export const ageOf = (queue: IQueue): Metric => queue.metricApproximateAgeOfOldestMessage({ period });
