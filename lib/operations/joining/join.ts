import type { Deployment } from '../../aws/deployment.ts';
import type { Settings } from '../../aws/settings.ts';
import { EksAdmin, type ClusterCredentials } from '../../clusters/eks-admin.ts';
import { kubeconfigText } from '../../clusters/kubeconfig-text.ts';
import { storeKubeconfig } from '../../clusters/registration.ts';
import { JOINED } from '../../fleet/bindings.ts';
import { CONTROLLER } from '../../kubernetes/access.ts';
import { KubeApi } from '../../kubernetes/api.ts';
import type { Endpoint } from '../../kubernetes/endpoint.ts';
import type { Manifest } from '../../kubernetes/manifests/index.ts';
import { controllerToken } from '../../kubernetes/objects.ts';
import { clusterSettings } from '../../model/api/config.ts';
import { isJoinedSecret, secretPrefix, type Connection } from '../../model/api/connection.ts';
import { InputError } from '../../util/problem.ts';
import { grantEntry } from './access-entry.ts';
import {
  checkEndpoint,
  checkReady,
  checkSameCluster,
  connectionTo,
  principalOf,
  tagCluster,
  tagsFor,
} from './eks-cluster.ts';
import { deleteSecret } from './leave.ts';
import { grantRoles, manifestsFor, type Grant } from './roles.ts';
import { inOrder, onlyNote, steps, type Procedure } from './steps.ts';

export interface JoinRequest extends ClusterCredentials {
  name: string;
  withKubelet: boolean;
  eksArn?: string;
  replaceEntry?: boolean;
  /** The address for the functions, where it is not the admin's. */
  server?: string;
}

const grantFor = ({ owner }: Settings, { eksArn, withKubelet }: JoinRequest): Grant => ({
  owner,
  identity: eksArn === undefined ? 'token' : 'iam',
  withKubelet,
});

const link = ({ clusters, clock }: Deployment, name: string, connection: Connection): Promise<void> =>
  clusters.saveBinding(name, { connection, rivals: [], source: JOINED, since: clock.now() });

/** Looks at the cluster, and changes nothing. Throws, with the remedy, if joining could not work. */
export async function planJoin(
  deployment: Deployment,
  request: JoinRequest,
  admin: Endpoint,
): Promise<Procedure> {
  if (deployment.settings.reconcileRole === undefined)
    throw new InputError(
      '`nodesync dev` takes its clusters from its --kubeconfig, and none can join it; --print shows the roles that a stack gets',
    );
  const grant = grantFor(deployment.settings, request);
  const api = new KubeApi(request.name, admin);
  const login =
    request.eksArn === undefined
      ? withToken(deployment, request, api, admin)
      : await withIam(deployment, { ...request, eksArn: request.eksArn }, api, admin);
  const { binding } = await deployment.clusters.get(request.name);
  return inOrder(
    await grantRoles(api, grant, binding !== undefined),
    login,
    replacing(binding?.connection, request, deployment.settings),
  );
}

/** The sweep would go on finding the connection that the name had before, as a rival of the new one. */
function replacing(
  earlier: Connection | undefined,
  { name, eksArn }: JoinRequest,
  settings: Settings,
): Procedure {
  if (earlier?.type === 'secret' && eksArn !== undefined && isJoinedSecret(earlier, settings.name))
    return deleteSecret(earlier.id);
  if (earlier?.type !== 'eks' || earlier.arn === eksArn) return steps();
  return onlyNote(`${name} was linked to ${earlier.arn}; remove the access entry and nodesync's tags there`);
}

function withToken(deployment: Deployment, request: JoinRequest, api: KubeApi, admin: Endpoint): Procedure {
  if (admin.skipTlsVerify)
    throw new InputError('the context turns TLS verification off; give it the certificate authority instead');
  const { name, server = admin.server } = request;
  const secret = secretPrefix(deployment.settings.name) + name;
  const run = async (): Promise<void> => {
    const entry = {
      name,
      server,
      ca: admin.ca,
      tlsServerName: admin.tlsServerName,
      token: await controllerToken(api),
    };
    const id = await storeKubeconfig(secret, name, kubeconfigText([entry]));
    await link(deployment, name, { type: 'secret', id });
  };
  return steps({ description: `store a kubeconfig for ${server} in the secret ${secret}`, run });
}

async function withIam(
  deployment: Deployment,
  request: JoinRequest & { eksArn: string },
  api: KubeApi,
  { server }: Endpoint,
): Promise<Procedure> {
  const { settings, rules } = deployment;
  const { name, eksArn, replaceEntry = false } = request;
  const connection = connectionTo(eksArn, settings);
  const admin = await EksAdmin.open(eksArn, request);
  const cluster = checkReady(eksArn, await admin.describe());
  checkSameCluster(cluster, server);
  const { proxyUrl } = clusterSettings(await rules.current(), name);
  const access = { admin, cluster, principalArn: principalOf(connection, settings), owner: settings.owner };
  return inOrder(
    proxyUrl === undefined ? checkEndpoint(cluster, settings) : steps(),
    await grantEntry(access, api, replaceEntry),
    tagCluster(admin, cluster, settings.name, name),
    steps({
      description: `link the name ${name} to ${eksArn}`,
      run: () => link(deployment, name, connection),
    }),
  );
}

/** What joining creates, for those who apply it by other means. The sweep finds the cluster by its tags or its secret. */
export type Creations = { manifests: Manifest[] } & (
  | {
      cluster: string;
      accessEntry: { principalArn: string; kubernetesGroups: string[] };
      tags: Record<string, string>;
    }
  | { secret?: string }
);

export function creationsOf(settings: Settings, request: JoinRequest): Creations {
  const { name, eksArn } = request;
  const manifests = manifestsFor([grantFor(settings, request)]);
  // `nodesync dev` has nothing in AWS.
  if (settings.reconcileRole === undefined) return { manifests };
  if (eksArn === undefined) return { manifests, secret: secretPrefix(settings.name) + name };
  const principalArn = principalOf(connectionTo(eksArn, settings), settings);
  const accessEntry = { principalArn, kubernetesGroups: [CONTROLLER] };
  return { manifests, cluster: eksArn, accessEntry, tags: tagsFor(settings.name, name) };
}
