import { CfnOutput, Stack, Token } from 'aws-cdk-lib';
import type { IAlarm } from 'aws-cdk-lib/aws-cloudwatch';
import type { ITable } from 'aws-cdk-lib/aws-dynamodb';
import type { IGrantable, IManagedPolicy } from 'aws-cdk-lib/aws-iam';
import { FunctionUrlAuthType, type IFunction } from 'aws-cdk-lib/aws-lambda';
import type { IQueue } from 'aws-cdk-lib/aws-sqs';
import { Construct } from 'constructs';
import { toEnvironment, type AwsResources, type Resources, type Settings } from '../lib/aws/settings.ts';
import { QUEUES } from '../lib/aws/topology.ts';
import { joinedClusters } from '../lib/model/api/connection.ts';
import { InputError } from '../lib/util/problem.ts';
import { VERSION } from '../lib/util/version.ts';
import { alarmNames, createAlarms } from './alarms.ts';
import { checkProps, type NamedProps } from './check-props.ts';
import { grantClusters } from './cluster-access.ts';
import { createDashboard } from './dashboard.ts';
import { createFunctions, listFunctions, type Functions } from './functions.ts';
import { allowSending } from './grants.ts';
import { allowDoctor, createOperatorPolicy, createPushPolicy, createReadOnlyPolicy } from './operator.ts';
import { grantPipeline } from './permissions.ts';
import type { NodesyncProps } from './props.ts';
import { createStorage, type Storage } from './storage.ts';
import { connectFunctions, connectInputs } from './triggers.ts';

/** One deployment of nodesync: its queues, table, functions, schedule, alarms and dashboard. */
export class Nodesync extends Construct {
  /** Takes inventory events. */
  readonly queue: IQueue;
  readonly table: ITable;
  /** Connects to every cluster, so EKS clusters need an access entry for its role. */
  readonly reconcileFunction: IFunction;
  /** Connects to management clusters and inventory sources. */
  readonly sweepFunction: IFunction;
  /** Ends in a slash. A Source's name goes after it. */
  readonly webhookUrl?: string;
  readonly alarms: IAlarm[];
  /** Attach it to those who use the CLI. */
  readonly operatorPolicy: IManagedPolicy;
  /** Allows the commands that only read, and no kubeconfig. */
  readonly readOnlyPolicy: IManagedPolicy;
  /** Allows `nodesync push` alone. */
  readonly pushPolicy: IManagedPolicy;

