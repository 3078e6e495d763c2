import middy from '@middy/core';
import type { Context, SQSBatchResponse, SQSEvent, SQSRecord } from 'aws-lambda';
import { inGroupOrder } from '../lib/aws/sqs-batch.ts';
import { Connections } from '../lib/clusters/connections.ts';
import { wakeSchema } from '../lib/model/stored/items.ts';
import { reconcile } from '../lib/service/reconcile/reconcile.ts';
import { setUpFunction } from '../lib/service/setup.ts';
import { messageOf } from '../lib/util/problem.ts';

const { deployment, telemetry, invocation } = setUpFunction(process.env);
const connections = new Connections();

async function serve({ body, receiptHandle }: SQSRecord, context: Context): Promise<void> {
  try {
    await reconcile(wakeSchema.parse(JSON.parse(body)), invocation(context), connections);
  } catch (thrown) {
    telemetry.log.error('pass failed, and will be tried again', {
      wake: body.slice(0, 500),
      cause: messageOf(thrown),
    });
    await deployment.queues.retrySoon(receiptHandle);
    throw thrown;
  }
}

const handle = (event: SQSEvent, context: Context): Promise<SQSBatchResponse> =>
  inGroupOrder(event, (record) => serve(record, context));

export const handler = middy(handle).use(telemetry.middleware());
