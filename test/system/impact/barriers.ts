// Each waits until one component has acted on all that was written before, so that "nothing happened" is an answer.
import { expect, vi } from 'vitest';
import { mounting } from '../../support/workloads.ts';
import { addNode, addPod, addVolume, appsIn, forAll, list, podsIn } from './objects.ts';

export const MARKERS = 'markers';

export const until = (check) => vi.waitFor(check, { timeout: 300_000, interval: 1000 });

let serial = 0;

/** A watch keeps its order: a scheduler that knows the newest node and volume knows all the others. */
export async function schedulerIsCurrent(cluster) {
  const name = `marker-${serial++}`;
  await addNode(cluster, { name, labels: { marker: name } });
  await addVolume(cluster, MARKERS, { name });
  await addPod(cluster, MARKERS, { name }, { nodeSelector: { marker: name }, ...mounting(name) });
  await until(async () =>
    expect((await cluster.call('GET', `${podsIn(MARKERS)}/${name}`)).spec.nodeName).toBe(name),
  );
}

/** The controller spreads nodes over eight workers, so there are many markers. Their timers outlast the cases' short ones. */
export async function taintEvictionsAreDone(cluster) {
  const round = `marker-${serial++}`;
  const tolerations = [{ operator: 'Exists', effect: 'NoExecute', tolerationSeconds: 2 }];
  await forAll([...Array(32).keys()], async (index) => {
    const name = `${round}-${index}`;
    await addNode(cluster, { name, taints: [{ key: 'marker', effect: 'NoExecute' }] });
    await addPod(cluster, MARKERS, { name, labels: { round } }, { nodeName: name, tolerations });
  });
  await until(async () =>
    expect(await list(cluster, podsIn(MARKERS), { labelSelector: `round=${round}` })).toEqual([]),
  );
}

export const allAreObserved = (cluster, path) =>
  until(async () => {
    const behind = (await list(cluster, path)).filter(
      (one) => one.status.observedGeneration !== one.metadata.generation,
    );
    expect(behind.length).toBe(0);
  });

/** A new generation is marked as observed only after its pods have been created and deleted. */
export async function daemonSetsAreDone(cluster) {
  const spec = { revisionHistoryLimit: 100 + serial++ };
  await forAll(await list(cluster, '/apis/apps/v1/daemonsets'), ({ metadata: { namespace, name } }) =>
    cluster.call('PATCH', `${appsIn(namespace, 'daemonsets')}/${name}`, { spec }),
  );
  await allAreObserved(cluster, '/apis/apps/v1/daemonsets');
}

/** Until the scheduler has bound or refused every pod. */
export const podsAreDecided = (cluster) =>
  until(async () => {
    const unbound = await list(cluster, '/api/v1/pods', { fieldSelector: 'spec.nodeName=' });
    const isRefused = ({ status }) => status.conditions?.some(({ reason }) => reason === 'Unschedulable');
    expect(unbound.filter((pod) => !isRefused(pod)).length).toBe(0);
  });
