// Finds out what edits do by making them. It uses nothing of the prediction, and matches no selector or toleration.
import { RequestError } from '../../../lib/kubernetes/errors.ts';
import { MARKERS, allAreObserved, daemonSetsAreDone, podsAreDecided } from './barriers.ts';
import { schedulerIsCurrent, taintEvictionsAreDone } from './barriers.ts';
import { addNamespace, addNode, addPod, addVolume, appsIn, budgetsIn } from './objects.ts';
import { forAll, list, podsIn, templated } from './objects.ts';

const BUDGETS = '/apis/policy/v1/poddisruptionbudgets';

const podsOf = (cases) =>
  cases.flatMap((one) =>
    one.workloads.flatMap((workload) => workload.pods.map((pod) => ({ ...pod, workload, of: one }))),
  );

const listPods = (cluster) =>
  list(cluster, '/api/v1/pods', { fieldSelector: `metadata.namespace!=${MARKERS}` });

/** Builds the cases, and returns what there is to see before the edits. */
export async function setUp(cluster, cases) {
  const pods = podsOf(cases);
  await forAll([MARKERS, ...new Set(cases.map(({ namespace }) => namespace))], (name) =>
    addNamespace(cluster, name),
  );
  await forAll(
    cases.flatMap(({ nodes }) => nodes),
    (node) => addNode(cluster, node),
  );
  await forAll(pods, ({ volume, of }) => volume && addVolume(cluster, of.namespace, volume));
  const schedulable = await probe(cluster, pods, 'before');

  await addDaemonSets(
    cluster,
    cases.filter(({ daemonSet }) => daemonSet),
  );
  await forAll(pods, (pod) => addCasePod(cluster, pod));
  await taintEvictionsAreDone(cluster);
  await daemonSetsAreDone(cluster);
  await podsAreDecided(cluster);

  await forAll(
    cases,
    ({ name, namespace, budget }) =>
      budget &&
      cluster.call('POST', budgetsIn(namespace), { metadata: { name: `${name}-budget` }, spec: budget }),
  );
  await allAreObserved(cluster, BUDGETS);
  const present = await listPods(cluster);
  const names = new Set(present.map(({ metadata }) => metadata.name));
  const survivors = pods.filter(({ name }) => names.has(name));
  return {
    pods: present,
    hadNode: survivors.filter(({ variant }) => schedulable.has(variant)),
    budgets: await list(cluster, BUDGETS),
    protectedPods: await refusedEvictions(
      cluster,
      survivors.filter(({ of }) => of.budget),
    ),
  };
}

async function addDaemonSets(cluster, cases) {
  await forAll(cases, ({ namespace, daemonSet: { name, spec } }) =>
    cluster.call('POST', appsIn(namespace, 'daemonsets'), {
      metadata: { name },
      spec: { ...templated(name, spec), updateStrategy: { type: 'OnDelete' } },
    }),
  );
  await allAreObserved(cluster, '/apis/apps/v1/daemonsets');
  await podsAreDecided(cluster);
  // From here on, some templates differ from their pods.
  await forAll(
    cases,
    ({ namespace, daemonSet: { name, laterTolerations: tolerations } }) =>
      tolerations &&
      cluster.call('PATCH', `${appsIn(namespace, 'daemonsets')}/${name}`, {
        spec: { template: { spec: { tolerations } } },
      }),
  );
}

async function addCasePod(cluster, { name, node, spec, state, workload, of }) {
  const owner = { apiVersion: 'apps/v1', kind: workload.kind, name: workload.name, uid: workload.name };
  const ownerReferences = workload.kind === 'Pod' ? [] : [{ ...owner, controller: true }];
  const labels = { case: of.name, app: workload.name };
  await addPod(cluster, of.namespace, { name, labels, ownerReferences }, { ...spec, nodeName: node });
  if (!of.budget || state === 'starting') return;
  const status = {
    phase: 'Running',
    conditions: [{ type: 'Ready', status: state === 'ready' ? 'True' : 'False' }],
  };
  await cluster.call('PATCH', `${podsIn(of.namespace)}/${name}/status`, { status }).catch((thrown) => {
    // A taint that was there from the start has evicted it already.
    if (thrown.status !== 404) throw thrown;
  });
}

