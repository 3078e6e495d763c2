import * as z from 'zod';
import { clusterSourceSchema } from '../model/api/connection.ts';
import { InputError, orUndefined } from '../util/problem.ts';
import { describeIssues, validate } from '../util/validation.ts';

const resourcesSchema = z.object({
  /** The release that made the deployment. */
  version: z.string(),
  watchFunction: z.string(),
  webhook: z.object({ functionName: z.string(), url: z.string() }).optional(),
  /** Absent under `nodesync dev`. */
  aws: z
    .object({
      /** Each function's name in Lambda. */
      functions: z.record(z.string(), z.string()),
      /** The most invocations at once. */
      concurrency: z.number(),
      /** The schedule, and the rules that lead to the event queue. */
      rules: z.array(z.object({ name: z.string(), bus: z.string() })),
      /** The buses on which a rule takes probes. */
      buses: z.array(z.string()),
      topics: z.array(z.string()),
      ec2: z.boolean(),
      alarms: z.array(z.string()),
      alarmTopic: z.string().optional(),
      /** Empty outside a VPC. */
      securityGroups: z.array(z.string()),
    })
    .optional(),
});

/** What `doctor` and `cluster join` need to know of the stack. */
export type Resources = z.infer<typeof resourcesSchema>;
export type AwsResources = NonNullable<Resources['aws']>;

/** The env file of `dev` has it percent-encoded, since quotes would trip simple readers of that file. */
function parseJson(text: unknown): unknown {
  if (typeof text !== 'string') return text;
  return (
    orUndefined((): unknown => JSON.parse(text.startsWith('%') ? decodeURIComponent(text) : text)) ?? text
  );
}

const settingsSchema = z.object({
  /** The deployment's name, which is the stack's by default. */
  name: z.string(),
  /** The name in ownership records, which differs between accounts and regions too. */
  owner: z.string(),
  table: z.string(),
  queueUrl: z.url(),
  workQueueUrl: z.url(),
  deadLetterUrl: z.url(),
  clusterSources: z.preprocess(parseJson, z.array(clusterSourceSchema).default([])),
  /** Where outgoing events go, and the messages for people. */
  eventBus: z.string().optional(),
  notificationTopic: z.string().optional(),
  webhookSecret: z.string().optional(),
  sweepFunction: z.string().optional(),
  /** The role that needs access to an EKS cluster. */
  reconcileRole: z.string().optional(),
  /** Absent in a stack of release 1. */
  resources: z.preprocess(parseJson, resourcesSchema).optional(),
});

/** What a function, or the CLI, needs to know of its deployment. */
export type Settings = z.infer<typeof settingsSchema>;

export const VARIABLES = {
  name: 'NODESYNC_DEPLOYMENT',
  owner: 'NODESYNC_OWNER',
  table: 'NODESYNC_TABLE',
  queueUrl: 'NODESYNC_QUEUE_URL',
  workQueueUrl: 'NODESYNC_WORK_QUEUE_URL',
  deadLetterUrl: 'NODESYNC_DEAD_LETTER_URL',
  clusterSources: 'NODESYNC_CLUSTER_SOURCES',
  eventBus: 'NODESYNC_EVENT_BUS',
  notificationTopic: 'NODESYNC_NOTIFICATION_TOPIC',
  webhookSecret: 'NODESYNC_WEBHOOK_SECRET',
  sweepFunction: 'NODESYNC_SWEEP_FUNCTION',
  reconcileRole: 'NODESYNC_RECONCILE_ROLE',
  resources: 'NODESYNC_RESOURCES',
} as const satisfies Record<keyof Settings, string>;

export function readSettings(env: Record<string, string | undefined>): Settings {
  const values = Object.entries(VARIABLES).map(([field, variable]) => [field, env[variable] || undefined]);
  const result = validate(settingsSchema, Object.fromEntries(values));
  if (result.ok) return result.value;
  const issues = result.issues.map(({ path: [field, ...rest], message }) => ({
    path: [VARIABLES[field as keyof Settings], ...rest],
    message,
  }));
  throw new InputError(`the deployment's settings are incomplete: ${describeIssues(issues)}`);
}

/** The stack and the local runtime both hand settings to functions through this. */
export function toEnvironment(settings: Settings): Record<string, string> {
  const entries = (Object.keys(VARIABLES) as (keyof Settings)[]).flatMap((field): [string, string][] => {
    const value = settings[field];
    return value === undefined
      ? []
      : [[VARIABLES[field], typeof value === 'string' ? value : JSON.stringify(value)]];
  });
  return Object.fromEntries(entries);
}
