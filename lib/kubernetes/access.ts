// What a deployment may do in a cluster: `cluster join` grants exactly this, and `cluster check` tests it.
import * as z from 'zod';
import { NAMESPACE } from '../model/stored/kubelet-annotations.ts';
import type { KubeApi } from './api.ts';

export interface Permission {
  resource: string;
  verbs: string[];
  namespace?: string;
  name?: string;
  /** Needed only to roll out kubelet configuration. */
  kubelet?: true;
}

export const PERMISSIONS: Permission[] = [
  { resource: 'nodes', verbs: ['get', 'list', 'patch'] },
  { resource: 'namespaces', verbs: ['get'], name: 'kube-system' },
  { resource: 'events', verbs: ['create'], namespace: 'default' },
  { resource: 'configmaps', verbs: ['get', 'list', 'create', 'delete'], namespace: NAMESPACE, kubelet: true },
  { resource: 'pods', verbs: ['list'], kubelet: true },
  { resource: 'pods/eviction', verbs: ['create'], kubelet: true },
];

/** The service account's name, and on EKS the group that the access entry gives. */
export const CONTROLLER = 'nodesync';

export const permissionsFor = (withKubelet: boolean): Permission[] =>
  PERMISSIONS.filter(({ kubelet }) => withKubelet || !kubelet);

/** Those that the caller lacks, such as `patch nodes`. */
export async function missingPermissions(api: KubeApi, wanted: Permission[]): Promise<string[]> {
  const review = async ({ resource: path, namespace, name }: Permission, verb: string): Promise<string[]> => {
    const [resource, subresource] = path.split('/');
    const body = { spec: { resourceAttributes: { verb, resource, subresource, namespace, name } } };
    const { status } = await api.request(
      { method: 'POST', path: '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews', body },
      z.object({ status: z.object({ allowed: z.boolean() }) }),
    );
    return status.allowed
      ? []
      : [[verb, path, name, namespace && `in ${namespace}`].filter(Boolean).join(' ')];
  };
  return (
    await Promise.all(
      wanted.flatMap((permission) => permission.verbs.map((verb) => review(permission, verb))),
    )
  ).flat();
}
