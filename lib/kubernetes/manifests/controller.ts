import { uniq } from 'es-toolkit';
import { NAMESPACE } from '../../model/stored/kubelet-annotations.ts';
import { CONTROLLER, PERMISSIONS, permissionsFor } from '../access.ts';
import { LABELS, RBAC_GROUP, grant, type Manifest } from './manifest.ts';

export const TOKEN_SECRET = `${CONTROLLER}-token`;

/** `iam` is for EKS, where an access entry puts the function's role in a group and no token exists. */
export function controllerManifests(identity: 'token' | 'iam', withKubelet: boolean): Manifest[] {
  const subject =
    identity === 'iam'
      ? { kind: 'Group', apiGroup: RBAC_GROUP, name: CONTROLLER }
      : { kind: 'ServiceAccount', namespace: NAMESPACE, name: CONTROLLER };
  // A role with nothing to grant is still written, so that joining again for labels only takes rights away.
  const roles = uniq(PERMISSIONS.map(({ namespace }) => namespace)).flatMap((namespace) => {
    const rules = permissionsFor(withKubelet)
      .filter((permission) => permission.namespace === namespace)
      .map(({ group = '', resource, verbs, name }) => ({
        apiGroups: [group],
        resources: [resource],
        verbs,
        resourceNames: name && [name],
      }));
    return grant({ name: CONTROLLER, namespace, labels: LABELS }, subject, rules);
  });
  return identity === 'iam' ? roles : [...serviceAccount(), ...roles];
}

function serviceAccount(): Manifest[] {
  const metadata = { name: CONTROLLER, namespace: NAMESPACE, labels: LABELS };
  const forAccount = {
    ...metadata,
    name: TOKEN_SECRET,
    annotations: { 'kubernetes.io/service-account.name': CONTROLLER },
  };
  return [
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata, automountServiceAccountToken: false },
    { apiVersion: 'v1', kind: 'Secret', metadata: forAccount, type: 'kubernetes.io/service-account-token' },
  ];
}
