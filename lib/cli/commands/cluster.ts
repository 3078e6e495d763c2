import { Command, Option } from 'commander';
import { isDenied } from '../../aws/client-config.ts';
import type { Deployment } from '../../aws/deployment.ts';
import type { ClusterCredentials } from '../../clusters/eks-admin.ts';
import { KubeconfigFile } from '../../clusters/kubeconfig-file.ts';
import type { Endpoint } from '../../kubernetes/endpoint.ts';
import { manifestsYaml } from '../../kubernetes/manifests/index.ts';
import { connectionId, parseEksArn } from '../../model/api/connection.ts';
import { chooseClusters } from '../../operations/control.ts';
import { awaitEksAccess, checkClusters, hasFailed, type Checked } from '../../operations/joining/check.ts';
import { eksHostOf } from '../../operations/joining/eks-cluster.ts';
import { creationsOf, planJoin, type Creations, type JoinRequest } from '../../operations/joining/join.ts';
import { planLeave } from '../../operations/joining/leave.ts';
import type { Procedure } from '../../operations/joining/steps.ts';
import { MINUTE, isoTime } from '../../util/duration.ts';
import { InputError, messageOf } from '../../util/problem.ts';
import { didYouMean, printable, quote } from '../../util/text.ts';
import { findDeployment } from '../deployment.ts';
import { EXIT } from '../exit.ts';
import * as option from '../options.ts';
import { findingLines } from '../output/findings.ts';
import { note, print, printJson, printLines, table } from '../output/terminal.ts';

type Options = option.Options &
  ClusterCredentials & {
    context?: string;
    dryRun?: boolean;
    print?: boolean;
    labelsOnly?: boolean;
    eks?: string;
    token?: boolean;
    replaceEntry?: boolean;
    server?: string;
    timeout?: number;
  };

async function carryOut(planning: Promise<Procedure>, { dryRun }: Options): Promise<void> {
  try {
    const { steps, notes } = await planning;
    for (const { description, run } of steps) {
      if (dryRun) print(printable(`would ${description}`));
      else await run().then(() => note(description));
    }
    for (const text of notes) note(`note: ${text}`);
  } catch (thrown) {
    if (!isDenied(thrown)) throw thrown;
    throw new InputError(
      `${messageOf(thrown)}\ndocs/clusters.md lists the AWS permissions that this needs. Once you have them, run it again.`,
    );
  }
}

function showChecks(clusters: Checked[], output: Options['output']): void {
  if (clusters.some(hasFailed)) process.exitCode = EXIT.unfinished;
  if (output === 'json') return printJson({ clusters });
  for (const { name, findings } of clusters) printLines(findingLines(name, findings));
}

async function adminContext(context: string, path?: string): Promise<{ admin: Endpoint; cluster: string }> {
  const kubeconfig = await KubeconfigFile.load(path);
  const admin = await kubeconfig.endpoint(context);
  if (admin) return { admin, cluster: kubeconfig.clusterOf(context) ?? '' };
  throw new InputError(
    `the kubeconfig has no context ${quote(context)}${didYouMean(context, kubeconfig.contexts)}; --context names the admin context`,
  );
}

function joinRequest(name: string, options: Options): JoinRequest {
  if (!/^[A-Za-z0-9][\w.-]{0,99}$/.test(name))
    throw new InputError("a cluster's name takes up to 100 letters, digits, dots, dashes and underscores");
  const { context = name, server, labelsOnly, replaceEntry, clusterProfile, clusterRole } = options;
  // `aws eks update-kubeconfig` names its contexts by ARN.
  const eksArn = options.token ? undefined : (options.eks ?? (parseEksArn(context) && context));
  if (eksArn !== undefined && !parseEksArn(eksArn))
    throw new InputError(`${quote(eksArn)} is not the ARN of an EKS cluster`);
  if (eksArn === undefined && (replaceEntry ?? clusterProfile ?? clusterRole))
    throw new InputError(
      '--replace-entry, --cluster-profile and --cluster-role are for EKS; pass --eks ARN too',
    );
  if (server !== undefined && !/^https:\/\/./.test(server))
    throw new InputError('--server must start with https://');
  return { name, eksArn, server, replaceEntry, clusterProfile, clusterRole, withKubelet: !labelsOnly };
}

/** A cluster that has a stored token already may go on renewing it. */
async function refuseTokenForEks(
  { clusters }: Deployment,
  name: string,
  kubeconfigName: string,
): Promise<void> {
  const arn = parseEksArn(kubeconfigName) ? kubeconfigName : 'ARN';
  const problem =
    'this is an EKS cluster, whose certificate authority EKS replaces by itself, so a stored kubeconfig stops working some day; ' +
    `pass --eks ${arn}, or --token to store one anyway`;
  if ((await clusters.get(name)).binding?.connection?.type !== 'secret') throw new InputError(problem);
  note(`warning: ${problem}`);
}

