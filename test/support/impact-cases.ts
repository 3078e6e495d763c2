// Small random clusters, each with edits to its nodes. The label `case` keeps a case's pods on its own nodes.
import { randomFor, type Random } from '../chaos/random.ts';
import { mounting, requiring, term } from './workloads.ts';

const [ZONE, OLD_ZONE] = ['topology.kubernetes.io/zone', 'failure-domain.beta.kubernetes.io/zone'];
const HOSTNAME = 'kubernetes.io/hostname';

// Among the sizes are two that a double cannot tell apart, one beyond 64 bits, and two that only JavaScript reads.
const SIZES = ['2', '08', '16', '9007199254740992', '9007199254740993', '9223372036854775808', '1e3', '4.5'];
const LABELS = {
  role: ['web', 'db'],
  disk: ['ssd', ''],
  size: SIZES,
  [ZONE]: ['a', 'b'],
  [OLD_ZONE]: ['a', 'b'],
};
const LABEL_CHANCE = { role: 0.85, disk: 0.6, size: 0.8, [ZONE]: 0.7, [OLD_ZONE]: 0.15 };
const TAINT_KEYS = ['dedicated', 'dedicated', 'repair', 'repair', 'node.kubernetes.io/network-unavailable'];
const TAINT_VALUES = ['', 'x', 'y'];
const EFFECTS = ['NoExecute', 'NoExecute', 'NoSchedule', 'NoSchedule', 'PreferNoSchedule'];

/** A `tolerationSeconds` that outlasts any test. The others are 1 or less. */
export const AN_HOUR = 3600;

const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

function randomNode(random: Random, name, caseName) {
  const labels = { case: caseName, [HOSTNAME]: name };
  for (const [key, values] of Object.entries(LABELS))
    if (random.chance(LABEL_CHANCE[key])) labels[key] = random.pick(values);
  const taints = random.chance(0.25) ? [randomTaint(random)] : [];
  return { name, labels, taints, unschedulable: random.chance(0.08) };
}

const randomTaint = ({ pick }: Random) => ({
  key: pick(TAINT_KEYS),
  value: pick(TAINT_VALUES),
  effect: pick(EFFECTS),
});

function randomRequirement({ pick, chance }: Random) {
  const key = pick(['role', 'role', 'disk', 'size', 'size', ZONE]);
  if (key === 'size') return { key, operator: pick(['Gt', 'Lt']), values: [pick(SIZES)] };
  const operator = pick(['In', 'In', 'NotIn', 'Exists', 'DoesNotExist']);
  if (!operator.endsWith('In')) return { key, operator };
  return { key, operator, values: chance(0.25) ? LABELS[key] : [pick(LABELS[key])] };
}

function randomTerms(random: Random, nodes) {
  return times(random.pick([1, 1, 2]), () => {
    const kind = random.among({ empty: 0.12, name: 0.12, both: 0.08, hostname: 0.1 });
    const { name } = random.pick(nodes);
    const matchFields = [{ key: 'metadata.name', operator: random.pick(['In', 'NotIn']), values: [name] }];
    const matchExpressions = times(random.pick([1, 1, 1, 2]), () => randomRequirement(random));
    if (kind === 'empty') return {};
    if (kind === 'hostname') return term(HOSTNAME, 'In', name);
    if (kind === 'name') return { matchFields };
    return kind === 'both' ? { matchFields, matchExpressions } : { matchExpressions };
  });
}

function randomTolerations(random: Random, seconds) {
  const { pick, chance } = random;
  return times(pick([0, 0, 1, 1, 2, 3]), () => {
    const kind = random.among({ anyKey: 0.18, cordon: 0.1, anyValue: 0.4 });
    if (kind === 'cordon') return { key: 'node.kubernetes.io/unschedulable', operator: 'Exists' };
    const effect = pick([undefined, 'NoExecute', 'NoExecute', 'NoSchedule']);
    const when = {
      effect,
      tolerationSeconds: effect === 'NoExecute' && chance(0.5) ? pick(seconds) : undefined,
    };
    if (kind === 'anyKey') return { operator: 'Exists', ...when };
    if (kind === 'anyValue') return { key: pick(TAINT_KEYS), operator: 'Exists', ...when };
    return {
      key: pick(TAINT_KEYS),
      operator: pick([undefined, 'Equal']),
      value: pick(TAINT_VALUES),
      ...when,
    };
  });
}

function randomSpec(random: Random, nodes, seconds) {
  const { labels } = random.pick(nodes);
  const key = random.among({ role: 0.3, disk: 0.1 });
  return {
    nodeSelector: { case: labels.case, ...(key && { [key]: labels[key] ?? 'none' }) },
    ...(random.chance(0.45) && requiring(...randomTerms(random, nodes))),
    tolerations: randomTolerations(random, seconds),
  };
}

function randomVolume(random: Random, name, nodes) {
  if (random.chance(0.55)) return { name, terms: randomTerms(random, nodes) };
  return { name, labels: { [random.pick([ZONE, OLD_ZONE])]: random.pick(['a', 'b', 'a__b']) } };
}

