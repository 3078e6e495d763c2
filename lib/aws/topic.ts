import { PublishCommand, SNSClient } from '@aws-sdk/client-sns';
import { CLIENT_CONFIG, regional } from './client-config.ts';

const clientFor = regional((region) => new SNSClient({ ...CLIENT_CONFIG, region, maxAttempts: 2 }));

/** A subscriber can filter on the attribute `type`. */
export async function notify(
  TopicArn: string,
  type: string,
  subject: string,
  Message: string,
): Promise<void> {
  // SNS refuses a subject of 100 characters or more, and one with a line break or a control character.
  const Subject = subject.replace(/[^ -~]/g, '?').slice(0, 99);
  const MessageAttributes = { type: { DataType: 'String', StringValue: type } };
  await clientFor(TopicArn).send(new PublishCommand({ TopicArn, Subject, Message, MessageAttributes }));
}
