// Says which action on which resource an AWS request is, as the Service Authorization Reference has it.
import { DescribeSecretCommand, SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import { arn } from './iam.ts';

const SERVICES = {
  sqs: ({ operation, input, region }) => ({
    operation: operation.replace(/Batch$/, ''),
    resource: arn('sqs', input.QueueUrl.split('/').pop(), region),
  }),
  dynamodb({ operation, input, region }) {
    if (operation === 'ListTables') return { resource: '*' };
    const [table, { Keys = [input.Key ?? input.Item] } = {}] = Object.entries(
      input.RequestItems ?? {},
    )[0] ?? [input.TableName];
    const partitions = Keys.map((key) => (key?.pk ?? input.ExpressionAttributeValues[':pk']).S);
    return {
      resource: arn('dynamodb', `table/${table}`, region),
      context: { 'dynamodb:LeadingKeys': partitions },
    };
  },
  async secretsmanager({ operation, input, region }, endpoint) {
    if (operation === 'ListSecrets') return { resource: '*' };
    const SecretId = input.SecretId ?? input.Name;
    const { ARN, Tags = [] } = await new SecretsManagerClient({ endpoint, region })
      .send(new DescribeSecretCommand({ SecretId }))
      .catch(() => ({ ARN: arn('secretsmanager', `secret:${SecretId}-AbCdEf`, region) }));
    const tags = Tags.map(({ Key, Value }) => [`secretsmanager:ResourceTag/${Key}`, Value]);
    return { resource: ARN, context: Object.fromEntries(tags) };
  },
  events({ operation, input: { Name, EventBusName, Entries: [entry] = [] }, region }) {
    if (operation === 'DescribeRule')
      return {
        resource: arn(
          'events',
          `rule/${EventBusName === 'default' ? '' : `${EventBusName}/`}${Name}`,
          region,
        ),
      };
    return {
      resource: (Name ?? entry.EventBusName).replace(/^(?!arn:)/, arn('events', 'event-bus/', region)),
      context: { 'events:source': entry?.Source },
    };
  },
  monitoring: ({ input: { AlarmName, AlarmNames = [AlarmName] }, operation, region }) => ({
    prefix: 'cloudwatch',
    resource: operation === 'GetMetricData' ? '*' : arn('cloudwatch', `alarm:${AlarmNames.at(-1)}`, region),
  }),
  sns: ({ input }) => ({ resource: input.TopicArn }),
  ec2: () => ({ resource: '*' }),
  sts: ({ input }) => ({ resource: input.RoleArn }),
  cloudformation: ({ input, region }) => ({
    resource: arn('cloudformation', `stack/${input.StackName}/id`, region),
  }),
  s3: ({ method, path }) => ({
    operation: { GET: 'GetObject' }[method],
    resource: `arn:aws:s3:::${path.slice(1)}`,
  }),
  eks({ method, path, region }) {
    const [, name, entries] = /^\/clusters\/?([^/]*)(\/access-entries)?$/.exec(method === 'GET' ? path : '');
    return name
      ? {
          operation: entries ? 'ListAccessEntries' : 'DescribeCluster',
          resource: arn('eks', `cluster/${name}`, region),
        }
      : { operation: 'ListClusters', resource: '*' };
  },
  lambda({ path, region }) {
    if (/\/account-settings\/?$/.test(path)) return { operation: 'GetAccountSettings', resource: '*' };
    if (/\/event-source-mappings\/?$/.test(path))
      return { operation: 'ListEventSourceMappings', resource: '*' };
    const [, name] = /\/functions\/([^/]+)\/invocations$/.exec(path);
    return { operation: 'InvokeFunction', resource: arn('lambda', `function:${name}`, region) };
  },
};

/** The caller is the request's access key. A request that is not known here throws. */
export async function describeRequest({ method, url, headers }, body, endpoint) {
  const [, caller, region, service] = /Credential=([^/]+)\/\d+\/([^/]+)\/([^/]+)/.exec(headers.authorization);
  const target = headers['x-amz-target'];
  const input = target ? JSON.parse(body) : Object.fromEntries(new URLSearchParams(String(body)));
  const named = target?.split('.').pop() ?? input.Action;
  const path = decodeURIComponent(url.split('?')[0]);
  const request = { operation: named, input, region, method, path };
  const {
    prefix = service,
    operation = named,
    resource,
    context,
  } = await SERVICES[service](request, endpoint);
  return { caller, action: `${prefix}:${operation}`, resource, context, input, url, headers };
}
