import { CfnOutput, Stack, Token } from 'aws-cdk-lib';
import type { IAlarm } from 'aws-cdk-lib/aws-cloudwatch';
import type { ITable } from 'aws-cdk-lib/aws-dynamodb';
import type { IGrantable, IManagedPolicy } from 'aws-cdk-lib/aws-iam';
import { FunctionUrlAuthType, type IFunction } from 'aws-cdk-lib/aws-lambda';
import type { IQueue } from 'aws-cdk-lib/aws-sqs';
import { Construct } from 'constructs';
import { toEnvironment, type Settings } from '../lib/aws/settings.ts';
import { joinedClusters } from '../lib/model/api/connection.ts';
import { InputError } from '../lib/util/problem.ts';
import { createAlarms } from './alarms.ts';
import { checkProps } from './check-props.ts';
import { grantClusters } from './cluster-access.ts';
import { createDashboard } from './dashboard.ts';
import { createFunctions } from './functions.ts';
import { allowSending } from './grants.ts';
import { createOperatorPolicy } from './operator.ts';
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

  constructor(scope: Construct, id: string, options: NodesyncProps = {}) {
    super(scope, id);
    const props = { ...options, name: options.name ?? Stack.of(this).stackName };
    checkPlace(this, props.name);
    checkProps(props);

    const storage = createStorage(this, props);
    const settings = settingsOf(storage, props);
    const functions = createFunctions(this, settings, props);
    grantPipeline(functions, storage, props);
    grantClusters(functions, settings.clusterSources, props.clusterConnections ?? []);
    connectInputs(this, storage.events.queue, props);
    connectFunctions(this, functions, storage, props.concurrency);
    const alarms = createAlarms(new Construct(this, 'Alarms'), storage, props);
    createDashboard(this, { name: props.name, storage, functions, alarms });

    this.queue = storage.events.queue;
    this.table = storage.table;
    this.reconcileFunction = functions.reconcile;
    this.sweepFunction = functions.sweep;
    // NetBox cannot sign requests as AWS does. The function checks NetBox's own signature.
    this.webhookUrl = functions.webhook?.addFunctionUrl({ authType: FunctionUrlAuthType.NONE }).url;
    this.alarms = alarms;
    this.operatorPolicy = createOperatorPolicy(this, props.name, storage, functions.sweep);
    this.#addOutputs(settings);
  }

  /** Allows sending events. A sender can describe any machine of any source. */
  grantSend(grantee: IGrantable): void {
    allowSending(grantee, this.queue);
  }

  #addOutputs(settings: Settings): void {
    const output = (name: string, value: string | undefined, description: string): void => {
      if (value) new CfnOutput(this, name, { key: `Nodesync${name}`, value, description });
    };
    // Only the CLI needs these two. In the sweep's own environment, its name would be a circular reference.
    const reconcileRole = this.reconcileFunction.role?.roleArn;
    const forCli = { ...settings, sweepFunction: this.sweepFunction.functionName, reconcileRole };
    output('Settings', JSON.stringify(toEnvironment(forCli)), 'How the CLI finds this deployment');
    output('QueueUrl', this.queue.queueUrl, 'Send inventory events here');
    output('WebhookUrl', this.webhookUrl, "For NetBox or Nautobot, with the Source's name appended");
    output('OperatorPolicy', this.operatorPolicy.managedPolicyArn, 'For those who use the CLI');
    output('ReconcileRole', reconcileRole, 'Connects to every cluster');
    output('SweepRole', this.sweepFunction.role?.roleArn, 'Lists clusters, and reads inventory sources');
  }
}

function checkPlace(self: Nodesync, name: string): void {
  if (Token.isUnresolved(name))
    throw new InputError("nodesync needs a `name` that is known at synthesis, which a nested stack's is not");
  const stack = Stack.of(self);
  const isRival = (other: Construct): boolean =>
    other !== self && other instanceof Nodesync && Stack.of(other) === stack;
  if (stack.node.findAll().some(isRival))
    throw new InputError(
      'a stack can hold only one Nodesync, because the CLI finds it by the name of the stack',
    );
}

function settingsOf({ table, events, work }: Storage, props: NodesyncProps & { name: string }): Settings {
  const { name, clusterSources = [], eventBus, webhook } = props;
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
    webhookSecret: webhook,
  };
}
