import { randomUUID } from 'node:crypto';
import { openDeployment, type Deployment } from '../aws/deployment.ts';
import { toEnvironment, type Settings } from '../aws/settings.ts';
import { FUNCTIONS, QUEUES, TICK_SECONDS, type FunctionName } from '../aws/topology.ts';
import type { ClusterSource } from '../model/api/connection.ts';
import { messageOf } from '../util/problem.ts';
import { VERSION } from '../util/version.ts';
import { LOCAL_CREDENTIALS, LOCAL_REGION, startEmulators, type Emulators } from './emulators.ts';
import { pollQueue } from './event-source.ts';
import { FunctionHost, type FunctionOptions } from './function-host.ts';
import { WEBHOOK_PATH, startGateway } from './gateway.ts';

export interface PipelineOptions {
  /** The folder with a `<name>/index.mjs` for each function. */
  bundles: URL;
  clusterSources: ClusterSource[];
  /** What Secrets Manager answers, by name. */
  secrets?: ReadonlyMap<string, string>;
  /** Each line that a function logs, parsed. */
  onLog: (entry: Record<string, unknown>) => void;
  /** Departures from what the stack sets, for tests. */
  overrides?: {
    env?: (usual: Record<string, string>) => Promise<Record<string, string>>;
    hostWith?: (options: FunctionOptions) => FunctionHost;
    timeouts?: Partial<Record<FunctionName, number>>;
    visibilityTimeout?: number;
    tickSeconds?: number;
    /** False leaves it to the caller to invoke the watch. */
    watches?: boolean;
  };
}

export interface Pipeline {
  deployment: Deployment;
  /** What leads the CLI, or any AWS client, to this pipeline. */
  env: Record<string, string>;
  functions: Record<FunctionName, FunctionHost>;
  stop: () => Promise<void>;
}

/** Each instance is a thread of this process. */
const MOST_INSTANCES = { ingest: 2, reconcile: 8 };
const WEBHOOK_SECRET = 'webhook';

/** The whole deployment on loopback: the built bundles, with the stack's environment, batching and retries. */
export async function startPipeline({
  bundles,
  clusterSources,
  onLog,
  overrides = {},
  ...options
}: PipelineOptions): Promise<Pipeline> {
  const secrets = new Map([[WEBHOOK_SECRET, randomUUID()], ...(options.secrets ?? [])]);
  const emulators = await startEmulators(overrides.visibilityTimeout);
  const gateway = await startGateway({
    secrets,
    invoke: (name, event) => functions[name].invoke(event),
    onPublished: (type, detail) => onLog({ level: 'INFO', message: 'event published', type, detail }),
  });
  const settings: Settings = {
    name: 'dev',
    owner: 'dev',
    eventBus: 'default',
    sweepFunction: 'sweep',
    webhookSecret: WEBHOOK_SECRET,
    resources: {
      version: VERSION,
      watchFunction: 'watch',
      webhook: { functionName: 'webhook', url: `${gateway.url}${WEBHOOK_PATH}/` },
    },
    ...emulators.resources,
    clusterSources,
  };
  const usual = { ...awsEnvironment(emulators, gateway.url), ...toEnvironment(settings) };
  const env = { ...usual, ...(await overrides.env?.(usual)) };

  const { hostWith = (given: FunctionOptions) => new FunctionHost(given) } = overrides;
  const host = (name: FunctionName): FunctionHost =>
    hostWith({
      name,
      bundle: new URL(`${name}/index.mjs`, bundles),
      timeoutSeconds: overrides.timeouts?.[name] ?? FUNCTIONS[name].timeout,
      env: { ...withoutAws(process.env), ...env },
      onLog: (line) => onLog(parseLog(line)),
    });
  const functions = {
    ingest: host('ingest'),
    reconcile: host('reconcile'),
    sweep: host('sweep'),
    watch: host('watch'),
    webhook: host('webhook'),
  };
  const deployment = openDeployment(settings, emulators.access);
  const stopTriggers = startTriggers(deployment, functions, overrides, onLog);

  async function stop(): Promise<void> {
    await Promise.all([stopTriggers(), ...Object.values(functions).map((one) => one.kill())]);
    gateway.stop();
    await emulators.stop();
  }
  const webhook = {
    NODESYNC_WEBHOOK_URL: gateway.url + WEBHOOK_PATH,
    NODESYNC_WEBHOOK_KEY: secrets.get(WEBHOOK_SECRET) ?? '',
  };
  return { deployment, functions, stop, env: { ...env, ...webhook } };
}

function startTriggers(
  { sqs, settings }: Deployment,
  functions: Pipeline['functions'],
  { tickSeconds = TICK_SECONDS, watches = true }: NonNullable<PipelineOptions['overrides']>,
  onLog: PipelineOptions['onLog'],
): () => Promise<unknown> {
  const stopping = new AbortController();
  const onError = (thrown: unknown): void => onLog({ level: 'ERROR', message: messageOf(thrown) });
  const poll = (
    queue: keyof typeof QUEUES,
    queueUrl: string,
    consumer: keyof typeof MOST_INSTANCES,
  ): Promise<void> => {
    const concurrency = Math.min(QUEUES[queue].concurrency, MOST_INSTANCES[consumer]);
    functions[consumer].warm();
    return pollQueue(
      { sqs, queueUrl, onError, concurrency, host: functions[consumer], batchSize: QUEUES[queue].batchSize },
      stopping.signal,
    );
  };
  const pollers = [
    poll('events', settings.queueUrl, 'ingest'),
    poll('work', settings.workQueueUrl, 'reconcile'),
  ];
  const scheduled = watches ? [functions.sweep, functions.watch] : [functions.sweep];
  const tick = setInterval(() => {
    for (const host of scheduled)
      host.invoke({}).catch((thrown: unknown) => stopping.signal.aborted || onError(thrown));
  }, tickSeconds * 1000);
  return () => {
    clearInterval(tick);
    stopping.abort();
    return Promise.all(pollers);
  };
}

/** Every AWS service leads to loopback, so nothing here can reach a real account. */
function awsEnvironment({ access }: Emulators, gatewayUrl: string): Record<string, string> {
  return {
    AWS_REGION: LOCAL_REGION,
    AWS_ACCESS_KEY_ID: LOCAL_CREDENTIALS.accessKeyId,
    AWS_SECRET_ACCESS_KEY: LOCAL_CREDENTIALS.secretAccessKey,
    AWS_EC2_METADATA_DISABLED: 'true',
    AWS_ENDPOINT_URL: gatewayUrl,
    AWS_ENDPOINT_URL_SQS: access.sqsUrl,
    AWS_ENDPOINT_URL_DYNAMODB: access.dynamoDbUrl,
  };
}

function withoutAws(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  const rest = Object.entries(env).filter(([name]) => !/^(AWS_|NODESYNC_|NODE_OPTIONS$)/.test(name));
  const unread = { AWS_CONFIG_FILE: '/dev/null', AWS_SHARED_CREDENTIALS_FILE: '/dev/null' };
  return { ...Object.fromEntries(rest), ...unread, AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: 'true' };
}

function parseLog(line: string): Record<string, unknown> {
  try {
    return JSON.parse(line) as Record<string, unknown>;
  } catch {
    return { level: 'WARN', message: line };
  }
}
