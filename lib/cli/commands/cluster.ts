import { Command } from 'commander';
import { setTimeout as sleep } from 'node:timers/promises';
import pMap from 'p-map';
import type { Deployment } from '../../aws/deployment.ts';
import { KubeconfigFile } from '../../clusters/kubeconfig-file.ts';
import type { Endpoint } from '../../kubernetes/endpoint.ts';
import { connectionId, parseEksArn } from '../../model/api/connection.ts';
import type { CheckResult } from '../../model/stored/status.ts';
import { chooseClusters, requestPasses } from '../../operations/control.ts';
import { joinSteps, leaveSteps, type Step } from '../../operations/join-leave.ts';
import { MINUTE, isoTime } from '../../util/duration.ts';
import { InputError } from '../../util/problem.ts';
import { didYouMean, printable, quote } from '../../util/text.ts';
import { findDeployment } from '../deployment.ts';
import { EXIT } from '../exit.ts';
import * as option from '../options.ts';
import { note, paint, print, printJson, printLines, table } from '../output/terminal.ts';

type Options = option.Options & {
  context?: string;
  dryRun?: boolean;
  labelsOnly?: boolean;
  eks?: string;
  server?: string;
};

const TINTS = { ok: 'green', warning: 'yellow', error: 'red' } as const;
const NO_ANSWER: CheckResult['findings'] = [
  { result: 'error', message: 'the reconcile function did not answer within 3m; see its log' },
];

async function carryOut(steps: Step[], { dryRun }: Options): Promise<void> {
  for (const { description, run } of steps) {
    if (dryRun) print(printable(`would ${description}`));
    else await run().then(() => note(description));
  }
}

async function check(deployment: Deployment, names: string[], output: Options['output']): Promise<void> {
  const requests = await requestPasses(deployment, names, ({ requests }) => ({ checkRequest: requests }));
  const giveUpAt = Date.now() + 3 * MINUTE;
  const answer = async (name: string): Promise<{ name: string; findings: CheckResult['findings'] }> => {
    for (;;) {
      const result = await deployment.clusters.check(name);
      if (result && result.request >= (requests.get(name) ?? 0)) return { name, findings: result.findings };
      if (Date.now() > giveUpAt) return { name, findings: NO_ANSWER };
      await sleep(250);
    }
  };
  const clusters = await pMap(names, answer, { concurrency: 16 });
  if (clusters.some(({ findings }) => findings.some(({ result }) => result === 'error')))
    process.exitCode = EXIT.unfinished;
  if (output === 'json') return printJson({ clusters });
  for (const { name, findings } of clusters) {
    print(
      paint('bold', printable(name)),
      ...findings.map(
        ({ result, message }) => `  ${paint(TINTS[result], result.padEnd(7))} ${printable(message)}`,
      ),
    );
  }
}

async function adminEndpoint(context: string, path: string | undefined): Promise<Endpoint> {
  const kubeconfig = await KubeconfigFile.load(path);
  const endpoint = await kubeconfig.endpoint(context);
  if (endpoint) return endpoint;
  throw new InputError(
    `the kubeconfig has no context ${quote(context)}${didYouMean(context, kubeconfig.contexts)}; --context names the admin context`,
  );
}

async function join(name: string, options: Options): Promise<void> {
  if (!/^[A-Za-z0-9][\w.-]{0,99}$/.test(name))
    throw new InputError("a cluster's name takes up to 100 letters, digits, dots, dashes and underscores");
  const { context = name, server, labelsOnly } = options;
  // `aws eks update-kubeconfig` names its contexts by ARN.
  const eksArn = options.eks ?? (parseEksArn(context) && context);
  if (eksArn !== undefined && !parseEksArn(eksArn))
    throw new InputError(`${quote(eksArn)} is not the ARN of an EKS cluster`);
  if (server !== undefined && !/^https:\/\/./.test(server))
    throw new InputError('--server must start with https://');

  const admin = await adminEndpoint(context, options.kubeconfig);
  const deployment = await findDeployment(options);
  await carryOut(joinSteps(deployment, { name, admin, eksArn, server, withKubelet: !labelsOnly }), options);
  if (!options.dryRun) await check(deployment, [name], options.output);
}

async function leave(name: string, options: Options): Promise<void> {
  const deployment = await findDeployment(options);
  const admin = await adminEndpoint(options.context ?? name, options.kubeconfig).catch((thrown: unknown) => {
    if (options.context ?? options.kubeconfig) throw thrown;
    note(
      `warning: no admin context is named ${name}, so its roles stay in the cluster; --context removes them too`,
    );
    return undefined;
  });
  for (const entry of await chooseClusters(deployment, name))
    await carryOut(leaveSteps(deployment, entry, admin), options);
  if (!options.dryRun)
    print(
      printable(
        `${name} has left. Its nodes keep their values; \`nodesync release --take-over\` puts them back.`,
      ),
    );
}

async function list(options: Options): Promise<void> {
  const clusters = (await chooseClusters(await findDeployment(options), undefined)).map(
    ({ name, binding, status }) => ({
      name,
      connection: binding?.connection ? connectionId(binding.connection) : null,
      rivals: binding?.rivals ?? [],
      fault: status.failure?.fault ?? null,
      credentialsExpire:
        status.credentialsExpireAt === undefined ? null : isoTime(status.credentialsExpireAt),
    }),
  );
  if (options.output === 'json') return printJson({ clusters });
  const rows = clusters.map(({ name, connection, rivals, fault, credentialsExpire }) =>
    [name, fault ?? 'ok', credentialsExpire ?? '-', [connection ?? '-', ...rivals].join(', or ')].map(
      printable,
    ),
  );
  printLines(table([['CLUSTER', 'STATE', 'CREDENTIALS EXPIRE', 'CONNECTION'], ...rows]));
}

export const command = new Command('cluster')
  .summary('add, remove, list and check clusters')
  .description("Manages a deployment's clusters.");

const subcommand = (name: string, description: string): Command =>
  command.command(name).description(description).addOption(option.stack()).addOption(option.output());

const asAdmin = (name: string, description: string): Command =>
  subcommand(name, description)
    .addOption(option.kubeconfig())
    .option('--context <name>', "an admin context (default: the cluster's name)")
    .option('--dry-run', 'show the steps, and change nothing');

asAdmin('join <name>', 'give the deployment the narrowest access to a cluster, and prove that it works')
  .option('--labels-only', 'grant nothing that only kubelet configuration needs')
  .option('--eks <arn>', 'use IAM and an access entry, with no stored secret')
  .option('--server <url>', "the API server's address for the functions, if it is not the context's")
  .addHelpText(
    'after',
    option.examples(
      'cluster join edge-fra --context admin@edge-fra',
      'cluster join prod --context arn:aws:eks:eu-central-1:111122223333:cluster/prod',
    ),
  )
  .action(join);
asAdmin('leave <name>', 'take that access away, and leave the nodes as they are').action(leave);
subcommand('list', 'show each cluster with its connection').action(list);
subcommand('check [name]', 'test the route, credentials and permissions from inside the deployment').action(
  async (name: string | undefined, options: Options) => {
    const deployment = await findDeployment(options);
    await check(
      deployment,
      (await chooseClusters(deployment, name)).map((cluster) => cluster.name),
      options.output,
    );
  },
);
