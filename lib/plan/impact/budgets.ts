// Neither a taint nor a DaemonSet asks a PodDisruptionBudget. These are the budgets that would have refused.
import { uniq } from 'es-toolkit';
import type { Pod } from '../../model/k8s/pod.ts';
import { isWellFormed, meets, type Requirement } from '../../model/k8s/selector.ts';
import type { DisruptionBudget } from '../../model/k8s/workloads.ts';
import { addTo, countBy, getOrAdd, groupBy } from '../../util/lists.ts';
import { causesOf, type Eviction } from './evictions.ts';

export interface BrokenBudget<E> {
  namespace: string;
  name: string;
  allowed: number;
  /** The evicted pods that it covers. */
  pods: Pod[];
  causes: E[];
}

const ANY_LABELS = '';

/** The budgets of one namespace, each filed under a label that its pods must have. */
class NamespaceBudgets {
  readonly #byLabel = new Map<string, DisruptionBudget[]>();
  readonly #covering = new Map<Pod['labels'], DisruptionBudget[]>();

  constructor(budgets: DisruptionBudget[]) {
    const choicesOf = ({ selector = [] }: DisruptionBudget): string[][] =>
      selector
        .filter(({ operator }) => operator === 'In')
        .map(({ key, values = [] }) => uniq(values).map((value) => `${key}=${value}`));
    const uses = countBy(budgets.flatMap(choicesOf).flat(), (label) => label);
    const usesOf = (labels: string[]): number =>
      labels.reduce((sum, label) => sum + (uses.get(label) ?? 0), 0);
    for (const budget of budgets) {
      const [rarest = [ANY_LABELS]] = choicesOf(budget).sort((a, b) => usesOf(a) - usesOf(b));
      for (const label of rarest) addTo(this.#byLabel, label, budget);
    }
  }

  covering({ labels }: Pod): DisruptionBudget[] {
    const isMet = (one: Requirement): boolean =>
      meets(Object.hasOwn(labels, one.key) ? labels[one.key] : undefined, one);
    return getOrAdd(this.#covering, labels, () =>
      [ANY_LABELS, ...Object.entries(labels).map(([key, value]) => `${key}=${value}`)]
        .flatMap((label) => this.#byLabel.get(label) ?? [])
        .filter(({ selector }) => selector?.every(isMet)),
    );
  }
}

export class BudgetIndex {
  readonly #namespaces = new Map<string, NamespaceBudgets>();

  constructor(budgets: DisruptionBudget[]) {
    const usable = budgets.filter(({ selector }) => selector?.every(isWellFormed));
    for (const [namespace, some] of groupBy(usable, (budget) => budget.namespace))
      this.#namespaces.set(namespace, new NamespaceBudgets(some));
  }

  #covering(pod: Pod): DisruptionBudget[] {
    return this.#namespaces.get(pod.namespace)?.covering(pod) ?? [];
  }

  brokenBy<E>(evictions: Iterable<Eviction<E>[]>): BrokenBudget<E>[] {
    const covered = new Map<DisruptionBudget, Eviction<E>[]>();
    for (const some of evictions) {
      for (const eviction of some)
        for (const budget of this.#covering(eviction.pod)) addTo(covered, budget, eviction);
    }
    return [...covered].flatMap(([budget, some]) => {
      const { namespace, name, allowed } = budget;
      const pods = some.map(({ pod }) => pod);
      return isBroken(budget, pods) ? [{ namespace, name, allowed, pods, causes: causesOf(some) }] : [];
    });
  }
}

/** Only Ready pods use a budget up. A pod that has not started may always go. */
function isBroken({ allowed, allowsUnready }: DisruptionBudget, pods: Pod[]): boolean {
  const started = pods.filter(({ phase }) => phase !== 'Pending');
  if (allowed === 0 && !allowsUnready) return started.length > 0;
  return started.filter(({ ready }) => ready).length > allowed;
}
