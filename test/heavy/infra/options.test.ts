import { App, NestedStack, Stack } from 'aws-cdk-lib';
import { Template } from 'aws-cdk-lib/assertions';
import { Vpc } from 'aws-cdk-lib/aws-ec2';
import { EventBus } from 'aws-cdk-lib/aws-events';
import { AnyPrincipal, Role } from 'aws-cdk-lib/aws-iam';
import { Key } from 'aws-cdk-lib/aws-kms';
import { Secret } from 'aws-cdk-lib/aws-secretsmanager';
import { Topic } from 'aws-cdk-lib/aws-sns';
import { readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { contextSchema, readContext } from '../../../infra/context.ts';
import { Nodesync } from '../../../infra/index.ts';
import { EVERY_OPTION, stackFor, templateOf } from './support.ts';

describe('context', () => {
  it('means the same from the command line as from cdk.json', () => {
    const typed = Object.entries(EVERY_OPTION).map(([name, value]) => [
      name,
      typeof value === 'string' ? value : JSON.stringify(value),
    ]);
    expect(readContext(Object.fromEntries(typed))).toEqual(EVERY_OPTION);
  });

  it.each([
    [{ webhok: 'x' }, 'webhok: unknown field; did you mean'],
    [{ webhook: '' }, "webhook: expected a secret's name or ARN"],
    [{ webhook: true }, 'webhook: expected text'],
    [{ stackName: 'my_stack' }, 'stackName: expected a letter'],
    [{ clusterSources: '[{type: eks}]' }, 'clusterSources: is not valid JSON'],
    [{ clusterSources: [{ type: 'kubeconfig', path: '/x' }] }, 'type is eks, secrets or management'],
    [{ clusterSources: [{ type: 'eks' }] }, 'clusterSources[0]: needs names, tags or a roleArn'],
    [{ clusterSources: [{ type: 'secrets', tags: {} }] }, 'empty tags would match every secret'],
    [{ clusterSources: [{ type: 'secrets', prefix: '*' }] }, 'clusterSources[0].prefix: expected the start'],
    [{ clusterConnections: ['*'] }, "clusterConnections[0]: expected an EKS cluster's ARN"],
    [{ inventory: { objects: ['cmdb/all.csv'] } }, 'inventory.objects[0]: expected s3://bucket/key'],
    [{ senders: ['*'] }, "senders[0]: expected an account's id"],
    [{ encryptionKey: 'alias/mine' }, "encryptionKey: expected a KMS key's ARN"],
    [{ network: { vpc: 'vpc-1' } }, 'network.subnets: is required'],
    [{ concurrency: { reconcile: 1 } }, 'concurrency.reconcile: must be at least 2'],
    [{ logRetention: '10' }, 'logRetention: expected a number of days that CloudWatch allows: 1, 3'],
    [
      { eventRules: [{ pattern: { source: 'cmdb' } }] },
      'eventRules[0].pattern.source: expected a list or a map',
    ],
    [{ clusterSources: [{ type: 'eks', names: Array(400).fill('cluster-name') }] }, 'do not fit'],
  ])('refuses bad value %#, naming the cause', (context, message) => {
    expect(() => stackFor(context)).toThrow(message);
  });

  it('has every option in the manual and in these tests', () => {
    const manual = readFileSync('docs/deploying.md', 'utf8');
    const options = Object.keys(contextSchema.shape);
    expect(options.filter((name) => !manual.includes(`| \`${name}\``))).toEqual([]);
    expect(Object.keys(EVERY_OPTION).sort()).toEqual(options.sort());
  });
});

describe("in the user's own app", () => {
  const newStack = () => new Stack(new App(), 'Platform');

  it('takes resources of the same stack without a circular reference', () => {
    const stack = newStack();
    const [hook, hub] = [new Secret(stack, 'Hook'), new Secret(stack, 'Hub')];
    const nodesync = new Nodesync(stack, 'Nodesync', {
      webhook: hook.secretArn,
      clusterSources: [{ type: 'management', connection: hub.secretArn }],
      network: { vpc: new Vpc(stack, 'Vpc') },
      encryptionKey: new Key(stack, 'Key'),
      topics: [new Topic(stack, 'Topic')],
      inventory: { ec2: true },
    });
    nodesync.grantSend(new Role(stack, 'Producer', { assumedBy: new AnyPrincipal() }));

    const template = templateOf(stack);
    const [hookId, hubId] = template.all('SecretsManager::Secret').map(({ id }) => id);
    expect(template.may('webhook', 'secretsmanager:GetSecretValue', hookId)).toBe(true);
    expect(template.may('sweep', 'secretsmanager:GetSecretValue', hubId)).toBe(true);
    expect(JSON.parse(template.output('NodesyncSettings')).NODESYNC_CLUSTER_SOURCES).toContain(hubId);
    const producer = template.all('IAM::Policy').find(({ id }) => id.startsWith('Producer'));
    expect(producer.PolicyDocument.Statement[0].Action).toBe('sqs:SendMessage');
  });

  it('refuses a rule on a bus of another account or region, at the latest when it is deployed', () => {
    const arn = 'arn:aws:events:eu-west-1:210987654321:event-bus/default';
    function withRule(env?) {
      const stack = new Stack(new App(), 'Platform', { env });
      const eventRules = [
        { pattern: { source: ['cmdb'] }, eventBus: EventBus.fromEventBusArn(stack, 'Bus', arn) },
      ];
      new Nodesync(stack, 'Nodesync', { eventRules });
      return stack;
    }
    expect(() => withRule({ account: '111122223333', region: 'eu-west-1' })).toThrow('forward its events');
    expect(() => withRule({ account: '210987654321', region: 'us-east-1' })).toThrow('forward its events');
    expect(() => withRule({ account: '210987654321', region: 'eu-west-1' })).not.toThrow();
    const assertions = Object.values(Template.fromStack(withRule()).toJSON().Rules).flatMap(
      (rule) => rule.Assertions,
    );
    expect(assertions.map(({ Assert }) => Assert['Fn::Equals']).filter(Boolean)).toEqual([
      [{ Ref: 'AWS::AccountId' }, '210987654321'],
      [{ Ref: 'AWS::Region' }, 'eu-west-1'],
    ]);
  });

  it('refuses a kubeconfig file, a second deployment in one stack, and a name that is not known', () => {
    const clusterSources = [{ type: 'kubeconfig', path: '/x' }];
    expect(() => new Nodesync(newStack(), 'A', { clusterSources })).toThrow('eks, secrets or management');
    const stack = newStack();
    new Nodesync(stack, 'A');
    expect(() => new Nodesync(stack, 'B', { name: 'b' })).toThrow('only one Nodesync');
    expect(() => new Nodesync(new NestedStack(newStack(), 'Nested'), 'A')).toThrow('needs a `name`');
  });
});