function nextSteps(creations: Creations): string[] {
  if ('accessEntry' in creations) {
    const { cluster, accessEntry, tags } = creations;
    return [
      `Then give ${cluster}`,
      `  an access entry for ${accessEntry.principalArn} with the group ${accessEntry.kubernetesGroups.join()},`,
      ...Object.entries(tags).map(([key, value]) => `  the tag ${key}=${value}`),
      'The sweep finds it within a minute.',
    ];
  }
  return creations.secret === undefined
    ? [
        'They are for `nodesync dev`, which logs in with its kubeconfig and needs nothing in AWS.',
        'Print them again with --stack NAME before you commit them for a stack.',
      ]
    : [
        `Then store a kubeconfig in the Secrets Manager secret ${creations.secret},`,
        "with the API server's address, its certificate authority and the token of the Secret below.",
        'The sweep finds it within five minutes.',
      ];
}

function printCreations(creations: Creations, output: Options['output']): void {
  if (output === 'json') return printJson(creations);
  const comment = ['Apply these objects to the cluster.', ...nextSteps(creations)];
  print(...comment.map((line) => `# ${printable(line)}`), manifestsYaml(creations.manifests).trimEnd());
}

async function join(name: string, options: Options): Promise<void> {
  const request = joinRequest(name, options);
  const { output, timeout = MINUTE } = options;
  if (options.print)
    return printCreations(creationsOf((await findDeployment(options)).settings, request), output);

  const { admin, cluster } = await adminContext(options.context ?? name, options.kubeconfig);
  const deployment = await findDeployment(options);
  const isEks = request.eksArn !== undefined;
  if (!isEks && !options.token && (eksHostOf(admin.server) ?? parseEksArn(cluster)))
    await refuseTokenForEks(deployment, name, cluster);
  await carryOut(planJoin(deployment, request, admin), options);
  if (options.dryRun) return;
  note('checking the access from inside the deployment');
  showChecks(
    await (isEks ? awaitEksAccess(deployment, name, timeout) : checkClusters(deployment, [name])),
    output,
  );
}

async function leave(name: string, options: Options): Promise<void> {
  const deployment = await findDeployment(options);
  const context = await adminContext(options.context ?? name, options.kubeconfig).catch((thrown: unknown) => {
    if (options.context ?? options.kubeconfig) throw thrown;
    note(
      `warning: no admin context is named ${name}, so its roles stay in the cluster; --context removes them too`,
    );
    return undefined;
  });
  for (const entry of await chooseClusters(deployment, name))
    await carryOut(planLeave(deployment, entry, { ...options, admin: context?.admin }), options);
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
    .option(
      '--cluster-profile <name>',
      "the AWS profile for an EKS cluster's account, if it is not the stack's",
    )
    .option('--cluster-role <arn>', "a role to assume in an EKS cluster's account")
    .option('--dry-run', 'look at the cluster, show the steps, and change nothing');

asAdmin('join <name>', 'give the deployment the narrowest access to a cluster, and prove that it works')
  .option('--labels-only', 'grant nothing that only kubelet configuration needs')
  .option('--eks <arn>', 'use IAM and an access entry, with no stored secret')
  .addOption(new Option('--token', 'store a token, even for an EKS cluster').conflicts('eks'))
  .option('--replace-entry', 'create the access entry anew, after its role was deleted and made again')
  .option('--timeout <duration>', 'how long an access entry may take to work (default: 1m)', option.duration)
  .addOption(new Option('--print', 'print what it would create, to apply by other means').conflicts('dryRun'))
  .option('--server <url>', "the API server's address for the functions, if it is not the context's")
  .addHelpText(
    'after',
    option.examples(
      'cluster join edge-fra --context admin@edge-fra',
      'cluster join prod --context arn:aws:eks:eu-central-1:111122223333:cluster/prod',
      'cluster join prod --eks arn:aws:eks:eu-central-1:444455556666:cluster/prod --cluster-profile shop',
      'cluster join prod --eks arn:aws:eks:eu-central-1:111122223333:cluster/prod --print > nodesync.yaml',
    ),
  )
  .action(join);
asAdmin('leave <name>', 'take that access away, and leave the nodes as they are').action(leave);
subcommand('list', 'show each cluster with its connection').action(list);
subcommand('check [name]', 'test the route, credentials and permissions from inside the deployment').action(
  async (name: string | undefined, options: Options) => {
    const deployment = await findDeployment(options);
    const names = (await chooseClusters(deployment, name)).map((cluster) => cluster.name);
    showChecks(await checkClusters(deployment, names), options.output);
  },
);
