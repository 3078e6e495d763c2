import { Annotations, Fn, RemovalPolicy, Stack, type App } from 'aws-cdk-lib';
import { SecurityGroup, Subnet, Vpc, type ISubnet } from 'aws-cdk-lib/aws-ec2';
import { EventBus, type IEventBus } from 'aws-cdk-lib/aws-events';
import { AccountPrincipal, ArnPrincipal } from 'aws-cdk-lib/aws-iam';
import { Key, type IKey } from 'aws-cdk-lib/aws-kms';
import { Topic, type ITopic } from 'aws-cdk-lib/aws-sns';
import { uniq } from 'es-toolkit';
import { readContext, type Context } from './context.ts';
import { Nodesync } from './nodesync.ts';
import type { Network, NodesyncProps } from './props.ts';

/** The stack that the app's context describes. It looks nothing up, so synthesis needs no credentials. */
export function createStack(app: App): Stack {
  const { stackName, ...context } = readContext(app.node.getAllContext() as Record<string, unknown>);
  const stack = new Stack(app, stackName, {
    description: 'nodesync: keeps Kubernetes nodes in step with a machine inventory',
  });
  new Nodesync(stack, 'Nodesync', propsFrom(stack, context));
  return stack;
}

function propsFrom(stack: Stack, context: Omit<Context, 'stackName'>): NodesyncProps {
  const { senders, topics = [], eventRules, eventBus, network, ...rest } = context;
  const { encryptionKey, decryptionKeys, alarmTopic, notifications, removalPolicy, ...plain } = rest;
  const key = (id: string, arn: string): IKey => Key.fromKeyArn(stack, id, arn);
  // A subscription is named after its topic's id, so the id must not depend on the order of the list.
  const topic = (arn: string): ITopic => Topic.fromTopicArn(stack, arn.split(':').slice(3).join('-'), arn);
  const bus = (id: string, text: string | undefined): IEventBus | undefined => {
    if (text === undefined) return undefined;
    return text.startsWith('arn:')
      ? EventBus.fromEventBusArn(stack, id, text)
      : EventBus.fromEventBusName(stack, id, text);
  };
  return {
    ...plain,
    senders: senders?.map((id) => (id.startsWith('arn:') ? new ArnPrincipal(id) : new AccountPrincipal(id))),
    topics: uniq(topics).map(topic),
    eventRules: eventRules?.map((rule, index) => ({ ...rule, eventBus: bus(`Bus${index}`, rule.eventBus) })),
    eventBus: bus('Bus', eventBus),
    network: network && networkFrom(stack, network),
    encryptionKey: encryptionKey === undefined ? undefined : key('Key', encryptionKey),
    decryptionKeys: decryptionKeys?.map((arn, index) => key(`Key${index}`, arn)),
    alarmTopic: alarmTopic === undefined ? undefined : Topic.fromTopicArn(stack, 'AlarmTopic', alarmTopic),
    notifications: notifications && {
      topic: Topic.fromTopicArn(stack, 'NotificationTopic', notifications.topic),
      key: notifications.key === undefined ? undefined : key('NotificationKey', notifications.key),
    },
    removalPolicy: removalPolicy === 'destroy' ? RemovalPolicy.DESTROY : undefined,
  };
}

function networkFrom(
  stack: Stack,
  { vpc, subnets, securityGroups }: NonNullable<Context['network']>,
): Network {
  const subnet = (id: string): ISubnet => {
    const imported = Subnet.fromSubnetId(stack, id, id);
    Annotations.of(imported).acknowledgeWarning(
      '@aws-cdk/aws-ec2:noSubnetRouteTableId',
      'No route is added.',
    );
    return imported;
  };
  return {
    vpc: Vpc.fromVpcAttributes(stack, 'Vpc', { vpcId: vpc, availabilityZones: [Fn.select(0, Fn.getAzs())] }),
    subnets: { subnets: uniq(subnets).map(subnet) },
    securityGroups:
      securityGroups && uniq(securityGroups).map((id) => SecurityGroup.fromSecurityGroupId(stack, id, id)),
  };
}
