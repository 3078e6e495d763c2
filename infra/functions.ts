import { Duration, RemovalPolicy } from 'aws-cdk-lib';
import { SecurityGroup } from 'aws-cdk-lib/aws-ec2';
import { Effect, PolicyStatement, Role, ServicePrincipal } from 'aws-cdk-lib/aws-iam';
import {
  Architecture,
  Code,
  Function,
  RecursiveLoop,
  Runtime,
  type FunctionOptions,
} from 'aws-cdk-lib/aws-lambda';
import { LogGroup, RetentionDays } from 'aws-cdk-lib/aws-logs';
import { Construct } from 'constructs';
import { fileURLToPath } from 'node:url';
import { toEnvironment, type Settings } from '../lib/aws/settings.ts';
import { FUNCTIONS, type FunctionName } from '../lib/aws/topology.ts';
import { jsonBytes } from '../lib/util/lists.ts';
import { InputError } from '../lib/util/problem.ts';
import { allow } from './grants.ts';
import type { Network, NodesyncProps } from './props.ts';

export interface Functions {
  ingest: Function;
  reconcile: Function;
  sweep: Function;
  watch: Function;
  webhook?: Function;
}

/** Each function that the deployment has, with its name. */
export const listFunctions = (functions: Functions): [string, Function][] =>
  Object.entries<Function | undefined>({ ...functions }).flatMap(([name, one]) => (one ? [[name, one]] : []));

/** The same path leads there from this file and from the package's `dist/index.cjs`. */
const BUNDLES = new URL('../dist/functions/', import.meta.url);

/** Lambda allows 4 KB, and the queues' URLs are longer than the tokens that stand for them here. */
const MOST_ENVIRONMENT_BYTES = 3500;

const INTERFACE_ACTIONS = [
  'ec2:AssignPrivateIpAddresses',
  'ec2:CreateNetworkInterface',
  'ec2:DeleteNetworkInterface',
  'ec2:DescribeNetworkInterfaces',
  'ec2:DescribeSubnets',
  'ec2:UnassignPrivateIpAddresses',
];

export function createFunctions(scope: Construct, settings: Settings, props: NodesyncProps): Functions {
  const environment = toEnvironment(settings);
  if (jsonBytes(environment) > MOST_ENVIRONMENT_BYTES) {
    throw new InputError(
      "clusterSources do not fit in a function's 4 KB of environment; choose clusters by tags or a prefix, not by name",
    );
  }
  const create = (name: FunctionName, options: FunctionOptions = {}): Function =>
    createFunction(new Construct(scope, name), name, props, { environment, ...options });

  // Only reconcile, watch and sweep talk to anything but AWS.
  const inVpc = props.network && vpcOptions(scope, props.network);
  // These two feed each other's queues, and limit that loop themselves. Lambda's loop detection counts for a whole
  // batch, so it could stop a fresh event that came with a follow-up, and lock that cluster's group for an hour.
  const looping = { recursiveLoop: RecursiveLoop.ALLOW };
  const [ingest, reconcile] = [create('ingest', looping), create('reconcile', { ...inVpc, ...looping })];
  // The next tick does all that a retry would, so late and failed ticks must not pile up.
  const onTick = { ...inVpc, retryAttempts: 0, maxEventAge: Duration.minutes(1) };
  return {
    ingest,
    reconcile,
    sweep: create('sweep', onTick),
    // It shares reconcile's role, the only one that `cluster join` gives access to a cluster.
    watch: create('watch', { ...onTick, role: reconcile.role }),
    webhook: props.webhook
      ? create('webhook', { reservedConcurrentExecutions: props.concurrency?.webhook })
      : undefined,
  };
}

function vpcOptions(scope: Construct, { vpc, subnets, securityGroups }: Network): FunctionOptions {
  return {
    vpc,
    vpcSubnets: subnets,
    securityGroups: securityGroups ?? [new SecurityGroup(scope, 'SecurityGroup', { vpc })],
  };
}

function createFunction(
  scope: Construct,
  name: FunctionName,
  { logRetention, removalPolicy }: NodesyncProps,
  options: FunctionOptions,
): Function {
  const logGroup = new LogGroup(scope, 'Logs', {
    retention: logRetention ?? RetentionDays.ONE_MONTH,
    removalPolicy: removalPolicy ?? RemovalPolicy.RETAIN_ON_UPDATE_OR_DELETE,
  });
  // The role that CDK would make may write to every log group.
  const role =
    options.role ?? new Role(scope, 'Role', { assumedBy: new ServicePrincipal('lambda.amazonaws.com') });
  logGroup.grantWrite(role);
  if (options.vpc && role instanceof Role && !options.role) allowInterfaces(role);

  return new Function(scope, 'Function', {
    description: `nodesync ${name}`,
    runtime: Runtime.NODEJS_24_X,
    architecture: Architecture.ARM_64,
    code: Code.fromAsset(fileURLToPath(new URL(name, BUNDLES))),
    handler: 'index.handler',
    timeout: Duration.seconds(FUNCTIONS[name].timeout),
    memorySize: FUNCTIONS[name].memoryMb,
    role,
    logGroup,
    ...options,
  });
}

/** Lambda manages network interfaces with the function's role. The function's own code may not. */
function allowInterfaces(role: Role): void {
  allow(role, INTERFACE_ACTIONS, ['*']);
  role.addToPolicy(
    new PolicyStatement({
      effect: Effect.DENY,
      actions: INTERFACE_ACTIONS,
      resources: ['*'],
      conditions: { Null: { 'lambda:SourceFunctionArn': 'false' } },
    }),
  );
}
