// As much of IAM's policy language as the stack uses. Anything else throws, so that it cannot pass unjudged.

const listOf = (value) => [value].flat();
const like = (pattern, text) =>
  new RegExp(
    `^${pattern
      .replace(/[.+^${}()|[\]\\]/g, '\\$&')
      .replaceAll('*', '.*')
      .replaceAll('?', '.')}$`,
  ).test(text);
const likeAny = (patterns, text) => text !== undefined && listOf(patterns).some((one) => like(one, text));

const OPERATORS = {
  StringEquals: (wanted, value) => listOf(wanted).includes(value),
  StringLike: likeAny,
  'ForAllValues:StringLike': (wanted, values = []) => values.every((value) => likeAny(wanted, value)),
  Null: (wanted, value) => String(value === undefined) === wanted,
};

function applies(
  { Effect, Action, Resource, Condition = {}, Sid, ...others },
  { action, resource, context },
) {
  if (Object.keys(others).length > 0) throw new Error(`cannot judge ${Object.keys(others)}`);
  const holds = ([operator, tests]) =>
    Object.entries(tests).every(([key, wanted]) => OPERATORS[operator](wanted, context?.[key]));
  return likeAny(Action, action) && likeAny(Resource, resource) && Object.entries(Condition).every(holds);
}

export function isAllowed(statements, request) {
  const effects = statements.filter((statement) => applies(statement, request)).map(({ Effect }) => Effect);
  return effects.includes('Allow') && !effects.includes('Deny');
}

export const actionsOf = (statements) =>
  [...new Set(statements.flatMap(({ Effect, Action }) => (Effect === 'Allow' ? Action : [])))].sort();

export const ACCOUNT = '123456789012';
export const REGION = 'us-east-1';
export const arn = (service, resource, region = REGION) =>
  `arn:aws:${service}:${region}:${ACCOUNT}:${resource}`;

/** Those who use the CLI, each with the start of their policy's logical id. */
export const CLI_POLICIES = {
  operator: 'NodesyncOperator',
  reader: 'NodesyncReadOnly',
  pusher: 'NodesyncPush',
};

/** Reads a template as CloudFormation would in the test account, where the table has the given name. */
export function readTemplate({ Resources, Outputs }, { table = 'table', stack = 'stack' } = {}) {
  const pseudo = {
    'AWS::AccountId': ACCOUNT,
    'AWS::Region': REGION,
    'AWS::Partition': 'aws',
    'AWS::StackId': arn('cloudformation', `stack/${stack}/id`),
  };
  const refer = (id, isArn) => {
    const { Type, Properties } = Resources[id] ?? {};
    if (Type === 'AWS::DynamoDB::Table') return isArn ? arn('dynamodb', `table/${table}`) : table;
    if (Type !== 'AWS::SQS::Queue') return pseudo[id] ?? id;
    const name = Properties.QueueName;
    return isArn ? arn('sqs', name) : `https://sqs.${REGION}.amazonaws.com/${ACCOUNT}/${name}`;
  };
  const resolve = (key, value) => {
    if (value?.Ref) return refer(value.Ref, false);
    if (value?.['Fn::GetAtt']) return refer(value['Fn::GetAtt'][0], true);
    return value?.['Fn::Join'] ? value['Fn::Join'][1].join(value['Fn::Join'][0]) : value;
  };
  const [resources, outputs] = JSON.parse(JSON.stringify([Resources, Outputs]), resolve);

  const all = (type) =>
    Object.entries(resources)
      .filter(([, { Type }]) => Type === `AWS::${type}`)
      .map(([id, { Properties, DeletionPolicy }]) => ({ id, DeletionPolicy, ...Properties }));
  const fn = (name) => all('Lambda::Function').find(({ Description }) => Description === `nodesync ${name}`);
  const statementsOf = (name) =>
    [...all('IAM::Policy'), ...all('IAM::ManagedPolicy')]
      .filter(({ id, Roles }) =>
        name in CLI_POLICIES ? id.startsWith(CLI_POLICIES[name]) : Roles?.includes(fn(name).Role),
      )
      .flatMap(({ PolicyDocument }) => PolicyDocument.Statement);
  const functionNames = all('Lambda::Function').map(({ Description }) => Description.split(' ')[1]);
  const may = (name, action, resource, context?) =>
    isAllowed(statementsOf(name), { action, resource, context });
  return { all, fn, functionNames, statementsOf, may, output: (key) => outputs[key]?.Value };
}
