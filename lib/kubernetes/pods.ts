import { podStopSchema, type PodStop } from '../model/k8s/pod-stop.ts';
import { podSchema, type Pod } from '../model/k8s/pod.ts';
import { anySchema } from '../util/validation.ts';
import type { KubeApi } from './api.ts';
import { RequestError } from './errors.ts';

/** With those that have failed, which show what a kubelet has rejected. */
export function podsOn(api: KubeApi, node: string): Promise<Pod[]> {
  const fieldSelector = `spec.nodeName=${node},status.phase!=Succeeded`;
  return api.list('/api/v1/pods', podSchema(), { fieldSelector });
}

/** Of the whole cluster, since Events cannot be selected by node. The API server keeps them for an hour. */
export async function listPodStops(api: KubeApi): Promise<PodStop[]> {
  const fieldSelector = 'type=Warning,source=kubelet,involvedObject.kind=Pod';
  return (await api.list('/api/v1/events', podStopSchema, { fieldSelector })).flat();
}

/** Returns why the pod may not go yet, such as its disruption budget. */
export async function evict(api: KubeApi, { name, namespace, uid }: Pod): Promise<string | undefined> {
  const body = {
    apiVersion: 'policy/v1',
    kind: 'Eviction',
    metadata: { name, namespace },
    deleteOptions: { preconditions: { uid } },
  };
  const path = `/api/v1/namespaces/${namespace}/pods/${name}/eviction`;
  try {
    await api.request({ method: 'POST', path, body, concernsOneObject: true }, anySchema);
    return undefined;
  } catch (thrown) {
    if (!(thrown instanceof RequestError)) throw thrown;
    return [404, 409].includes(thrown.status) ? undefined : thrown.message;
  }
}