  constructor(scope: Construct, id: string, options: NodesyncProps = {}) {
    super(scope, id);
    const props = { ...options, name: options.name ?? Stack.of(this).stackName };
    checkStack(this, props.name);
    checkProps(props);

    const storage = createStorage(this, props);
    const settings = settingsOf(storage, props);
    const functions = createFunctions(this, settings, props);
    grantPipeline(functions, storage, props);
    grantClusters(functions, settings.clusterSources, props.clusterConnections ?? []);
    const inputs = connectInputs(this, storage.events.queue, props);
    const tick = connectFunctions(this, functions, storage, props.concurrency);
    const alarms = createAlarms(new Construct(this, 'Alarms'), storage, props);
    createDashboard(this, { name: props.name, storage, functions, alarms });

    this.queue = storage.events.queue;
    this.table = storage.table;
    this.reconcileFunction = functions.reconcile;
    this.sweepFunction = functions.sweep;
    // NetBox cannot sign requests as AWS does. The function checks NetBox's own signature.
    this.webhookUrl = functions.webhook?.addFunctionUrl({ authType: FunctionUrlAuthType.NONE }).url;
    this.alarms = alarms;

    const rules = [{ name: tick.ruleName, bus: 'default' }, ...inputs.rules];
    const aws = { ...resourcesOf(functions, storage, props), ...inputs, rules };
    const operatorPolicy = createOperatorPolicy(this, props.name, storage, functions);
    allowDoctor(operatorPolicy, functions, aws, settings.notificationTopic);
    this.operatorPolicy = operatorPolicy;
    this.readOnlyPolicy = createReadOnlyPolicy(this, storage);
    this.pushPolicy = createPushPolicy(this, storage);
    const webhook = functions.webhook && {
      functionName: functions.webhook.functionName,
      url: this.webhookUrl ?? '',
    };
    this.#addOutputs(settings, {
      version: VERSION,
      watchFunction: functions.watch.functionName,
      webhook,
      aws,
    });
  }

  /** Allows sending events. A sender can describe any machine of any source. */
  grantSend(grantee: IGrantable): void {
    allowSending(grantee, this.queue);
  }

  #addOutputs(settings: Settings, resources: Resources): void {
    const output = (name: string, value: string | undefined, description: string): void => {
      if (value) new CfnOutput(this, name, { key: `Nodesync${name}`, value, description });
    };
    // Only the CLI needs these. In the sweep's own environment, its name would be a circular reference.
    const reconcileRole = this.reconcileFunction.role?.roleArn;
    const forCli = { ...settings, sweepFunction: this.sweepFunction.functionName, reconcileRole, resources };
    output('Settings', JSON.stringify(toEnvironment(forCli)), 'How the CLI finds this deployment');
    output('QueueUrl', this.queue.queueUrl, 'Send inventory events here');
    output('WebhookUrl', this.webhookUrl, "For NetBox or Nautobot, with the Source's name appended");
    output('OperatorPolicy', this.operatorPolicy.managedPolicyArn, 'For those who use the CLI');
    output('ReadOnlyPolicy', this.readOnlyPolicy.managedPolicyArn, 'For pull requests and on-call');
    output('PushPolicy', this.pushPolicy.managedPolicyArn, 'For the pipeline that pushes rules');
    output(
      'SecurityGroups',
      resources.aws?.securityGroups.join(),
      'Allow these on port 443 of each API server',
    );
    output('ReconcileRole', reconcileRole, 'Connects to every cluster');
    output('SweepRole', this.sweepFunction.role?.roleArn, 'Lists clusters, and reads inventory sources');
  }
}

function checkStack(self: Nodesync, name: string): void {
  if (Token.isUnresolved(name))
    throw new InputError("nodesync needs a `name` that is known at synthesis, which a nested stack's is not");
  const stack = Stack.of(self);
  const isAnother = (other: Construct): boolean =>
    other !== self && other instanceof Nodesync && Stack.of(other) === stack;
  if (stack.node.findAll().some(isAnother))
    throw new InputError(
      'a stack can hold only one Nodesync, because the CLI finds it by the name of the stack',
    );
}

function settingsOf({ table, events, work }: Storage, props: NamedProps): Settings {
  const { name, clusterSources = [], eventBus, notifications, webhook } = props;
  const { account, region } = Stack.of(table);
  return {
    name,
    owner: `${account}/${region}/${name}`,
    table: table.tableName,
    queueUrl: events.queue.queueUrl,
    workQueueUrl: work.queue.queueUrl,
    deadLetterUrl: events.deadLetters.queueUrl,
    clusterSources: [...joinedClusters(name), ...clusterSources],
    eventBus: eventBus?.eventBusArn ?? 'default',
    notificationTopic: notifications?.topic.topicArn,
    webhookSecret: webhook,
  };
}

function resourcesOf(
  functions: Functions,
  storage: Storage,
  { name, concurrency = {}, topics = [], inventory, alarmTopic, network }: NamedProps,
): Omit<AwsResources, 'rules' | 'buses'> {
  const present = listFunctions(functions).map(([kind, { functionName }]) => [kind, functionName] as const);
  const { ingest = QUEUES.events.concurrency, reconcile = QUEUES.work.concurrency } = concurrency;
  return {
    functions: Object.fromEntries(present),
    // One more for each of the other functions.
    concurrency: ingest + reconcile + present.length - 2,
    topics: topics.map(({ topicArn }) => topicArn),
    ec2: inventory?.ec2 ?? false,
    alarms: alarmNames(name, storage),
    alarmTopic: alarmTopic?.topicArn,
    securityGroups: network
      ? functions.reconcile.connections.securityGroups.map((one) => one.securityGroupId)
      : [],
  };
}
