// Joining and leaving as lists of steps, so that a dry run shows exactly what a real one does.
import type { Deployment } from '../aws/deployment.ts';
import { kubeconfigText } from '../clusters/kubeconfig-text.ts';
import {
  admitToEks,
  deleteKubeconfig,
  dismissFromEks,
  storeKubeconfig,
  type EksAccess,
} from '../clusters/registration.ts';
import { JOINED } from '../fleet/bindings.ts';
import { KubeApi } from '../kubernetes/api.ts';
import type { Endpoint } from '../kubernetes/endpoint.ts';
import { controllerManifests } from '../kubernetes/manifests/controller.ts';
import { admissionManifests, namespaceManifest, type Manifest } from '../kubernetes/manifests/index.ts';
import { applyManifest, controllerToken, deleteManifest } from '../kubernetes/objects.ts';
import { directConnection, parseEksArn, secretPrefix, type Connection } from '../model/api/connection.ts';
import type { ClusterEntry } from '../model/stored/items.ts';
import { InputError } from '../util/problem.ts';
import { requestPasses } from './control.ts';

export interface Step {
  description: string;
  run: () => Promise<unknown>;
}

export interface JoinRequest {
  name: string;
  admin: Endpoint;
  withKubelet: boolean;
  eksArn?: string;
  /** The address for the functions, where it is not the admin's. */
  server?: string;
}

const titleOf = ({ kind, metadata }: Manifest): string =>
  `${kind} ${[metadata.namespace, metadata.name].filter(Boolean).join('/')}`;

function eksAccessOf({ settings }: Deployment, { arn, roleArn }: Connection & { type: 'eks' }): EksAccess {
  return { arn, principalArn: roleArn ?? settings.reconcileRole ?? '' };
}

/** The functions may describe, and the sweep keeps, only clusters in an account and region that a source lists. */
function isInReach({ settings }: Deployment, arn: string): boolean {
  const { region, account } = parseEksArn(arn) ?? {};
  const accountOf = (role: string | undefined): string | undefined => role?.split(':')[4];
  const home = /^sqs\.([\w-]+)\./.exec(new URL(settings.queueUrl).hostname)?.[1] ?? region;
  return settings.clusterSources.some(
    (source) =>
      source.type === 'eks' &&
      accountOf(source.roleArn ?? settings.reconcileRole) === account &&
      (source.regions ?? [home]).includes(region),
  );
}

export function joinSteps(
  deployment: Deployment,
  { name, admin, withKubelet, eksArn, server }: JoinRequest,
): Step[] {
  if (deployment.settings.reconcileRole === undefined)
    throw new InputError('`nodesync dev` takes its clusters from its --kubeconfig, and none can join it');
  const api = new KubeApi(name, admin);
  const manifests = [
    namespaceManifest(),
    ...controllerManifests(eksArn ? 'iam' : 'token', withKubelet),
    ...admissionManifests(),
  ];
  const inCluster = manifests.map((manifest): Step => ({
    description: `apply ${titleOf(manifest)}`,
    run: () => applyManifest(api, manifest),
  }));
  const binding = (connection: Connection): Promise<void> =>
    deployment.clusters.saveBinding(name, {
      connection,
      rivals: [],
      source: JOINED,
      since: deployment.clock.now(),
    });

  const connection =
    eksArn === undefined ? undefined : directConnection(eksArn, deployment.settings.clusterSources);
  if (connection?.type === 'eks') {
    const access = eksAccessOf(deployment, connection);
    if (!isInReach(deployment, access.arn)) {
      throw new InputError(
        `no cluster source covers the account and region of ${access.arn}; add one to the stack, and join again`,
      );
    }
    const run = (): Promise<void> =>
      admitToEks(access, deployment.settings.name, name).then(() => binding(connection));
    return [
      ...inCluster,
      {
        description: `create an access entry for ${access.principalArn}, and tag ${access.arn}`,
        run,
      },
    ];
  }

  if (admin.skipTlsVerify)
    throw new InputError('the context turns TLS verification off; give it the certificate authority instead');
  const secret = secretPrefix(deployment.settings.name) + name;
  const store = async (): Promise<void> => {
    const entry = {
      name,
      server: server ?? admin.server,
      ca: admin.ca,
      tlsServerName: admin.tlsServerName,
      token: await controllerToken(api),
    };
    await binding({ type: 'secret', id: await storeKubeconfig(secret, name, kubeconfigText([entry])) });
  };
  return [
    ...inCluster,
    { description: `store a kubeconfig for ${server ?? admin.server} in the secret ${secret}`, run: store },
  ];
}

/** Nodes are not touched. The namespace and the admission policies stay, since agents may still need them. */
export function leaveSteps(
  deployment: Deployment,
  { name, binding }: ClusterEntry,
  admin: Endpoint | undefined,
): Step[] {
  const connection = binding?.connection;
  const isOurSecret =
    connection?.type === 'secret' && connection.id.includes(secretPrefix(deployment.settings.name));
  if (!connection || (connection.type !== 'eks' && !isOurSecret)) {
    throw new InputError(
      `${name} was not added by \`cluster join\`; remove it from its cluster source, and the next sweep lets it go`,
    );
  }
  const unregister: Step =
    connection.type === 'eks'
      ? {
          description: `delete the access entry and the tags of ${connection.arn}`,
          run: () => dismissFromEks(eksAccessOf(deployment, connection)),
        }
      : { description: `delete the secret ${connection.id}`, run: () => deleteKubeconfig(connection.id) };
  const forget = (): Promise<unknown> =>
    deployment.clusters.saveBinding(name, undefined).then(() => requestPasses(deployment, [name]));

  const api = admin && new KubeApi(name, admin);
  const manifests = controllerManifests(connection.type === 'eks' ? 'iam' : 'token', true).toReversed();
  const revoke = api
    ? manifests.map((manifest): Step => ({
        description: `delete ${titleOf(manifest)}`,
        run: () => deleteManifest(api, manifest),
      }))
    : [];
  // The link goes last, so that a run that failed half-way can be repeated.
  return [...revoke, unregister, { description: `forget the connection to ${name}`, run: forget }];
}
