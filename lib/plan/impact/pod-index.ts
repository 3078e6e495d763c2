import { isLive, type Pod, type WorkloadRef } from '../../model/k8s/pod.ts';
import { claimId, workloadId, type Volume, type Workloads } from '../../model/k8s/workloads.ts';
import { interner } from '../../util/interner.ts';
import { addTo, getOrAdd } from '../../util/lists.ts';
import { podAffinity, volumeAffinity, zoneAffinity, type Affinity } from './affinity.ts';
import { ANY_NO_SCHEDULE, type Needs } from './eligibility.ts';

/** The live pods of one controller, or a bare pod. */
export interface Workload {
  id: string;
  ref: WorkloadRef;
  pods: Pod[];
  /** Its pods by their needs, which differ by volume or template. Of a DaemonSet, only the unscheduled ones. */
  groups: Map<Needs, Pod[]>;
}

export interface PlacedPod {
  pod: Pod;
  workload: Workload;
}

/** The live pods by workload and by node. Pods with equal needs share one Needs, and so one answer. */
export class PodIndex {
  readonly workloads = new Map<string, Workload>();
  readonly byNode = new Map<string, PlacedPod[]>();
  readonly #volumes: Workloads['volumes'];
  readonly #intern = interner();
  readonly #numbers = new Map<object | undefined, number>();
  readonly #affinities = new Map<string, Affinity>();
  readonly #needs = new Map<string, Needs>();

  constructor({ pods, volumes }: Workloads) {
    this.#volumes = volumes;
    const byRef = new Map<WorkloadRef, Workload>();
    for (const pod of pods) {
      if (!isLive(pod)) continue;
      const workload = getOrAdd(byRef, pod.workload, () => this.#workloadOf(pod.workload));
      workload.pods.push(pod);
      if (pod.node !== undefined) addTo(this.byNode, pod.node, { pod, workload });
      if (pod.node === undefined || pod.workload.kind !== 'DaemonSet')
        addTo(workload.groups, this.#needsOf(pod), pod);
    }
  }

  #workloadOf(ref: WorkloadRef): Workload {
    const id = workloadId(ref);
    return getOrAdd(this.workloads, id, () => ({ id, ref, pods: [], groups: new Map() }));
  }

  /** Equal values get the same number. An object that pods share is serialised only once. */
  #numberOf(value: object | undefined): number {
    const next = (): number => this.#numbers.size;
    return getOrAdd(this.#numbers, value, () => getOrAdd(this.#numbers, value && this.#intern(value), next));
  }

  #volumesOf(namespace: string, claims: string[]): Volume[] {
    return claims.flatMap((name) => this.#volumes.get(claimId(namespace, name)) ?? []);
  }

  #needsOf(pod: Pod): Needs {
    const { namespace, nodeSelector, nodeTerms, tolerations, fixedNode } = pod;
    const lasting = this.#volumesOf(namespace, pod.claims);
    const mounted = [...lasting, ...this.#volumesOf(namespace, pod.ephemeralClaims)];
    const parts = [nodeSelector, nodeTerms, ...mounted].map((part) => this.#numberOf(part));
    const key = `${parts.join()} ${lasting.length} ${fixedNode ?? ''}`;
    return getOrAdd(this.#needs, `${key} ${this.#numberOf(tolerations)}`, () => ({
      affinity: getOrAdd(this.#affinities, key, () => [
        ...podAffinity(pod),
        ...mounted.flatMap(volumeAffinity),
        // Only the scheduler reads a volume's zone labels, and not those of an ephemeral one.
        ...(fixedNode ? [] : lasting.flatMap(zoneAffinity)),
      ]),
      tolerations: fixedNode ? [...tolerations, ANY_NO_SCHEDULE] : tolerations,
    }));
  }
}