/** The variants for which the scheduler finds a node, when it is handed a new pod with their spec. */
async function probe(cluster, pods, round) {
  await schedulerIsCurrent(cluster);
  const variants = [...new Map(pods.map((pod) => [pod.variant, pod])).values()];
  await forAll(variants, ({ variant, spec, of }) =>
    addPod(cluster, of.namespace, { name: `${variant}-${round}`, labels: { probe: round, variant } }, spec),
  );
  await podsAreDecided(cluster);
  // A probe with a time limit may have been bound and evicted by now, so it is the refusals that are read.
  const labelSelector = `probe=${round}`;
  const unbound = await list(cluster, '/api/v1/pods', { labelSelector, fieldSelector: 'spec.nodeName=' });
  const refused = new Set(unbound.map(({ metadata }) => metadata.labels.variant));
  if (round === 'before') {
    await forAll([...new Set(pods.map(({ of }) => of.namespace))], (namespace) =>
      cluster.call('DELETE', podsIn(namespace), undefined, { query: { labelSelector } }),
    );
  }
  return new Set(variants.map(({ variant }) => variant).filter((variant) => !refused.has(variant)));
}

/** The pods that the Eviction API would not let go, each asked for alone. */
async function refusedEvictions(cluster, pods) {
  const refused = new Set();
  await forAll(pods, async ({ name, of: { namespace } }) => {
    const eviction = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name, namespace } };
    const options = { query: { dryRun: 'All' }, concernsOneObject: true };
    await cluster.call('POST', `${podsIn(namespace)}/${name}/eviction`, eviction, options).catch((thrown) => {
      if (!(thrown instanceof RequestError && thrown.status === 429)) throw thrown;
      refused.add(name);
    });
  });
  return refused;
}

/** Makes the edits, and returns the names of what came to harm. */
export async function editAndObserve(cluster, cases, before) {
  await forAll(cases, (one) =>
    forAll(one.nodes, (node, index) => editNode(cluster, node, one.nodesAfter[index])),
  );
  await taintEvictionsAreDone(cluster);
  await daemonSetsAreDone(cluster);
  const schedulable = await probe(cluster, before.hadNode, 'after');

  const pods = await listPods(cluster);
  const uids = new Set(pods.map(({ metadata }) => metadata.uid));
  const evicted = before.pods
    .filter(({ metadata }) => !uids.has(metadata.uid))
    .map(({ metadata }) => metadata.name);
  return {
    evicted,
    stranded: before.hadNode.filter(({ variant }) => !schedulable.has(variant)).map(({ name }) => name),
    budgets: await brokenBudgets(cluster, before, evicted),
    daemonSets: cases.flatMap(({ daemonSet }) =>
      daemonSet ? daemonSetChange(daemonSet.name, before.pods, pods) : [],
    ),
  };
}

function editNode(cluster, before, after) {
  if (after === before) return undefined;
  const removed = Object.fromEntries(Object.keys(before.labels).map((key) => [key, null]));
  const { labels, taints, unschedulable } = after;
  return cluster.patchNode(after.name, {
    metadata: { labels: { ...removed, ...labels } },
    spec: { taints, unschedulable },
  });
}

/** Those that the disruption controller now finds short of pods, or that have lost a pod which they protected. */
async function brokenBudgets(cluster, before, evicted) {
  // A new generation shows when the controller has counted again. This field plays no part in the count.
  await forAll(before.budgets, ({ metadata: { namespace, name } }) =>
    cluster.call('PATCH', `${budgetsIn(namespace)}/${name}`, {
      spec: { unhealthyPodEvictionPolicy: 'IfHealthyBudget' },
    }),
  );
  await allAreObserved(cluster, BUDGETS);
  const healthyBefore = new Map(
    before.budgets.map(({ metadata, status }) => [metadata.name, status.currentHealthy]),
  );
  const short = (await list(cluster, BUDGETS))
    .filter(
      ({ metadata, status }) =>
        status.currentHealthy < Math.min(status.desiredHealthy, healthyBefore.get(metadata.name)),
    )
    .map(({ metadata }) => metadata.name);
  const overridden = evicted
    .filter((name) => before.protectedPods.has(name))
    .map((name) => `${name.split('-')[0]}-budget`);
  return [...new Set([...short, ...overridden])];
}

function daemonSetChange(name, podsBefore, podsAfter) {
  const nodesOf = (pods) =>
    pods.filter(({ metadata }) => metadata.labels.app === name).map(({ spec }) => spec.nodeName);
  const [before, after] = [nodesOf(podsBefore), nodesOf(podsAfter)];
  const gains = after.filter((node) => !before.includes(node)).length;
  const loses = before.filter((node) => !after.includes(node)).length;
  return gains + loses > 0 ? [`${name} +${gains} -${loses}`] : [];
}