/** Pods sit on any node, as they may after earlier edits. Those of one `variant` have the same spec. */
function randomWorkload(random: Random, name, nodes) {
  const kind = random.among({ Pod: 0.25, StatefulSet: 0.3 }) ?? 'ReplicaSet';
  const newSpec = () => randomSpec(random, nodes, [-1, 0, 1, AN_HOUR]);
  let [variant, spec] = [`${name}-0`, newSpec()];
  const pods = times(kind === 'Pod' ? 1 : random.pick([1, 2, 2, 3]), (index) => {
    const podName = kind === 'Pod' ? name : `${name}-${index}`;
    const volume = kind === 'StatefulSet' ? randomVolume(random, podName, nodes) : undefined;
    if (volume) [variant, spec] = [podName, { ...spec, ...mounting(podName) }];
    else if (index > 0 && random.chance(0.15)) [variant, spec] = [podName, newSpec()];
    const state = random.among({ unready: 0.15, starting: 0.1 }) ?? 'ready';
    return { name: podName, node: random.pick(nodes).name, variant, spec, volume, state };
  });
  return { kind, name, pods };
}

function randomDaemonSet(random: Random, name, nodes) {
  // With a time limit, its pods would be evicted and made again without end.
  const forever = [undefined];
  const spec = { ...randomSpec(random, nodes, forever), hostNetwork: random.chance(0.3) };
  if (random.chance(0.06)) spec.nodeName = random.pick(nodes).name;
  return {
    name,
    spec,
    laterTolerations: random.chance(0.3) ? randomTolerations(random, forever) : undefined,
  };
}

function randomBudget(random: Random, caseName, workloads) {
  const { name, pods } = random.pick(workloads);
  const selector = random.pick([
    { matchLabels: { app: name } },
    { matchLabels: { case: caseName } },
    {
      matchLabels: { case: caseName },
      matchExpressions: [{ key: 'app', operator: 'NotIn', values: [name] }],
    },
  ]);
  const unhealthyPodEvictionPolicy = random.pick([undefined, 'AlwaysAllow']);
  return { selector, minAvailable: random.pick([0, 1, 1, pods.length]), unhealthyPodEvictionPolicy };
}

/** The node after one more edit. */
function edited(random: Random, node) {
  const kind = random.among({ taint: 0.36, retaint: 0.1, cordon: 0.12 });
  if (kind === 'cordon') return { ...node, unschedulable: !node.unschedulable };
  if (kind === 'retaint' && node.taints.length > 0) {
    const [first, ...rest] = node.taints;
    return {
      ...node,
      taints: random.chance(0.5) ? rest : [{ ...first, value: random.pick(TAINT_VALUES) }, ...rest],
    };
  }
  if (kind === 'taint') {
    const taint = randomTaint(random);
    const others = node.taints.filter(({ key, effect }) => key !== taint.key || effect !== taint.effect);
    return { ...node, taints: [...others, taint] };
  }
  const key = random.pick(['role', 'role', 'disk', 'size', 'size', ZONE, ZONE, OLD_ZONE]);
  const labels = { ...node.labels, [key]: random.pick(LABELS[key]) };
  if (random.chance(0.35)) delete labels[key];
  return { ...node, labels };
}

function settingsOf({ labels, taints, unschedulable }) {
  return new Map([
    ...Object.entries(labels).map(([key, value]) => [`label:${key}`, value]),
    ...taints.map(({ key, effect, value }) => [`taint:${key}:${effect}`, value]),
    ...(unschedulable ? [['cordon:', 'true']] : []),
  ]);
}

function editsBetween(before, after) {
  const [old, wanted] = [settingsOf(before), settingsOf(after)];
  return [...new Set([...old.keys(), ...wanted.keys()])]
    .filter((id) => old.get(id) !== wanted.get(id))
    .map((id) => ({ node: before.name, id, after: wanted.get(id) }));
}

/** Everything in a case has a name that starts with the case's, such as `c12-`. */
export function generateCase(seed: number, index: number) {
  const name = `c${index}`;
  const random = randomFor(seed, name);
  const nodes = times(random.pick([1, 2, 2, 2, 3, 3]), (n) => randomNode(random, `${name}-n${n}`, name));
  const workloads = times(random.pick([1, 1, 2]), (n) => randomWorkload(random, `${name}-w${n}`, nodes));
  const nodesAfter = [...nodes];
  const edits = () => nodes.flatMap((node, n) => editsBetween(node, nodesAfter[n]));
  for (let left = nodes.length + random.below(4); left > 0 || edits().length === 0; left--) {
    const n = random.below(nodes.length);
    nodesAfter[n] = edited(random, nodesAfter[n]);
  }
  return {
    name,
    namespace: `cases-${Math.floor(index / 25)}`,
    nodes,
    workloads,
    daemonSet: random.chance(0.35) ? randomDaemonSet(random, `${name}-ds`, nodes) : undefined,
    budget: random.chance(0.45) ? randomBudget(random, name, workloads) : undefined,
    nodesAfter,
    edits: edits(),
  };
}
