// Drives the pure planner over Node objects in memory.
import { Rulebook } from '../../lib/rules/intent.ts';
import { machineSchema } from '../../lib/model/api/machine.ts';
import { nodeSchema } from '../../lib/model/k8s/node.ts';
import { controlSchema } from '../../lib/model/stored/items.ts';
import { nodesToInspect, planDrains } from '../../lib/plan/disruption/drain.ts';
import { NO_MEMORY, heldNodes } from '../../lib/plan/guard/state.ts';
import { draftCluster, planCluster } from '../../lib/plan/plan-cluster.ts';
import { needsWrite, nodePatch } from '../../lib/plan/diff/patch.ts';

export const NOW = Date.parse('2026-03-04T12:00:00Z');

export const NO_PODS = { why: 'off' };

export function record(machine, source = 'default') {
  const parsed = machineSchema.parse(machine);
  return { key: `${source}/${parsed.id}`, machine: parsed };
}

/** A Node as the API server sends it, a day old unless told otherwise. */
export function wireNode(
  name,
  { labels = {}, annotations = {}, age = 86_400_000, status = {}, ...spec } = {},
) {
  const creationTimestamp = new Date(NOW - age).toISOString();
  return {
    metadata: { name, uid: `uid-${name}`, resourceVersion: '1', creationTimestamp, labels, annotations },
    spec,
    status: { conditions: [{ type: 'Ready', status: 'True' }], ...status },
  };
}

export function mergePatch(target, patch) {
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) delete target[key];
    else if (typeof value !== 'object' || Array.isArray(value)) target[key] = value;
    else mergePatch(Object.hasOwn(target, key) ? target[key] : (target[key] = {}), value);
  }
}

export function snapshotOf(
  nodes,
  machines,
  config,
  { now = NOW, guard = {}, control = {}, readOnly = false, assignment } = {},
) {
  const rulebook = new Rulebook(config, 'c');
  const context = {
    rulebook,
    cluster: rulebook.cluster,
    placement: new Map(),
    owner: 'test',
    takeOver: false,
    covers: () => true,
    readOnly,
    now,
  };
  return {
    context,
    records: machines.map((machine) => (machine.key ? machine : record(machine))),
    nodes: nodes.map((node) => nodeSchema.parse(node)),
    guard: { ...NO_MEMORY, ...guard },
    rollout: { ...controlSchema.parse({}).rollout, ...control },
    assignments: assignment && new Map(nodes.map(({ metadata }) => [metadata.uid, assignment])),
  };
}

/** Plans once, and writes the result into `nodes`. */
export function pass(nodes, machines, config, options?) {
  const snapshot = snapshotOf(nodes, machines, config, options);
  const { context } = snapshot;
  const draft = planCluster(draftCluster(snapshot), options?.pods ?? NO_PODS);
  const plan = planDrains(draft, new Map(nodesToInspect(draft).map((name) => [name, []])), []);
  const due = plan.nodes.filter((one) => needsWrite(one, context));
  const byName = new Map(nodes.map((node) => [node.metadata.name, node]));
  for (const one of due) {
    const node = byName.get(one.node.name);
    mergePatch(node, nodePatch(one, context));
    node.metadata.resourceVersion = String(Number(one.node.resourceVersion) + 1);
  }
  return { ...plan, held: [...heldNodes(plan.guard)], written: due.map(({ node }) => node.name) };
}
