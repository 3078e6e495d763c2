import { CloudFormationClient, DescribeStackResourcesCommand } from '@aws-sdk/client-cloudformation';
import { EventBridgeClient, RemoveTargetsCommand } from '@aws-sdk/client-eventbridge';
import {
  DeleteMessageCommand,
  ReceiveMessageCommand,
  SendMessageCommand,
  SQSClient,
} from '@aws-sdk/client-sqs';
import { execFile } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { credentialsFor, runDeployed } from './deployed-function.ts';
import { startIamProxy } from './iam-proxy.ts';
import { ACCOUNT, CLI_POLICIES, REGION, actionsOf, arn, readTemplate } from './iam.ts';

const run = promisify(execFile);
const readJson = async (path) => JSON.parse(await readFile(path, 'utf8'));
const queueUrl = (motoUrl, queueArn) => `${motoUrl}/${ACCOUNT}/${queueArn.split(':').pop()}`;
const selects = (pattern, value) =>
  Array.isArray(pattern)
    ? pattern.includes(value)
    : Object.entries(pattern).every(([field, part]) => selects(part, value?.[field]));

export const MOTO_FOR_CDK = {
  MOTO_IAM_LOAD_MANAGED_POLICIES: 'true',
  PYTHONPATH: resolve('test/support/moto-additions'),
  PYTHONDONTWRITEBYTECODE: '1',
};

function cdk(motoUrl, args, cwd = '.') {
  const env = {
    ...process.env,
    AWS_ENDPOINT_URL: motoUrl.replace('127.0.0.1', 'localhost'),
    AWS_ENDPOINT_URL_S3: motoUrl,
  };
  return run(resolve('node_modules/.bin/cdk'), [...args, '--no-notices'], { env, cwd });
}

export const bootstrap = (motoUrl, folder) =>
  cdk(motoUrl, ['bootstrap', `aws://${ACCOUNT}/${REGION}`], folder);

/** Runs `cdk deploy` as a user would, and returns the stack's outputs and its template. */
export async function deploy(motoUrl, folder, context) {
  const out = join(folder, context.stackName);
  const options = Object.entries(context).flatMap(([name, value]) => [
    '-c',
    `${name}=${typeof value === 'string' ? value : JSON.stringify(value)}`,
  ]);
  // A stack that moto makes from a change set has no outputs.
  await cdk(motoUrl, [
    'deploy',
    '--method=direct',
    '--require-approval=never',
    '-o',
    out,
    '-O',
    `${out}.json`,
    ...options,
  ]);
  return {
    outputs: (await readJson(`${out}.json`))[context.stackName],
    template: await readJson(join(out, `${context.stackName}.template.json`)),
  };
}

