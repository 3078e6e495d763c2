// Refuses at synthesis what would otherwise fail halfway through a deployment, or grant too much.
import { Token } from 'aws-cdk-lib';
import * as z from 'zod';
import { clusterSourceSchema } from '../lib/model/api/connection.ts';
import { InputError } from '../lib/util/problem.ts';
import { describeIssues, validate } from '../lib/util/validation.ts';
import type { NodesyncProps } from './props.ts';

/** A token's text is not known yet, so it passes. */
export const matching = (pattern: RegExp, expected: string): z.ZodString =>
  z.string().refine((text) => Token.isUnresolved(text) || pattern.test(text), `expected ${expected}`);

const SECRET = /^(arn:[\w-]+:secretsmanager:[\w-]+:\d{12}:secret:)?[\w/+=.@-]+$/;
const EKS_CLUSTER = /^arn:[\w-]+:eks:[\w-]+:\d{12}:cluster\/[\w-]+$/;

const secret = matching(SECRET, "a secret's name or ARN");
const connection = matching(
  new RegExp(`${SECRET.source}|${EKS_CLUSTER.source}`),
  "an EKS cluster's ARN, or a secret's name or ARN",
);

// The fourth kind of source is a kubeconfig file, which could run commands inside a function.
const [eks, secrets, management] = clusterSourceSchema.options;
const sourceSchema = z.discriminatedUnion(
  'type',
  [
    eks
      .extend({
        roleArn: matching(/^arn:[\w-]+:iam::\d{12}:role\/[\w/+=,.@-]+$/, "a role's ARN").optional(),
        regions: z
          .array(matching(/^[a-z]+(-[a-z]+)+-\d+$/, 'a region such as eu-central-1'))
          .min(1)
          .optional(),
        names: z.array(matching(/^[\w-]+$/, "an EKS cluster's name")).optional(),
      })
      .refine(({ names, tags, roleArn }) => names ?? tags ?? roleArn, 'needs names, tags or a roleArn'),
    secrets
      .extend({
        names: z.array(secret).optional(),
        prefix: matching(/^[\w/+=.@-]+$/, "the start of a secret's name").optional(),
      })
      .refine(({ names, prefix, tags }) => names ?? prefix ?? tags, 'needs names, a prefix or tags')
      .refine(({ tags }) => !tags || Object.keys(tags).length > 0, 'empty tags would match every secret'),
    management.extend({ connection }),
  ],
  { error: 'expected a source whose type is eks, secrets or management' },
);

const consumers = z.int().min(2, 'must be at least 2').max(1000, 'must be at most 1000').optional();

/** The options that are plain data, and so are the same for the construct and for the app's context. */
export const plainPropsSchema = z.object({
  // SQS allows 80 characters, and the longest suffix takes 23.
  name: z
    .string()
    .regex(/^[A-Za-z][A-Za-z0-9-]{0,56}$/, 'expected a letter, then up to 56 letters, digits and hyphens')
    .optional(),
  clusterSources: z.array(sourceSchema).optional(),
  clusterConnections: z.array(connection).optional(),
  inventory: z
    .strictObject({
      secrets: z.array(secret).optional(),
      objects: z.array(z.string().regex(/^s3:\/\/[^/*]+\/./, 'expected s3://bucket/key')).optional(),
      ec2: z.boolean().optional(),
    })
    .optional(),
  webhook: secret.optional(),
  runbookUrl: matching(/^[^\s#]{1,500}$/, 'a URL or path without a # part').optional(),
  concurrency: z
    .strictObject({
      ingest: consumers,
      reconcile: consumers,
      webhook: z.int().min(1, 'must be at least 1').optional(),
    })
    .optional(),
});

/** The props once the name has its default. */
export type NamedProps = NodesyncProps & { name: string };

export function checkProps(props: NodesyncProps): void {
  const result = validate(plainPropsSchema, props);
  if (!result.ok) throw new InputError(`nodesync's options are invalid: ${describeIssues(result.issues)}`);
  if (props.notifications?.topic.fifo) throw new InputError('notifications.topic must not be a FIFO topic');
}
