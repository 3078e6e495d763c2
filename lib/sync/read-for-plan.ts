import pMap from 'p-map';
import type { KubeApi } from '../kubernetes/api.ts';
import { ClusterError, asRefusal } from '../kubernetes/errors.ts';
import { listKubeletConfigs } from '../kubernetes/kubelet-configs.ts';
import { listPodStops, podsOn } from '../kubernetes/pods.ts';
import { readWorkloads, withSiblings } from '../kubernetes/workloads.ts';
import type { PodStop } from '../model/k8s/pod-stop.ts';
import type { Pod } from '../model/k8s/pod.ts';
import { workloadId, type Workloads } from '../model/k8s/workloads.ts';
import type { PodsByNode } from '../plan/disruption/drain.ts';
import { podsToRead } from '../plan/guard/pod-scope.ts';
import type { PodView } from '../plan/guard/state.ts';
import { ImpactModel } from '../plan/impact/impact.ts';
import { findResizes, reconfigured } from '../plan/rollout/resizes.ts';
import { needsPodStops } from '../plan/rollout/steps.ts';
import type { ClusterPlan, Draft } from '../plan/snapshot.ts';
import type { Clock } from '../util/clock.ts';
import { SECOND } from '../util/duration.ts';
import { groupBy } from '../util/lists.ts';

/** Adds the kubelet changes that leave less room, for which it must know what the kubelets run now. */
export async function withResizes(draft: Draft, api: KubeApi | undefined): Promise<Draft> {
  const changing = reconfigured(draft.nodes, draft.snapshot.context);
  if (!api || changing.length === 0) return draft;
  const runOurs = changing.some(({ node }) => node.report?.current);
  const configs = runOurs ? await listKubeletConfigs(api).catch(asRefusal) : undefined;
  return { ...draft, resizes: findResizes(draft, configs instanceof Map ? configs : new Map()) };
}

/** Reads what the guard needs to judge a draft by its pods. A failure is returned, since the guard has a rule for it. */
export async function readImpactModel(
  draft: Draft,
  api: KubeApi | undefined,
  all?: Promise<Workloads>,
): Promise<PodView> {
  const { context, nodes } = draft.snapshot;
  if (!context.cluster.guard.impact) return { why: 'off', message: 'guard.impact is false' };
  const request = api && podsToRead(draft);
  if (!request)
    return { why: 'not-read', message: api ? undefined : 'no kubeconfig context reaches the cluster' };
  try {
    const found = await (all && request.scope === 'all' ? all : readWorkloads(api, request.scope));
    // A workload with one pod among these can lose pods on only one node.
    const several = [
      ...groupBy(request.needsSiblings ? found.pods : [], ({ workload }) => workloadId(workload)).values(),
    ];
    const refs = several.flatMap(([, second]) => second?.workload ?? []);
    return { model: new ImpactModel(nodes, refs.length > 0 ? await withSiblings(api, found, refs) : found) };
  } catch (thrown) {
    if (!(thrown instanceof ClusterError)) throw thrown;
    return { why: thrown.fault === 'forbidden' ? 'forbidden' : 'unavailable', message: thrown.message };
  }
}

/** Nodes that a slow or rate-limited cluster leaves no time for go with the next pass. */
const TIME_TO_INSPECT = 10 * SECOND;

/** Reads the pods of drains. Without a clock this is a preview, which takes its time and goes on where it may not read. */
export async function readPodsOn(
  nodes: string[],
  api: KubeApi | undefined,
  clock?: Clock,
): Promise<PodsByNode> {
  const found = new Map<string, Pod[] | Error>();
  const startedAt = clock?.now() ?? 0;
  const read = async (node: string): Promise<void> => {
    if (clock && clock.now() > startedAt + TIME_TO_INSPECT) return;
    const pods = api ? await podsOn(api, node).catch(asRefusal) : [];
    found.set(node, pods instanceof Error && !clock ? [] : pods);
  };
  await pMap(nodes, read, { concurrency: 8 });
  return found;
}

/** Where Events are forbidden, the pods alone decide. After any other failure the verdict waits, and labels do not. */
export async function readPodStops(
  plan: ClusterPlan,
  podsByNode: PodsByNode,
  api: KubeApi | undefined,
): Promise<PodStop[] | undefined> {
  const isNeeded = plan.nodes.some((one) => {
    const pods = podsByNode.get(one.node.name);
    return Array.isArray(pods) && needsPodStops(one, pods, plan);
  });
  if (!api || !isNeeded) return [];
  return listPodStops(api).catch((thrown: unknown) => {
    if (!(thrown instanceof ClusterError)) throw thrown;
    return thrown.fault === 'forbidden' ? [] : undefined;
  });
}