/** Plays Lambda's part for a deployed stack. Every call of a function, or of the CLI, is held to its policy. */
export async function runStack(motoUrl, folder, stackName, { outputs, template: raw }) {
  const settings = JSON.parse(outputs.NodesyncSettings);
  const template = readTemplate(raw, { table: settings.NODESYNC_TABLE, stack: stackName });
  const { StackResources } = await new CloudFormationClient({ endpoint: motoUrl }).send(
    new DescribeStackResourcesCommand({ StackName: stackName }),
  );
  const physical = (id) => StackResources.find((one) => one.LogicalResourceId === id).PhysicalResourceId;
  // moto takes a schedule for a pattern that every event matches.
  const tick = template.all('Events::Rule').find((rule) => rule.ScheduleExpression);
  await new EventBridgeClient({ endpoint: motoUrl }).send(
    new RemoveTargetsCommand({ Rule: physical(tick.id), Ids: tick.Targets.map(({ Id }) => Id) }),
  );

  const proxy = await startIamProxy(motoUrl);
  const functions = {};
  for (const name of template.functionNames) {
    const { id, Code: code } = template.fn(name);
    const physicalName = physical(id);
    functions[name] = await runDeployed({
      name,
      physicalName,
      code,
      folder: join(folder, stackName),
      motoUrl,
      proxyUrl: proxy.url,
    });
  }
  const arns = new Map([
    ...template.all('Lambda::Function').map(({ id }) => [id, arn('lambda', `function:${physical(id)}`)]),
    ...template.all('Events::Rule').map(({ id }) => [id, arn('events', `rule/${physical(id)}`)]),
  ]);
  for (const caller of [...template.functionNames, ...Object.keys(CLI_POLICIES)])
    proxy.policies[caller] = JSON.parse(
      JSON.stringify(template.statementsOf(caller)),
      (_, value) => arns.get(value) ?? value,
    );
  const started = [];
  /** Waits for the invocations that functions have started. */
  const settle = () => Promise.all(started.splice(0));
  proxy.answers['lambda:InvokeFunction'] = async (ask, payload, { resource, headers }) => {
    if (headers['x-amz-invocation-type'] === 'DryRun') return { status: 204, headers: {}, body: '' };
    const name = template.functionNames.find((one) => arns.get(template.fn(one).id) === resource);
    if (headers['x-amz-invocation-type'] === 'Event') {
      started.push(functions[name].invoke(JSON.parse(payload)));
      return { status: 202, headers: {}, body: '' };
    }
    return {
      status: 200,
      headers: {},
      body: JSON.stringify((await functions[name].invoke(JSON.parse(payload))) ?? null),
    };
  };

  /** The functions whose trigger is off. */
  const stopped = new Set();
  const mappings = Object.keys(functions).flatMap((name) =>
    template
      .all('Lambda::EventSourceMapping')
      .filter(({ FunctionName }) => FunctionName === template.fn(name).id)
      .map((mapping) => ({ name, poll: poller(name, functions[name], mapping, motoUrl, proxy.url) })),
  );
  /** Delivers messages until both queues are quiet, and returns how many of them failed. */
  async function drain() {
    const batches = [];
    for (const { name, poll } of mappings) if (!stopped.has(name)) batches.push(await poll());
    const failed = batches.reduce((sum, batch) => sum + batch.failed, 0);
    return batches.some(({ size }) => size > 0) ? failed + (await drain()) : failed;
  }

  /** Some commands wait for a pass, so messages are delivered for as long as one runs. */
  async function cliAs(caller, ...args) {
    const env = { ...process.env, ...credentialsFor(caller, proxy.url) };
    const command = run(process.execPath, ['dist/cli/nodesync.mjs', ...args, '--stack', stackName], { env });
    const ended = command.catch((failure) => failure);
    while (!(await Promise.race([ended, sleep(200)]))) await drain();
    const { code = 0, stdout, stderr } = await ended;
    if (code > 1) throw new Error(`nodesync ${args.join(' ')}: ${stderr}`);
    return { code, stdout };
  }

  /** Sends the event wherever the stack's rules lead it. */
  async function publish(event) {
    const rules = template
      .all('Events::Rule')
      .filter(({ EventPattern }) => EventPattern && selects(EventPattern, event));
    for (const { Arn } of rules.flatMap(({ Targets }) => Targets)) {
      const message = { QueueUrl: queueUrl(motoUrl, Arn), MessageBody: JSON.stringify(event) };
      await new SQSClient({ endpoint: motoUrl }).send(new SendMessageCommand(message));
    }
  }

  const stop = () => [proxy, ...Object.values(functions)].forEach((part) => part.stop());
  return {
    outputs,
    settings,
    template,
    proxy,
    functions,
    drain,
    publish,
    stopped,
    physical,
    cliAs,
    cli: (...args) => cliAs('operator', ...args),
    stop,
    settle,
    /** One tick of the watch, with the invocations that it starts. */
    watch: () => functions.watch.invoke({}).then(settle),
    tick: () => functions.sweep.invoke({}),
  };
}

/** Lambda reads a queue with the function's role, so these calls go through the proxy too. */
function poller(name, fn, { EventSourceArn, BatchSize }, motoUrl, endpoint) {
  const credentials = { accessKeyId: name, secretAccessKey: 'test' };
  const sqs = new SQSClient({ endpoint, credentials, useQueueUrlAsEndpoint: false });
  const QueueUrl = queueUrl(motoUrl, EventSourceArn);
  const everything = { MessageSystemAttributeNames: ['All'], MessageAttributeNames: ['All'] };
  return async () => {
    const { Messages = [] } = await sqs.send(
      new ReceiveMessageCommand({ QueueUrl, MaxNumberOfMessages: BatchSize, ...everything }),
    );
    if (Messages.length === 0) return { size: 0, failed: 0 };
    const { batchItemFailures } = await fn.invoke({ Records: Messages.map(asRecord) });
    const failed = batchItemFailures.map(({ itemIdentifier }) => itemIdentifier);
    for (const { ReceiptHandle } of Messages.filter(({ MessageId }) => !failed.includes(MessageId)))
      await sqs.send(new DeleteMessageCommand({ QueueUrl, ReceiptHandle }));
    return { size: Messages.length, failed: failed.length };
  };
}

const asRecord = ({ MessageId, ReceiptHandle, Body, Attributes, MessageAttributes = {} }) => ({
  messageId: MessageId,
  receiptHandle: ReceiptHandle,
  body: Body,
  attributes: Attributes,
  messageAttributes: Object.fromEntries(
    Object.entries(MessageAttributes).map(([name, { StringValue }]) => [name, { stringValue: StringValue }]),
  ),
});

/** Takes actions out of a caller's policy, until the function that it returns is called. */
export function withhold({ proxy: { policies } }, caller, ...actions) {
  const whole = policies[caller];
  policies[caller] = whole.map((one) => ({
    ...one,
    Action: [one.Action].flat().filter((kept) => !actions.includes(kept)),
  }));
  return () => void (policies[caller] = whole);
}

/** The actions of a caller's policy that no call has needed. Functions that share a role count as one. */
export function unusedActions({ proxy: { calls, policies }, template }, caller) {
  const roleOf = (name) => template.fn(name)?.Role ?? name;
  const used = calls.filter((call) => roleOf(call.caller) === roleOf(caller)).map(({ action }) => action);
  return actionsOf(policies[caller]).filter((action) => !used.includes(action));
}
