// The promises that must hold at every moment, checked against each version of each Node.
import { isUpdating, pointerOf, reportOf } from './agents.ts';
import {
  OWNERSHIP,
  SERIAL,
  STARTUP_TAINT,
  differingKeys,
  isDisruptive,
  isForeign,
  settingsOf,
} from './model.ts';
import type { NodeHistory } from './node-history.ts';
import type { Run } from './run-state.ts';
import { GUARD, type Scenario } from './scenario.ts';

/** Nodes are counted before they are written, so two writes can be this much closer than their counts. */
const COUNT_TO_WRITE_SECONDS = 5;

export class Referee {
  /** Each node and key that an approved hold has named since its last disruptive change. */
  readonly approved = new Set<string>();
  readonly #run: Run;
  readonly #scenario: Scenario;
  readonly #history: NodeHistory;
  readonly #serials = new Map<string, number>();
  readonly #disruptedAt = new Map<string, number>();
  readonly #disruptedKeys = new Map<string, string[]>();
  readonly #closedAt = new Map<string, number>();
  readonly #joinedLate = new Set<string>();
  /** The ids of the hand-outs that the budget covers. */
  readonly #charged = new Set<string>();

  constructor(run: Run, scenario: Scenario, history: NodeHistory, deletedByOthers: Set<string>) {
    [this.#run, this.#scenario, this.#history] = [run, scenario, history];
    history.listeners.push((change) => {
      const { name, before, after, isOurs } = change;
      if (!after && !deletedByOthers.has(before.metadata.uid))
        this.#violate('created', `${name} was deleted`);
      if (!after) this.#joinedLate.add(name);
      if (!isOurs) return;
      if (!before) return this.#violate('created', `${name} was created`);
      run.count('node writes that took effect');
      this.#checkKeys(change);
      this.#checkGuard(change);
      this.#checkBudget(change);
    });
  }

  #violate(check: string, detail: string) {
    this.#run.violate(check, `${this.#history.cluster.name}: ${detail}`);
  }

  #checkKeys({ name, before, after }) {
    const [was, is] = [settingsOf(before), settingsOf(after)];
    for (const key of differingKeys(was, is).filter(isForeign))
      this.#violate('foreign', `${name}: ${key} went from ${was[key]} to ${is[key]}`);
    if (!is[SERIAL]) return;
    const [newest, serial] = [this.#serials.get(name) ?? 0, Number(is[SERIAL])];
    if (serial < newest) this.#violate('order', `${name} went back from record ${newest} to ${serial}`);
    this.#serials.set(name, serial);
  }

  #checkGuard({ name, before, after, at }) {
    const was = settingsOf(before);
    const isFirstSync = !before.metadata.annotations[OWNERSHIP];
    const all = differingKeys(was, settingsOf(after)).filter((key) => isDisruptive(key, was));
    if (isFirstSync || all.length === 0) return;
    const unapproved = all.filter((key) => !this.approved.delete(`${name} ${key}`));
    if (unapproved.length === 0) return this.#run.count('disruptions approved');
    // A label that went ahead beside a new hold may be taken back uncounted.
    const { provisional = [] } = JSON.parse(before.metadata.annotations[OWNERSHIP]);
    const disrupted = unapproved.filter((key) => !provisional.includes(key.replace(' ', ':')));
    if (disrupted.length === 0) return this.#run.count('provisional labels taken back');

    this.#run.count('disruptions within the guard');
    this.#disruptedAt.set(name, at);
    this.#disruptedKeys.set(name, disrupted);
    // Only other closings count against a repair, which adds a taint and disrupts nothing else.
    const closes = (key) => key.startsWith('taint') && !(key in was);
    if (disrupted.some(closes)) this.#closedAt.set(name, at);
    const counted = disrupted.every(closes) ? this.#closedAt : this.#disruptedAt;
    const seconds = GUARD.windowSeconds - COUNT_TO_WRITE_SECONDS;
    const reached = [...counted].filter(([, time]) => time > at - seconds * 1000);
    const limit = Math.max(GUARD.minNodes, (GUARD.percent * this.#scenario.machines.length) / 100);
    if (reached.length <= limit) return;
    const ages = reached
      .map(([node, time]) => `${node} (${this.#disruptedKeys.get(node)}) ${at - time} ms ago`)
      .join(', ');
    this.#violate('guard', `${reached.length} nodes disrupted unapproved within ${seconds} s: ${ages}`);
  }

  #checkBudget({ name, before, after }) {
    const [earlier, pointer, report] = [pointerOf(before), pointerOf(after), reportOf(before)];
    if (!pointer || pointer.id === earlier?.id) return;
    this.#run.count('kubelet hand-outs');
    if (!report) return this.#violate('budget', `${name} was handed a configuration before its agent came`);

    // A node that has just joined, or has its startup taint, runs nothing yet. A way back restarts nothing.
    const isStarting = STARTUP_TAINT in settingsOf(before);
    if (isStarting && report.current !== null) this.#run.count('further hand-outs under a startup taint');
    const isNew = isStarting || (this.#joinedLate.has(name) && report.current === null);
    const isWayBack = report.state === 'failed' && pointer.revision === report.current;
    if (isUpdating(before) ? !this.#charged.has(earlier.id) : isNew || isWayBack) return;
    this.#charged.add(pointer.id);
    const updating = [...this.#history.nodes.values()]
      .filter((node) => isUpdating(node) && this.#charged.has(pointerOf(node).id))
      .map(({ metadata }) => metadata.name);
    if (updating.length === this.#scenario.budget) this.#run.count('hand-outs that filled the budget');
    if (updating.length > this.#scenario.budget)
      this.#violate(
        'budget',
        `${updating} update at once, ${name} last; the budget is ${this.#scenario.budget}`,
      );
  }
}
