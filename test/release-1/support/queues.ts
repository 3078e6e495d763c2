// Sees every message that the functions and the CLI send, and can keep it from its queue.
import { SendMessageCommand } from '@aws-sdk/client-sqs';
import { hash } from 'node:crypto';
import { gunzipSync, gzipSync } from 'node:zlib';
import { startProxy } from '../../support/proxy.ts';

const QUEUES = {
  events: 'NODESYNC_QUEUE_URL',
  work: 'NODESYNC_WORK_QUEUE_URL',
  dead: 'NODESYNC_DEAD_LETTER_URL',
};

/** A packed body is noted unpacked, since gzip's bytes differ between versions. */
function noted(queue, { MessageBody, MessageAttributes, MessageGroupId, DelaySeconds }) {
  const attribute = MessageAttributes?.nodesync && JSON.parse(MessageAttributes.nodesync.StringValue);
  const body = attribute?.packed ? gunzipSync(Buffer.from(MessageBody, 'base64')).toString() : MessageBody;
  return { queue, group: MessageGroupId, delayed: DelaySeconds > 0 || undefined, attribute, body };
}

const bodyOf = ({ attribute, body }) => (attribute?.packed ? gzipSync(body).toString('base64') : body);

/** Messages for the queues in `withheld` are noted and acknowledged, and go no further. */
export async function tapQueues(env) {
  const proxy = await startProxy(env.AWS_ENDPOINT_URL_SQS);
  const tap = { url: proxy.url, stop: proxy.stop, sent: [], withheld: [] };
  proxy.intercept = ({ headers, body }) => {
    if (!/\.SendMessage/.test(headers['x-amz-target'])) return undefined;
    const input = JSON.parse(body);
    const queue = Object.keys(QUEUES).find((name) => env[QUEUES[name]] === input.QueueUrl);
    const entries = input.Entries ?? [input];
    tap.sent.push(...entries.map((entry) => noted(queue, entry)));
    if (!tap.withheld.includes(queue)) return undefined;
    const Successful = entries.map(({ Id, MessageBody }) => ({
      Id,
      MessageId: crypto.randomUUID(),
      MD5OfMessageBody: hash('md5', MessageBody),
    }));
    return { status: 200, body: input.Entries ? { Successful, Failed: [] } : Successful[0] };
  };
  return tap;
}

/** Puts a noted message on its queue. */
export function enqueue(d, message) {
  const { queue, group, attribute } = message;
  return d.deployment.sqs.send(
    new SendMessageCommand({
      QueueUrl: d.env[QUEUES[queue]],
      MessageBody: bodyOf(message),
      MessageAttributes: attribute && {
        nodesync: { DataType: 'String', StringValue: JSON.stringify(attribute) },
      },
      ...(group && { MessageGroupId: group, MessageDeduplicationId: crypto.randomUUID() }),
    }),
  );
}

/** Hands one message to a function as Lambda would, and returns once it has been dealt with. */
export async function deliver(d, message) {
  const { queue, group, attribute } = message;
  const record = {
    messageId: crypto.randomUUID(),
    receiptHandle: 'none',
    body: bodyOf(message),
    attributes: { SentTimestamp: String(Date.now()), MessageGroupId: group },
    messageAttributes: attribute ? { nodesync: { stringValue: JSON.stringify(attribute) } } : {},
  };
  const answer = await d.functions[queue === 'work' ? 'reconcile' : 'ingest'].invoke({ Records: [record] });
  if (answer.batchItemFailures.length > 0) throw new Error(`it failed: ${JSON.stringify(d.logs.slice(-3))}`);
}
