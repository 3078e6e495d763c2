import {
  ChangeMessageVisibilityBatchCommand,
  DeleteMessageBatchCommand,
  GetQueueAttributesCommand,
  ReceiveMessageCommand,
} from '@aws-sdk/client-sqs';
import { chunk } from 'es-toolkit';
import pMap from 'p-map';
import type { Deployment } from './deployment.ts';
import { decodeMessage, type ReceivedMessage } from './event-message.ts';

export interface DeadLetter {
  message: ReceivedMessage;
  receipt: string;
}

/** Long enough to read and resend the most that one run takes. A crash only hides them for this long. */
const HIDDEN_SECONDS = 300;

/** SQS has no way to look without receiving, so each letter must be given back or deleted afterwards. */
export async function takeDeadLetters({ sqs, settings }: Deployment, most: number): Promise<DeadLetter[]> {
  const letters = new Map<string, DeadLetter>();
  while (letters.size < most) {
    const { Messages = [] } = await sqs.send(
      new ReceiveMessageCommand({
        QueueUrl: settings.deadLetterUrl,
        MaxNumberOfMessages: Math.min(10, most - letters.size),
        VisibilityTimeout: HIDDEN_SECONDS,
        WaitTimeSeconds: 1,
        MessageAttributeNames: ['All'],
        MessageSystemAttributeNames: ['SentTimestamp'],
      }),
    );
    if (Messages.length === 0) break;
    for (const {
      MessageId: id = '',
      Body: body = '',
      ReceiptHandle: receipt = '',
      Attributes,
      MessageAttributes,
    } of Messages) {
      const message = decodeMessage(
        { id, body, sentAt: Number(Attributes?.SentTimestamp) },
        (name) => MessageAttributes?.[name]?.StringValue,
      );
      letters.set(id, { message, receipt });
    }
  }
  return [...letters.values()].sort((a, b) => a.message.sentAt - b.message.sentAt);
}

export async function settleDeadLetters(
  { sqs, settings }: Deployment,
  letters: DeadLetter[],
  how: 'give back' | 'delete',
): Promise<void> {
  const settle = async (batch: DeadLetter[]): Promise<void> => {
    const Entries = batch.map(({ receipt }, index) => ({
      Id: String(index),
      ReceiptHandle: receipt,
      VisibilityTimeout: 0,
    }));
    const input = { QueueUrl: settings.deadLetterUrl, Entries };
    // One that fails here shows again by itself, and sending an event twice does no harm.
    await (how === 'delete'
      ? sqs.send(new DeleteMessageBatchCommand(input))
      : sqs.send(new ChangeMessageVisibilityBatchCommand(input)));
  };
  await pMap(chunk(letters, 10), settle, { concurrency: 8 });
}

/** SQS counts approximately. */
export async function countDeadLetters({ sqs, settings }: Deployment): Promise<number> {
  const input = {
    QueueUrl: settings.deadLetterUrl,
    AttributeNames: ['ApproximateNumberOfMessages' as const],
  };
  return Number(
    (await sqs.send(new GetQueueAttributesCommand(input))).Attributes?.ApproximateNumberOfMessages ?? 0,
  );
}
