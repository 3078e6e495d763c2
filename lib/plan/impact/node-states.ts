// The nodes as they are, and as some edits would leave them.
import type { RoomRange } from '../../kubelet/admission.ts';
import type { Node, Taint } from '../../model/k8s/node.ts';
import { UNSCHEDULABLE_TAINT } from '../../model/k8s/toleration.ts';
import { CORDON, DRAIN, kindOf, taintId, taintOf, type SettingId } from '../../model/stored/ownership.ts';
import { getOrAdd } from '../../util/lists.ts';
import type { Affinity, Field, Labelled } from './affinity.ts';
import { LabelIndex, candidatesFor, type Candidates } from './label-index.ts';

/** Sets a label, an annotation, a taint, the cordon or a drain. Without `after`, it removes it. */
export interface Edit {
  node: string;
  id: SettingId;
  after?: string;
  /** Given for a kubelet change that leaves less room. */
  room?: RoomRange;
}

/** A NoSchedule or NoExecute taint, or the cordon as the taint that stands for it. */
export interface Closing extends Taint {
  id: SettingId;
}

export interface NodeState extends Labelled {
  closings: Closing[];
}

/** For a node that no edit concerns, `before` and `after` are one object. */
export interface Transition<E> {
  before: NodeState;
  after: NodeState;
  /** Only the edits that change a label, a taint or the cordon. */
  edits: ReadonlyMap<Field, E>;
}

const CORDON_TAINT = taintId(UNSCHEDULABLE_TAINT.key, UNSCHEDULABLE_TAINT.effect);
const NO_EDITS = new Map<Field, never>();

function closingOf(id: SettingId, value: string | undefined): Closing | undefined {
  if (value === undefined) return undefined;
  if (id === CORDON || id === DRAIN) return { id, ...UNSCHEDULABLE_TAINT };
  if (!id.startsWith('taint:')) return undefined;
  const { key, effect } = taintOf(id);
  return effect === 'PreferNoSchedule' ? undefined : { id, key, effect, value };
}

export class Nodes {
  readonly names: string[];
  readonly labels: LabelIndex;
  readonly taintKeys = new Set<string>();
  /** Each node as it is, in a transition that changes nothing. */
  readonly unchanged = new Map<string, Transition<never>>();

  constructor(nodes: Pick<Node, 'name' | 'settings'>[]) {
    this.names = nodes.map(({ name }) => name);
    this.labels = new LabelIndex(nodes);
    for (const { name, settings } of nodes) {
      const state: NodeState = { name, settings, closings: [] };
      for (const [id, value] of settings) {
        const closing = closingOf(id, value);
        if (closing) state.closings.push(closing);
      }
      for (const { key } of state.closings) this.taintKeys.add(key);
      this.unchanged.set(name, { before: state, after: state, edits: NO_EDITS });
    }
  }
}

export class EditedNodes<E extends Edit> {
  /** The nodes that change. */
  readonly transitions = new Map<string, Transition<E>>();
  /** The labels that change on some node. */
  readonly labels = new Set<Field>();
  /** The taints and cordons that come, go or change their value, each once. */
  readonly closings: Closing[];
  readonly #nodes: Nodes;
  readonly #newLabels: LabelIndex;
  readonly #newTaintKeys: Set<string>;

  constructor(nodes: Nodes, edits: E[]) {
    this.#nodes = nodes;
    const byNode = new Map<NodeState, Map<Field, E>>();
    const closings = new Map<string, Closing>();
    for (const edit of edits) {
      const { node, id, after } = edit;
      const state = nodes.unchanged.get(node)?.before;
      if (!state || kindOf(id) === 'annotation' || state.settings.get(id) === after) continue;
      getOrAdd(byNode, state, () => new Map<Field, E>()).set(id, edit);
      if (kindOf(id) === 'label') this.labels.add(id);
      for (const closing of [closingOf(id, state.settings.get(id)), closingOf(id, after)])
        if (closing) closings.set(`${id}=${closing.value ?? ''}`, closing);
    }
    for (const [before, own] of byNode)
      this.transitions.set(before.name, { before, after: stateAfter(before, own), edits: own });
    this.#newLabels = new LabelIndex(
      [...byNode].map(([{ name }, own]) => ({ name, settings: { get: (id) => own.get(id)?.after } })),
    );
    this.closings = [...closings.values()];
    this.#newTaintKeys = new Set(this.closings.map(({ key }) => key));
  }

  get(name: string): Transition<E> | undefined {
    return this.transitions.get(name) ?? this.#nodes.unchanged.get(name);
  }

  /** Whether some node has a taint with this key, before or after. */
  hasTaintKey(key: string): boolean {
    return this.#nodes.taintKeys.has(key) || this.#newTaintKeys.has(key);
  }

  /** Whether the affinity reads a label that changes. */
  relabels(affinity: Affinity): boolean {
    return affinity.some((selector) => selector.some((term) => term.some(({ key }) => this.labels.has(key))));
  }

  /** At least the nodes that the affinity admits before or after. */
  candidates(affinity: Affinity): Candidates {
    return candidatesFor(affinity, [this.#nodes.labels, this.#newLabels], this.#nodes.names);
  }

  /** At least the changing nodes that the affinity admits before or after, each once. */
  changing(affinity: Affinity): Iterable<Transition<E>> {
    const lists = this.candidates(affinity);
    if (lists.some((names) => names.length >= this.transitions.size)) return this.transitions.values();
    return new Set(lists.flat().flatMap((name) => this.transitions.get(name) ?? []));
  }
}

function stateAfter(before: NodeState, edits: ReadonlyMap<Field, Edit>): NodeState {
  const get = (id: SettingId): string | undefined =>
    edits.has(id) ? edits.get(id)?.after : before.settings.get(id);
  // The node controller mirrors the cordon in a taint, and lifts that when the cordon goes.
  const kept = before.closings.filter(
    ({ id }) => !edits.has(id) && !(id === CORDON_TAINT && edits.has(CORDON)),
  );
  const added = [...edits.values()].flatMap(({ id, after }) => closingOf(id, after) ?? []);
  return { name: before.name, settings: { get }, closings: [...kept, ...added] };
}
