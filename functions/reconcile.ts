import middy from '@middy/core';
import type { Context, SQSBatchResponse } from 'aws-lambda';
import { failureReport, inGroupOrder, sqsEventSchema } from '../lib/aws/sqs-batch.ts';
import { Connections } from '../lib/clusters/connections.ts';
import { messageOf } from '../lib/util/problem.ts';
import { wakeSchema } from '../lib/model/stored/items.ts';
import { setUpFunction } from '../lib/service/setup.ts';
import { reconcile } from '../lib/service/reconcile/reconcile.ts';

const { deployment, telemetry, invocation } = setUpFunction(process.env);
const connections = new Connections();

async function handle(event: unknown, context: Context): Promise<SQSBatchResponse> {
  const failed = await inGroupOrder(sqsEventSchema.parse(event).Records, async ({ body, receiptHandle }) => {
    try {
      await reconcile(wakeSchema.parse(JSON.parse(body)), invocation(context), connections);
      return true;
    } catch (thrown) {
      telemetry.log.error('pass failed, and will be tried again', {
        wake: body.slice(0, 500),
        cause: messageOf(thrown),
      });
      await deployment.queues.retrySoon(receiptHandle);
      return false;
    }
  });
  return failureReport(failed);
}

export const handler = middy(handle).use(telemetry.middleware());
