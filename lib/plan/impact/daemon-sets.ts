import { workloadId, type DaemonSet } from '../../model/k8s/workloads.ts';
import { podAffinity } from './affinity.ts';
import { ANY_NO_SCHEDULE, isEligible, type Needs } from './eligibility.ts';
import type { Transition } from './node-states.ts';

export interface DaemonSetNeeds {
  daemonSet: DaemonSet;
  /** For a node to get a pod: the controller's `shouldRun`. */
  toStart: Needs;
  /** For a node to keep its pod: `shouldContinueRunning`. */
  toStay: Needs;
}

/** By `workloadId`. */
export function indexDaemonSets(daemonSets: DaemonSet[]): Map<string, DaemonSetNeeds> {
  return new Map(
    daemonSets.map((daemonSet) => {
      const { namespace, name, tolerations } = daemonSet;
      const affinity = podAffinity(daemonSet);
      const toStay = { affinity, tolerations: [...tolerations, ANY_NO_SCHEDULE] };
      const id = workloadId({ kind: 'DaemonSet', namespace, name });
      return [id, { daemonSet, toStart: { affinity, tolerations }, toStay }];
    }),
  );
}

export interface DaemonSetChange {
  namespace: string;
  name: string;
  /** Nodes that will get a pod. */
  gains: number;
  /** Nodes whose pod will go, and not be replaced. */
  loses: number;
}

/** `running` and `evicted` are the nodes of its pods, and of those among them that are evicted. */
export function daemonSetChange(
  { daemonSet: { namespace, name }, toStart, toStay }: DaemonSetNeeds,
  nodes: Iterable<Transition<unknown>>,
  running: ReadonlySet<string | undefined>,
  evicted: ReadonlySet<string | undefined>,
): DaemonSetChange {
  const change = { namespace, name, gains: 0, loses: 0 };
  for (const { before, after } of nodes) {
    if (isEligible(toStart, after)) {
      if (!running.has(before.name) && !isEligible(toStart, before)) change.gains++;
    } else if (evicted.has(before.name) || (!isEligible(toStay, after) && isEligible(toStart, before))) {
      change.loses++;
    }
  }
  return change;
}
