import { NAMESPACE } from '../../model/stored/kubelet-annotations.ts';

export interface Manifest {
  apiVersion: string;
  kind: string;
  metadata: {
    name: string;
    namespace?: string;
    labels: Record<string, string>;
    annotations?: Record<string, string>;
  };
  [field: string]: unknown;
}

export const AGENT_NAME = 'nodesync-agent';
export const AGENT_USER = `system:serviceaccount:${NAMESPACE}:${AGENT_NAME}`;
export const KUBELETS_GROUP = 'system:nodes';

export const LABELS = { 'app.kubernetes.io/part-of': 'nodesync' };

export const RBAC_GROUP = 'rbac.authorization.k8s.io';

/** A Role and its binding to the subject, or without a namespace, a ClusterRole and its binding. */
export function grant(metadata: Manifest['metadata'], subject: object, rules: object[]): Manifest[] {
  const [apiVersion, kind] = [`${RBAC_GROUP}/v1`, metadata.namespace ? 'Role' : 'ClusterRole'];
  const roleRef = { apiGroup: RBAC_GROUP, kind, name: metadata.name };
  return [
    { apiVersion, kind, metadata, rules },
    { apiVersion, kind: `${kind}Binding`, metadata, roleRef, subjects: [subject] },
  ];
}
