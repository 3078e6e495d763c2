// Sets the prediction against the real scheduler and controllers. docs/impact.md has the method.
import { afterAll, beforeAll, expect, it, vi } from 'vitest';
import { listNodes } from '../../../lib/kubernetes/nodes.ts';
import { readWorkloads } from '../../../lib/kubernetes/workloads.ts';
import { ImpactModel } from '../../../lib/plan/impact/impact.ts';
import { startClusters } from '../../support/cluster.ts';
import { startControlPlane } from '../../support/control-plane.ts';
import { AN_HOUR, generateCase } from '../../support/impact-cases.ts';
import { editAndObserve, setUp } from './referee.ts';

const SEED = Number(process.env.SEED ?? 20260101);
const CASES = Number(process.env.CASES ?? 500);
const KINDS = ['evicted', 'stranded', 'budgets', 'daemonSets'];

const cases = Array.from({ length: CASES }, (_, index) => generateCase(SEED, index));
const caseOf = (name) => name.split('-')[0];
let world, stopControlPlane, nodes, workloads, observed;

beforeAll(async () => {
  // The Go programs would spend much of their time on collecting garbage.
  vi.stubEnv('GOGC', '400');
  world = await startClusters(['impact'], { flags: ['--enable-priority-and-fairness=false'] });
  const [cluster] = world.clusters;
  cluster.api.timeout = 120_000;
  stopControlPlane = await startControlPlane(world, cluster, [
    'taint-eviction-controller',
    'daemonset',
    'disruption',
  ]);
  const before = await setUp(cluster, cases);
  [nodes, workloads] = await Promise.all([listNodes(cluster.api), readWorkloads(cluster.api, 'all')]);
  observed = await editAndObserve(cluster, cases, before);
}, 900_000);

afterAll(async () => {
  await stopControlPlane?.();
  await world?.stop();
});

/** In the referee's terms. */
function predict(input = workloads, edits = cases.flatMap((one) => one.edits)) {
  const { evicted, stranded, budgets, daemonSets } = new ImpactModel(nodes, input).impactOf(edits);
  const podNames = (entries) => entries.flatMap(({ pods }) => pods.map(({ name }) => name));
  return {
    evicted: podNames(evicted),
    stranded: podNames(stranded),
    budgets: budgets.map(({ name }) => name),
    daemonSets: daemonSets.map(({ name, gains, loses }) => `${name} +${gains} -${loses}`),
  };
}

function difference(from, without) {
  return KINDS.flatMap((kind) =>
    from[kind].filter((name) => !without[kind].includes(name)).map((name) => `${kind} ${name}`),
  );
}

const changingPods = (change) => ({
  ...workloads,
  pods: workloads.pods.map((pod) => ({ ...pod, ...change(pod) })),
});

/** Takes the time limit off the tolerations whose limit passes the test. */
const withoutLimits = (isLifted) =>
  changingPods(({ tolerations }) => ({
    tolerations: tolerations.map((one) =>
      isLifted(one.tolerationSeconds) ? { ...one, tolerationSeconds: undefined } : one,
    ),
  }));

it('misses no eviction, stranding, broken budget or change to a DaemonSet', () => {
  const predicted = predict();
  const falseAlarms = difference(predicted, observed);
  const rows = KINDS.map((kind) => {
    const wrong = falseAlarms.filter((alarm) => alarm.startsWith(kind)).length;
    const inCases = new Set(observed[kind].map(caseOf)).size;
    return `${kind}: ${observed[kind].length} observed in ${inCases} cases, ${wrong} false alarms`;
  });
  const size = `${CASES} cases, ${cases.flatMap((one) => one.nodes).length} nodes, ${workloads.pods.length} pods`;
  console.log(
    [`seed ${SEED}: ${size}, ${cases.flatMap((one) => one.edits).length} edits`, ...rows].join('\n'),
  );
  expect(difference(observed, predicted)).toEqual([]);
});

it('raises no false alarm, except for pods that tolerate a taint for longer than the test waits', () => {
  const withinTheTest = predict(withoutLimits((seconds) => seconds === AN_HOUR));
  expect(difference(withinTheTest, observed)).toEqual([]);
  expect(difference(observed, withinTheTest)).toEqual([]);
});

it('was given plenty of every outcome', () => {
  const share = (names) => new Set(names.map(caseOf)).size / CASES;
  const harmed = new Set([...observed.evicted, ...observed.stranded].map(caseOf));
  const harmless = cases.filter(({ name }) => !harmed.has(name));
  console.log(`harmless: ${harmless.length} cases`);
  expect(share(observed.evicted)).toBeGreaterThan(0.2);
  expect(share(observed.stranded)).toBeGreaterThan(0.15);
  expect(share(observed.budgets)).toBeGreaterThan(0.02);
  expect(share(observed.daemonSets)).toBeGreaterThan(0.05);
  expect(harmless.length / CASES).toBeGreaterThan(0.25);
});

const anyNode = { matchExpressions: [{ key: 'case', operator: 'Exists' }], matchFields: [] };
const isEmpty = ({ matchExpressions, matchFields }) => matchExpressions.length + matchFields.length === 0;
const changingVolumes = (change) => ({
  ...workloads,
  volumes: new Map([...workloads.volumes].map(([claim, volume]) => [claim, { ...volume, ...change }])),
});
const skipping = (pattern) => cases.flatMap(({ edits }) => edits).filter(({ id }) => !pattern.test(id));

it.each(
  Object.entries({
    'ignores tolerationSeconds': () => predict(withoutLimits(() => true)),
    'ignores node affinity': () => predict(changingPods(() => ({ nodeTerms: undefined }))),
    'lets an empty term match': () =>
      predict(
        changingPods(({ nodeTerms }) => ({
          nodeTerms: nodeTerms?.map((one) => (isEmpty(one) ? anyNode : one)),
        })),
      ),
    "ignores a volume's affinity": () => predict(changingVolumes({ nodeTerms: undefined })),
    "ignores a volume's zone": () => predict(changingVolumes({ topology: {} })),
    "takes a DaemonSet's pod for its template": () => predict({ ...workloads, daemonSets: [] }),
    'allows each budget one pod more': () =>
      predict({
        ...workloads,
        budgets: workloads.budgets.map((one) => ({ ...one, allowed: one.allowed + 1 })),
      }),
    'ignores cordons': () => predict(workloads, skipping(/^cordon:/)),
    'ignores NoSchedule': () => predict(workloads, skipping(/:NoSchedule$/)),
  }),
)('catches a prediction that %s', (_fault, broken) => {
  const wrong = broken();
  const explained = difference(predict(), observed);
  const unexplained = difference(wrong, observed).filter((alarm) => !explained.includes(alarm));
  expect([...difference(observed, wrong), ...unexplained]).not.toEqual([]);
});
