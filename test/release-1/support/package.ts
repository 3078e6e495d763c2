// What the built package offers to a CDK app, and what CloudFormation knows its resources by.
import { readFileSync, readdirSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join, resolve } from 'node:path';
import { newFolder } from '../../support/cli.ts';

const require = createRequire(import.meta.url);
const cdk = require('aws-cdk-lib');
const built = require(resolve('dist/index.cjs'));

const arn = (service, name) => `arn:aws:${service}:us-east-1:111122223333:${name}`;

/** A change to one of these replaces the resource, as a new logical id does. */
const IDENTIFYING = [
  'QueueName',
  'FifoQueue',
  'TableName',
  'KeySchema',
  'AttributeDefinitions',
  'FunctionName',
];

function everyOption(stack) {
  const { aws_ec2: ec2, aws_events: events, aws_iam: iam, aws_kms: kms, aws_sns: sns } = cdk;
  const key = (id) => kms.Key.fromKeyArn(stack, id, arn('kms', `key/${id}`));
  const topic = (id) => sns.Topic.fromTopicArn(stack, id, arn('sns', id));
  const bus = (id) => events.EventBus.fromEventBusName(stack, id, id);
  const vpc = ec2.Vpc.fromVpcAttributes(stack, 'Vpc', { vpcId: 'vpc-1', availabilityZones: ['us-east-1a'] });
  const roleArn = 'arn:aws:iam::210987654321:role/nodesync';
  return {
    name: 'prod',
    clusterSources: [
      { type: 'eks', names: ['shop'], tags: { team: 'search' }, regions: ['eu-west-1'], roleArn },
      { type: 'secrets', names: ['edge/fra'], prefix: 'edge/', tags: { kind: 'kubeconfig' } },
      {
        type: 'management',
        connection: 'hub',
        convention: 'cluster-api',
        namespace: 'n',
        label: 'l',
        key: 'k',
      },
    ],
    clusterConnections: ['direct', arn('eks', 'cluster/direct')],
    inventory: { secrets: ['netbox-token'], objects: ['s3://cmdb/exports/*'], ec2: true },
    senders: [new iam.AccountPrincipal('210987654321')],
    topics: [topic('machines')],
    eventRules: [{ pattern: { source: ['cmdb'] }, eventBus: bus('inventory') }],
    webhook: 'netbox-hook',
    eventBus: bus('platform'),
    network: { vpc, subnets: { subnets: [ec2.Subnet.fromSubnetId(stack, 'Subnet', 'subnet-1')] } },
    encryptionKey: key('own'),
    decryptionKeys: [key('theirs')],
    alarmTopic: topic('pager'),
    runbookUrl: 'https://wiki.example.com/nodesync',
    concurrency: { ingest: 5, reconcile: 7, webhook: 3 },
    logRetention: 90,
    removalPolicy: cdk.RemovalPolicy.DESTROY,
  };
}

function synthesize(title, optionsFor) {
  const app = new cdk.App({ outdir: newFolder(), builtinCloudFormationValidation: false });
  const stack = new cdk.Stack(app, 'nodesync');
  const construct = new built.Nodesync(stack, 'Nodesync', optionsFor(stack));
  const { Resources, Outputs } = app.synth().getStackByName('nodesync').template;
  const resources = Object.entries(Resources).map(([id, { Type, DeletionPolicy, Properties = {} }]) => {
    const identifying = Object.entries(Properties).filter(([name]) => IDENTIFYING.includes(name));
    return [`${title}: resource ${id}`, { Type, DeletionPolicy, ...Object.fromEntries(identifying) }];
  });
  // An older CLI finds the deployment by the names in the settings.
  const outputs = Object.entries(Outputs).map(([id, { Value }]) => [
    `${title}: output ${id}`,
    id === 'NodesyncSettings' ? flags(JSON.stringify(Value).match(/NODESYNC_\w+/g)) : Value,
  ]);
  const members = flags(Object.keys(construct).filter((name) => construct[name] !== undefined));
  return Object.fromEntries([...resources, ...outputs, [`${title}: members`, members]]);
}

const flags = (names) => Object.fromEntries(names.map((name) => [name, true]));

/** Each declared type's fields, and whether a caller may leave them out. */
function declarations() {
  const files = readdirSync('dist/types', { recursive: true }).filter((name) => name.endsWith('.d.ts'));
  const text = files.map((name) => readFileSync(join('dist/types', name), 'utf8')).join('\n');
  const types = [...text.matchAll(/^export (?:interface|declare class) (\w+).*\{$([^]*?)^\}/gm)];
  const fieldsOf = (body) =>
    [...body.matchAll(/^ {4}(?:readonly )?(\w+)(\?)?[:(]/gm)].map(([, name, mark]) => [
      name,
      mark ? { optional: true } : {},
    ]);
  return Object.fromEntries(
    types.map(([, name, body]) => [`type ${name}`, Object.fromEntries(fieldsOf(body))]),
  );
}

export function describePackage() {
  const { name, bin, main, types, exports } = JSON.parse(readFileSync('package.json', 'utf8'));
  return {
    'package.json': { name, bin, main, types, exports },
    exports: flags(Object.keys(built)),
    functions: flags(readdirSync('dist/functions')),
    ...declarations(),
    ...synthesize('defaults', () => undefined),
    ...synthesize('every option', everyOption),
  };
}
