// Which pods the taint eviction controller and the DaemonSet controller would delete.
import { uniq } from 'es-toolkit';
import type { Pod } from '../../model/k8s/pod.ts';
import { toleratesForever } from '../../model/k8s/toleration.ts';
import { podAffinity } from './affinity.ts';
import type { DaemonSetNeeds } from './daemon-sets.ts';
import { ANY_NO_SCHEDULE, causesOfLoss, isLost, type Needs } from './eligibility.ts';
import type { Edit, EditedNodes, Transition } from './node-states.ts';
import type { PlacedPod, PodIndex } from './pod-index.ts';

export interface Eviction<E> extends PlacedPod {
  causes: E[];
}

export function evictionsOf<E extends Edit>(
  nodes: EditedNodes<E>,
  pods: PodIndex,
  daemonSets: ReadonlyMap<string, DaemonSetNeeds>,
): Eviction<E>[] {
  const evictions: Eviction<E>[] = [];
  for (const [name, node] of nodes.transitions) {
    const taints = node.after.closings.flatMap((taint) => {
      const edit = node.edits.get(taint.id);
      return edit && taint.effect === 'NoExecute' ? [{ taint, edit }] : [];
    });
    for (const { pod, workload } of pods.byNode.get(name) ?? []) {
      const isDaemon = workload.ref.kind === 'DaemonSet';
      if (taints.length === 0 && !isDaemon) continue;
      const byTaint = taints
        .filter(({ taint }) => !toleratesForever(pod.tolerations, taint))
        .map(({ edit }) => edit);
      const byController = isDaemon
        ? daemonCauses(daemonSets.get(workload.id)?.toStay ?? ownNeeds(pod), node)
        : [];
      const causes = byController.length > 0 ? uniq([...byTaint, ...byController]) : byTaint;
      if (causes.length > 0) evictions.push({ pod, workload, causes });
    }
  }
  return evictions;
}

const daemonCauses = <E>(needs: Needs, node: Transition<E>): E[] =>
  isLost(needs, node) ? causesOfLoss(needs, node) : [];

/** Stands in for a template that was not read, such as that of a custom resource of the same kind. */
const ownNeeds = (pod: Pod): Needs => ({
  affinity: podAffinity(pod),
  tolerations: [...pod.tolerations, ANY_NO_SCHEDULE],
});

export function causesOf<E>(evictions: Eviction<E>[]): E[] {
  const all = new Set<E>();
  for (const { causes } of evictions) for (const cause of causes) all.add(cause);
  return [...all];
}
