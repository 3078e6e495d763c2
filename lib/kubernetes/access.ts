// What a deployment may do in a cluster: `cluster join` grants exactly this, and `cluster check` tests it.
import * as z from 'zod';
import { NAMESPACE } from '../model/stored/kubelet-annotations.ts';
import type { KubeApi } from './api.ts';

/** Writing to nodes, noticing changes to them, predicting what a change does to pods, or rolling out kubelet configuration. */
export type Purpose = 'sync' | 'watch' | 'impact' | 'kubelet';

export interface Permission {
  purpose: Purpose;
  /** The API group; absent for the core group. */
  group?: string;
  resource: string;
  verbs: string[];
  namespace?: string;
  name?: string;
}

export const PERMISSIONS: Permission[] = [
  { purpose: 'sync', resource: 'nodes', verbs: ['get', 'list', 'patch'] },
  { purpose: 'sync', resource: 'namespaces', verbs: ['get'], name: 'kube-system' },
  { purpose: 'sync', resource: 'events', verbs: ['create'], namespace: 'default' },
  { purpose: 'watch', resource: 'nodes', verbs: ['watch'] },
  { purpose: 'impact', resource: 'pods', verbs: ['list'] },
  { purpose: 'impact', group: 'apps', resource: 'daemonsets', verbs: ['list'] },
  { purpose: 'impact', group: 'policy', resource: 'poddisruptionbudgets', verbs: ['list'] },
  { purpose: 'impact', resource: 'persistentvolumeclaims', verbs: ['get'] },
  { purpose: 'impact', resource: 'persistentvolumes', verbs: ['get', 'list'] },
  {
    purpose: 'kubelet',
    resource: 'configmaps',
    verbs: ['get', 'list', 'create', 'delete'],
    namespace: NAMESPACE,
  },
  { purpose: 'kubelet', resource: 'pods/eviction', verbs: ['create'] },
  { purpose: 'kubelet', resource: 'events', verbs: ['list'] },
];

/** The service account's name, and on EKS the group that the access entry gives. */
export const CONTROLLER = 'nodesync';

export const permissionsFor = (withKubelet: boolean): Permission[] =>
  PERMISSIONS.filter(({ purpose }) => withKubelet || purpose !== 'kubelet');

/** Those that the caller lacks, such as `patch nodes`. */
export async function missingPermissions(api: KubeApi, wanted: Permission[]): Promise<string[]> {
  const review = async (permission: Permission, verb: string): Promise<string[]> => {
    const { group, resource: path, namespace, name } = permission;
    const [resource, subresource] = path.split('/');
    const body = { spec: { resourceAttributes: { verb, group, resource, subresource, namespace, name } } };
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
