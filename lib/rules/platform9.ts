import type { KubeletFile } from '../model/api/config.ts';
import { CONTROL_PLANE_ROLES } from '../model/k8s/keys.ts';
import type { Facts } from './facts.ts';

export const PLATFORM9_PREFIX = 'pf9.io/kubelet-config-';

export const hasControlPlaneRole = (roles: string[]): boolean =>
  roles.some((role) => CONTROL_PLANE_ROLES.includes(role.toLowerCase()));

export function filesForCluster(files: KubeletFile[], namesAndAliases: string[]): KubeletFile[] {
  return files.filter(({ spec }) =>
    namesAndAliases.includes(spec.labels[`${PLATFORM9_PREFIX}cluster`] ?? ''),
  );
}

/** The best matches among a cluster's ConfigMaps. More than one is a tie. */
export function filesForMachine(files: KubeletFile[], machine: Facts): KubeletFile[] {
  if (files.length === 0) return files;
  const has = (file: KubeletFile, label: string): boolean =>
    file.spec.labels[PLATFORM9_PREFIX + label] === 'true';
  const role = hasControlPlaneRole(machine.roles) ? 'master-default' : 'worker-default';
  const forRole = files.filter((file) => has(file, role));
  const forAll = forRole.filter((file) => has(file, 'node-apply-all'));
  if (forAll.length > 0) return forAll;
  const names = [machine.name, machine.name.toLowerCase(), ...machine.addresses];
  return forRole.filter((file) => names.some((name) => has(file, `node-${name}`)));
}
