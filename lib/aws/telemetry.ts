import { Logger } from '@aws-lambda-powertools/logger';
import { Metrics } from '@aws-lambda-powertools/metrics';
import type { MiddlewareObj } from '@middy/core';
import { METRICS, METRIC_NAMESPACE, type MetricName } from '../model/api/metrics.ts';

/** Structured logs, and metrics that travel in them. */
export class Telemetry {
  readonly log: Logger;
  readonly #metrics: Metrics;

  constructor(deployment: string) {
    this.log = new Logger({ serviceName: deployment });
    this.#metrics = new Metrics({ namespace: METRIC_NAMESPACE, serviceName: deployment });
  }

  measure(name: MetricName, value: number): void {
    this.#metrics.addMetric(name, METRICS[name], value);
  }

  flush(): void {
    if (this.#metrics.hasStoredMetrics()) this.#metrics.publishStoredMetrics();
  }

  /** Tags logs with the invocation, and writes its metrics however it ends. */
  middleware(): MiddlewareObj {
    const flush = (): void => this.flush();
    return { before: ({ context }) => this.log.addContext(context), after: flush, onError: flush };
  }
}
