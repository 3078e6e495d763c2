// Which nodes a pod can run on, and what edits do to them.
import { tolerates, type Toleration } from '../../model/k8s/toleration.ts';
import { getOrAdd } from '../../util/lists.ts';
import { admits, brokenFields, type Affinity } from './affinity.ts';
import { namesIn } from './label-index.ts';
import type { Edit, EditedNodes, NodeState, Transition } from './node-states.ts';

/** All that a node must satisfy. */
export interface Needs {
  affinity: Affinity;
  tolerations: Toleration[];
}

/** Added for pods that only NoExecute can keep off a node: those that bypass the scheduler, or run there already. */
export const ANY_NO_SCHEDULE: Toleration = { operator: 'Exists', effect: 'NoSchedule' };

export const isEligible = ({ affinity, tolerations }: Needs, node: NodeState): boolean =>
  node.closings.every((closing) => tolerates(tolerations, closing)) && admits(affinity, node);

export const isLost = (needs: Needs, { before, after }: Transition<unknown>): boolean =>
  !isEligible(needs, after) && isEligible(needs, before);

/** The edits that take a lost node away. Without them it stays eligible, whatever the other edits do. */
export function causesOfLoss<E>(
  { affinity, tolerations }: Needs,
  { before, after, edits }: Transition<E>,
): E[] {
  const fields = brokenFields(affinity, before, after);
  for (const closing of after.closings) if (!tolerates(tolerations, closing)) fields.push(closing.id);
  return fields.map((field) => edits.get(field)).filter((edit) => edit !== undefined);
}

/** What becomes of pods for which no node is eligible both before and after. */
export interface Turnover<E> {
  /** The edits that take their nodes. Empty if they had none. */
  losses: E[];
  /** The nodes that become eligible. Empty if they will have none. */
  gainers: string[];
  /** Their affinity admits one node only, and still admits it afterwards. */
  pinned: boolean;
}

/** Answers for one set of edits. Needs that come to the same are worked out once. */
export class Eligibility<E extends Edit> {
  readonly #nodes: EditedNodes<E>;
  readonly #byList = new Map<Toleration[], Tolerance<E>>();
  readonly #byContent = new Map<string, Tolerance<E>>();
  /** A node that stays open to some pods mostly does to the next, so it is tried first. */
  #lastKept?: Transition<E>;

  constructor(nodes: EditedNodes<E>) {
    this.#nodes = nodes;
  }

  /** False if the edits cannot change which nodes are eligible. */
  isConcerned({ affinity, tolerations }: Needs): boolean {
    return this.#toleranceOf(tolerations).isConcerned || this.#nodes.relabels(affinity);
  }

  /** Undefined if some node is eligible both before and after. */
  turnover({ affinity, tolerations: all }: Needs): Turnover<E> | undefined {
    const { tolerations, turnovers } = this.#toleranceOf(all);
    if (!turnovers.has(affinity)) turnovers.set(affinity, this.#search({ affinity, tolerations }));
    return turnovers.get(affinity);
  }

  #toleranceOf(all: Toleration[]): Tolerance<E> {
    return getOrAdd(this.#byList, all, () => {
      const tolerations = all.filter(({ key }) => !key || this.#nodes.hasTaintKey(key));
      return getOrAdd(this.#byContent, JSON.stringify(tolerations), () => ({
        tolerations,
        isConcerned: this.#nodes.closings.some((closing) => !tolerates(tolerations, closing)),
        turnovers: new Map(),
      }));
    });
  }

  #search(needs: Needs): Turnover<E> | undefined {
    const last = this.#lastKept;
    if (last && isEligible(needs, last.after) && isEligible(needs, last.before)) return undefined;

    const lost: Transition<E>[] = [];
    const gainers: string[] = [];
    const candidates = this.#nodes.candidates(needs.affinity);
    for (const name of namesIn(candidates)) {
      const node = this.#nodes.get(name);
      if (!node) continue;
      const was = isEligible(needs, node.before);
      const will = node.after === node.before ? was : isEligible(needs, node.after);
      if (was && will) {
        this.#lastKept = node;
        return undefined;
      }
      if (was) lost.push(node);
      if (will) gainers.push(name);
    }
    const losses: E[] = [];
    for (const node of lost) for (const cause of causesOfLoss(needs, node)) losses.push(cause);
    const only = lost.length === 1 ? lost[0] : undefined;
    const pinned = only !== undefined && this.#isPinned(needs.affinity, only, candidates.flat());
    return { losses, gainers: gainers.sort(), pinned };
  }

  #isPinned(affinity: Affinity, only: Transition<E>, candidates: string[]): boolean {
    const isAlternative = (name: string): boolean => {
      const node = this.#nodes.get(name);
      return node !== undefined && node !== only && admits(affinity, node.before);
    };
    return admits(affinity, only.after) && !candidates.some(isAlternative);
  }
}

/** Tolerations without those for taints that no node has, and what is known of the pods that have them. */
interface Tolerance<E> {
  tolerations: Toleration[];
  isConcerned: boolean;
  turnovers: Map<Affinity, Turnover<E> | undefined>;
}
