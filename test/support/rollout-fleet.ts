import { configOf, fleet, names, rule } from './documents.ts';
import { NOW, pass, wireNode } from './planning.ts';

export const [POINTER, REPORT] = ['nodesync.io/kubelet-config', 'nodesync.io/agent'];
export const read = (node, name) => JSON.parse(node.metadata.annotations[name] ?? 'null');
export const report = (node, fields) =>
  (node.metadata.annotations[REPORT] = JSON.stringify({
    v: 1,
    version: '',
    current: null,
    ...read(node, REPORT),
    ...fields,
  }));
export const isBusy = (node) =>
  read(node, POINTER) !== null && read(node, POINTER).id !== read(node, REPORT).id;
export const answer = (node, state) => {
  const { id, revision } = read(node, POINTER);
  report(node, { id, state, ...(state === 'applied' && { current: revision }) });
};

/** A cluster whose agents the test plays. */
export class Fleet {
  now = NOW;
  control = {};

  constructor(size, rollout = {}, fieldsOf = () => ({})) {
    this.rollout = rollout;
    this.machines = names(size).map((name, index) => ({ name, ...fieldsOf(index) }));
    this.nodes = names(size).map((name) => wireNode(name));
    for (const node of this.nodes) report(node, { state: 'idle' });
  }

  want(kubelet) {
    this.config = configOf(fleet({ rollout: this.rollout }), rule('r', { kubelet }));
    return this;
  }

  /** One pass. Returns the nodes that have something to do. */
  step(minutes = 1) {
    this.plan = pass(this.nodes, this.machines, this.config, {
      now: (this.now += minutes * 60_000),
      control: { ...this.control, failedCanaries: this.plan?.rollout.failedCanaries },
    });
    return this.nodes.filter(isBusy);
  }

  /** Every agent succeeds until nothing more is handed out. Returns the batches by name. */
  finish() {
    const batches = [];
    for (let busy = this.step(); busy.length > 0; busy = this.step()) {
      batches.push(busy.map(({ metadata }) => metadata.name));
      for (const node of busy) answer(node, 'applied');
    }
    return batches;
  }

  isHalted = () => this.plan.rollout.haltedBy.length > 0;
  phase = (name) => this.plan.rollout.states.get(name).phase;
}
