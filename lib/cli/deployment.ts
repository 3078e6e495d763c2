import { CLIENT_CONFIG } from '../aws/client-config.ts';
import { openDeployment, type Deployment } from '../aws/deployment.ts';
import { VARIABLES, readSettings } from '../aws/settings.ts';
import { InputError, messageOf } from '../util/problem.ts';

/** The deployment that `--stack` names; else the one in the environment, as `dev` writes it; else the stack `nodesync`. */
export async function findDeployment({ stack }: { stack?: string }): Promise<Deployment> {
  if (stack === undefined && process.env[VARIABLES.table]) return fromEnvironment();
  const name = stack ?? process.env.NODESYNC_STACK ?? 'nodesync';
  try {
    return openDeployment(readSettings(await stackSettings(name)));
  } catch (thrown) {
    throw new InputError(
      `cannot find the deployment "${name}": ${messageOf(thrown)}\n` +
        'Check your AWS region and credentials, pass --stack NAME, or load the env file of `nodesync dev`.',
    );
  }
}

async function fromEnvironment(): Promise<Deployment> {
  const deployment = openDeployment(readSettings(process.env));
  await deployment.rules.fleet().catch((thrown: unknown) => {
    throw new InputError(
      `cannot reach the deployment in $${VARIABLES.table}: ${messageOf(thrown)}\nIf that is from \`nodesync dev\`, it has stopped.`,
    );
  });
  return deployment;
}

async function stackSettings(StackName: string): Promise<Record<string, string>> {
  const { CloudFormationClient, DescribeStacksCommand } = await import('@aws-sdk/client-cloudformation');
  const { Stacks } = await new CloudFormationClient(CLIENT_CONFIG).send(
    new DescribeStacksCommand({ StackName }),
  );
  const [output, another] =
    Stacks?.[0]?.Outputs?.filter(({ OutputKey }) => OutputKey?.includes('NodesyncSettings')) ?? [];
  if (!output?.OutputValue) throw new Error('the stack holds no nodesync');
  if (another) throw new Error('the stack holds more than one nodesync; give each a stack of its own');
  return JSON.parse(output.OutputValue) as Record<string, string>;
}
