// The app's options, as `cdk.json` and `cdk -c NAME=VALUE` give them.
import { RetentionDays } from 'aws-cdk-lib/aws-logs';
import * as z from 'zod';
import { InputError } from '../lib/util/problem.ts';
import { describeIssues, validate } from '../lib/util/validation.ts';
import { matching, plainPropsSchema } from './check-props.ts';

const topic = matching(/^arn:[\w-]+:sns:[\w-]+:\d{12}:[\w-]+$/, "a standard SNS topic's ARN");
const key = matching(/^arn:[\w-]+:kms:[\w-]+:\d{12}:key\/[\w-]+$/, "a KMS key's ARN, not an alias");
const bus = matching(
  /^(arn:[\w-]+:events:[\w-]+:\d{12}:event-bus\/)?[\w./-]+$/,
  "an event bus's name or ARN",
);
const sender = matching(
  /^(\d{12}|arn:[\w-]+:iam::\d{12}:(root|(role|user)\/[\w/+=,.@-]+))$/,
  "an account's id, or the ARN of a role or user",
);
const ids = (prefix: string): z.ZodArray<z.ZodString> =>
  z.array(matching(new RegExp(`^${prefix}-[0-9a-f]+$`), `${prefix}-…`)).min(1, 'must not be empty');

const pattern = z
  .record(
    z.string(),
    z.union([z.array(z.unknown()), z.record(z.string(), z.unknown())], 'expected a list or a map'),
  )
  .refine((fields) => Object.keys(fields).length > 0, 'must not be empty');

const RETENTIONS = Object.values(RetentionDays).filter(
  (days) => typeof days === 'number' && days !== RetentionDays.INFINITE,
);
const retention = z.custom<RetentionDays>(
  (days) => RETENTIONS.some((allowed) => allowed === days),
  `expected a number of days that CloudWatch allows: ${RETENTIONS.join(', ')}`,
);

export const contextSchema = z.strictObject({
  stackName: plainPropsSchema.shape.name.unwrap().default('nodesync'),
  ...plainPropsSchema.shape,
  senders: z.array(sender).optional(),
  topics: z.array(topic).optional(),
  eventRules: z.array(z.strictObject({ pattern, eventBus: bus.optional() })).optional(),
  eventBus: bus.optional(),
  network: z
    .strictObject({
      vpc: matching(/^vpc-[0-9a-f]+$/, 'vpc-…'),
      subnets: ids('subnet'),
      securityGroups: ids('sg').optional(),
    })
    .optional(),
  encryptionKey: key.optional(),
  decryptionKeys: z.array(key).optional(),
  alarmTopic: topic.optional(),
  notifications: z.strictObject({ topic, key: key.optional() }).optional(),
  logRetention: retention.optional(),
  removalPolicy: z.enum(['retain', 'destroy']).optional(),
});

export type Context = z.output<typeof contextSchema>;

/** Feature flags, look-ups and the CLI's own notes share the context with our options. */
const CDK_KEY = /[@:]|^(acknowledged-issue-numbers|cli-telemetry)$/;

export function readContext(all: Record<string, unknown>): Context {
  const ours = Object.entries(all).filter(([name]) => !CDK_KEY.test(name));
  const result = validate(contextSchema, Object.fromEntries(ours.map(decode)));
  if (!result.ok) throw new InputError(`the CDK context is invalid: ${describeIssues(result.issues)}`);
  return result.value;
}

/** The command line gives every value as text. */
function decode([name, value]: [string, unknown]): [string, unknown] {
  const isJson = typeof value === 'string' && (/^\s*[[{]/.test(value) || name === 'logRetention');
  try {
    return [name, isJson ? JSON.parse(value) : value];
  } catch {
    throw new InputError(`the CDK context is invalid: ${name}: is not valid JSON; check the shell's quoting`);
  }
}
