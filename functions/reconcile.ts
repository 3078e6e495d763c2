import type { Context, SQSBatchResponse, SQSEvent, SQSRecord } from 'aws-lambda';
import { inGroupOrder } from '../lib/aws/sqs-batch.ts';
import { Connections } from '../lib/clusters/connections.ts';
import { wakeSchema } from '../lib/model/stored/items.ts';
import { probeSchema } from '../lib/model/stored/probe.ts';
import { probeReconcile } from '../lib/service/probe/reconcile.ts';
import { reconcile } from '../lib/service/reconcile/reconcile.ts';
import { setUpFunction } from '../lib/service/setup.ts';
import { untilIdle } from '../lib/util/in-flight.ts';
import { messageOf } from '../lib/util/problem.ts';

const { deployment, telemetry, invocation, asHandler } = setUpFunction(process.env);
const connections = new Connections();

async function serve({ body, receiptHandle }: SQSRecord, context: Context): Promise<void> {
  try {
    const message: unknown = JSON.parse(body);
    const probe = probeSchema.safeParse(message).data;
    if (probe) await probeReconcile(probe, invocation(context), connections);
    else await reconcile(wakeSchema.parse(message), invocation(context), connections);
  } catch (thrown) {
    telemetry.log.error('pass failed, and will be tried again', {
      wake: body.slice(0, 500),
      cause: messageOf(thrown),
    });
    // The retry may start in another instance, so the rest of this pass must end first.
    await untilIdle();
    await deployment.queues.retrySoon(receiptHandle);
    throw thrown;
  }
}

const handle = (event: SQSEvent, context: Context): Promise<SQSBatchResponse> =>
  inGroupOrder(event, (record) => serve(record, context));

export const handler = asHandler(handle);
