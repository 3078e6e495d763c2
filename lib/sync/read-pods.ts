import pMap from 'p-map';
import { KubeApi } from '../kubernetes/api.ts';
import { asRefusal } from '../kubernetes/errors.ts';
import { podsOn } from '../kubernetes/pods.ts';
import type { Pod } from '../model/k8s/pod.ts';
import type { PodsByNode } from '../plan/disruption/drain.ts';
import type { Clock } from '../util/clock.ts';
import { SECOND } from '../util/duration.ts';

/** Nodes that a slow or rate-limited cluster leaves no time for go with the next pass. */
const TIME_TO_INSPECT = 10 * SECOND;

/** Without a clock this is a preview, which takes its time and goes on where pods cannot be read. */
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
