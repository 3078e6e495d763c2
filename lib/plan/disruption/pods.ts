import type { SettingId } from '../../model/stored/ownership.ts';
import type { Pod } from '../../model/k8s/pod.ts';
import type { NodePlan } from '../diff/node.ts';
import { meets } from '../../model/k8s/selector.ts';

/** A restarted kubelet admits its pods anew, and kills those whose selector its labels no longer meet. */
export function strandedPods(pods: Pod[], { node, changes }: NodePlan): Pod[] {
  const settings = new Map<SettingId, string | undefined>(node.settings);
  for (const { id, after } of changes) settings.set(id, after);
  const label = (key: string): string | undefined => settings.get(`label:${key}`);

  const fits = ({ nodeSelector, nodeTerms }: Pod): boolean =>
    Object.entries(nodeSelector).every(([key, value]) => label(key) === value) &&
    (nodeTerms?.some(
      ({ matchExpressions, matchFields }) =>
        matchExpressions.every((requirement) => meets(label(requirement.key), requirement)) &&
        matchFields.every((requirement) => meets(node.name, requirement)),
    ) ??
      true);
  return pods.filter((pod) => !pod.staysOnNode && !fits(pod));
}
