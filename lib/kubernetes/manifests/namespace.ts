import { NAMESPACE } from '../../model/stored/kubelet-annotations.ts';
import { LABELS, type Manifest } from './manifest.ts';

/** Holds the kubelet revisions and the agent, whose pods are privileged. */
export function namespaceManifest(): Manifest {
  return {
    apiVersion: 'v1',
    kind: 'Namespace',
    metadata: { name: NAMESPACE, labels: { ...LABELS, 'pod-security.kubernetes.io/enforce': 'privileged' } },
  };
}
