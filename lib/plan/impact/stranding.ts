import { uniq } from 'es-toolkit';
import type { Pod, WorkloadRef } from '../../model/k8s/pod.ts';
import { getOrAdd } from '../../util/lists.ts';
import type { Eligibility, Needs, Turnover } from './eligibility.ts';
import type { Edit } from './node-states.ts';
import { byName, type Workload } from './pod-index.ts';

export interface StrandedWorkload<E> {
  workload: WorkloadRef;
  /** Those that are left with no node. */
  pods: Pod[];
  /** Their selector, affinity and volumes admit only one node, which they lose only because it is closed. */
  pinned: boolean;
  /** Every edit that takes an eligible node from them. Workloads may share this list. */
  causes: E[];
}

/** Some pods lose every node that they have, and keep a place only because other nodes become eligible. */
export interface Rescue<E> {
  losses: E[];
  gainers: string[];
}

/** What becomes of the pods that lose all their eligible nodes. */
export function strandingOf<E extends Edit>(
  workloads: Workload[],
  eligibility: Eligibility<E>,
): { stranded: StrandedWorkload<E>[]; rescues: Rescue<E>[] } {
  const stranded: StrandedWorkload<E>[] = [];
  const rescued = new Set<Turnover<E>>();
  const lossesOf = lossMerger<E>();
  for (const { ref, groups } of workloads) {
    const parts: { turnover: Turnover<E>; pods: Pod[] }[] = [];
    for (const [needs, pods] of groups) {
      const turnover = turnoverWithLosses(needs, eligibility);
      if (turnover?.gainers.length === 0) parts.push({ turnover, pods });
      else if (turnover) rescued.add(turnover);
    }
    if (parts.length === 0) continue;
    stranded.push({
      workload: ref,
      pods: parts.flatMap(({ pods }) => pods).sort(byName),
      pinned: parts.every(({ turnover }) => turnover.pinned),
      causes: lossesOf(uniq(parts.map(({ turnover }) => turnover))),
    });
  }
  return { stranded, rescues: [...rescued].map(({ losses, gainers }) => ({ losses, gainers })) };
}

function turnoverWithLosses<E extends Edit>(
  needs: Needs,
  eligibility: Eligibility<E>,
): Turnover<E> | undefined {
  const turnover = eligibility.isConcerned(needs) ? eligibility.turnover(needs) : undefined;
  return turnover?.losses.length ? turnover : undefined;
}

/** Joins each combination once: a thousand StatefulSets in the same three zones have the same long list. */
function lossMerger<E>(): (turnovers: Turnover<E>[]) => E[] {
  const [numbers, merged] = [new Map<Turnover<E>, number>(), new Map<string, E[]>()];
  return (turnovers) => {
    if (turnovers.length === 1 && turnovers[0]) return turnovers[0].losses;
    const key = turnovers.map((one) => getOrAdd(numbers, one, () => numbers.size)).sort((a, b) => a - b);
    return getOrAdd(merged, key.join(), () => uniq(turnovers.flatMap(({ losses }) => losses)));
  };
}
