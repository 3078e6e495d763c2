import middy from '@middy/core';
import type { Context, SQSBatchResponse } from 'aws-lambda';
import { decodeMessage } from '../lib/aws/event-message.ts';
import { failureReport, sqsEventSchema } from '../lib/aws/sqs-batch.ts';
import { ingest } from '../lib/service/ingest/ingest.ts';
import { setUpFunction } from '../lib/service/setup.ts';

const { telemetry, invocation } = setUpFunction(process.env);

async function handle(event: unknown, context: Context): Promise<SQSBatchResponse> {
  const messages = sqsEventSchema
    .parse(event)
    .Records.map(({ messageId, body, attributes, messageAttributes }) => {
      const message = { id: messageId, body, sentAt: attributes.SentTimestamp };
      return [
        messageId,
        decodeMessage(message, (name) => messageAttributes[name]?.stringValue ?? undefined),
      ] as const;
    });
  return failureReport(await ingest(new Map(messages), invocation(context)));
}

export const handler = middy(handle).use(telemetry.middleware());
