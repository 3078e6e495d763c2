// Which pods the taint eviction controller and the DaemonSet controller would delete.
import { uniq } from 'es-toolkit';
import type { Pod } from '../../model/k8s/pod.ts';
import { toleratesForever, type Toleration } from '../../model/k8s/toleration.ts';
import { podAffinity } from './affinity.ts';
import type { DaemonSetNeeds } from './daemon-sets.ts';
import { ANY_NO_SCHEDULE, causesOfLoss, isLost, type Needs } from './eligibility.ts';
import type { Closing, Edit, EditedNodes, Transition } from './node-states.ts';
import type { Workload } from './pod-index.ts';

export interface Eviction<E> {
  pod: Pod;
  causes: E[];
}

/** The NoExecute taints that edits put on one node, and those edits in the same order. */
interface NewTaints<E> {
  taints: Closing[];
  edits: E[];
}

/** Only the workloads that lose a pod, in the order given. */
export function evictionsOf<E extends Edit>(
  nodes: EditedNodes<E>,
  workloads: Workload[],
  daemonSets: ReadonlyMap<string, DaemonSetNeeds>,
): Map<Workload, Eviction<E>[]> {
  const tainted = newTaintsOf(nodes);
  const byWorkload = new Map<Workload, Eviction<E>[]>();
  for (const workload of workloads) {
    const isDaemonSet = workload.ref.kind === 'DaemonSet';
    if (tainted.size === 0 && !isDaemonSet) continue;
    const toStay = daemonSets.get(workload.id)?.toStay;
    const evictions: Eviction<E>[] = [];
    for (const pod of workload.pods) {
      if (pod.node === undefined) continue;
      const byTaint = taintCauses(pod.tolerations, tainted.get(pod.node));
      const node = isDaemonSet ? nodes.transitions.get(pod.node) : undefined;
      const causes = node ? withDaemonCauses(byTaint, toStay ?? ownNeeds(pod), node) : byTaint;
      if (causes.length > 0) evictions.push({ pod, causes });
    }
    if (evictions.length > 0) byWorkload.set(workload, evictions);
  }
  return byWorkload;
}

function newTaintsOf<E extends Edit>(nodes: EditedNodes<E>): Map<string, NewTaints<E>> {
  const byNode = new Map<string, NewTaints<E>>();
  for (const [name, { after, edits }] of nodes.transitions) {
    const taints = after.closings.filter(({ id, effect }) => effect === 'NoExecute' && edits.has(id));
    if (taints.length > 0)
      byNode.set(name, { taints, edits: taints.flatMap(({ id }) => edits.get(id) ?? []) });
  }
  return byNode;
}

function taintCauses<E>(tolerations: Toleration[], added: NewTaints<E> | undefined): E[] {
  if (!added) return [];
  const evicts = (taint: Closing | undefined): boolean => !!taint && !toleratesForever(tolerations, taint);
  // Mostly they all evict, and the node's pods can share one list.
  return added.taints.every(evicts)
    ? added.edits
    : added.edits.filter((_, index) => evicts(added.taints[index]));
}

function withDaemonCauses<E>(causes: E[], toStay: Needs, node: Transition<E>): E[] {
  if (causes.length === node.edits.size || !isLost(toStay, node)) return causes;
  return causes.length > 0 ? uniq([...causes, ...causesOfLoss(toStay, node)]) : causesOfLoss(toStay, node);
}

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
