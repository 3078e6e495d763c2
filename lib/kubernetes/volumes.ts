import * as z from 'zod';
import type { Pod } from '../model/k8s/pod.ts';
import { claimId, persistentVolumeSchema, type Volume } from '../model/k8s/workloads.ts';
import type { KubeApi } from './api.ts';
import { ClusterError, RequestError } from './errors.ts';

const VOLUMES = '/api/v1/persistentvolumes';

/** Up to this many claims are followed one by one, at two requests each. For more, a listing is cheaper. */
const FEW_CLAIMS = 16;

const claimSchema = z.object({ spec: z.object({ volumeName: z.string().optional() }) });

/** The volumes that the pods' claims are bound to, by `claimId`. */
export async function readVolumes(api: KubeApi, pods: Pod[]): Promise<Map<string, Volume>> {
  const paths = new Map<string, string>();
  for (const { namespace, claims, ephemeralClaims } of pods) {
    for (const name of [...claims, ...ephemeralClaims]) {
      const path = `/api/v1/namespaces/${namespace}/persistentvolumeclaims/${encodeURIComponent(name)}`;
      paths.set(claimId(namespace, name), path);
    }
  }
  const found = paths.size > FEW_CLAIMS ? await listVolumes(api) : await followClaims(api, paths);
  return new Map(found.filter(([claim]) => paths.has(claim)));
}

async function listVolumes(api: KubeApi): Promise<[string, Volume][]> {
  const all = await api.list(VOLUMES, persistentVolumeSchema);
  // A released volume still names its old claim. A bound one comes last, to win over one that is only reserved.
  const reserved = all.filter(({ phase = '' }) => !['Bound', 'Released', 'Failed'].includes(phase));
  return [...reserved, ...all.filter(({ phase }) => phase === 'Bound')].flatMap(({ claim, volume }) =>
    claim === undefined ? [] : [[claim, volume]],
  );
}

async function followClaims(api: KubeApi, paths: Map<string, string>): Promise<[string, Volume][]> {
  const follow = async ([claim, path]: [string, string]): Promise<[string, Volume][]> => {
    const name = (await getIfPresent(api, path, claimSchema))?.spec.volumeName;
    if (!name) return [];
    const bound = await getIfPresent(api, `${VOLUMES}/${encodeURIComponent(name)}`, persistentVolumeSchema);
    return bound ? [[claim, bound.volume]] : [];
  };
  return (await Promise.all([...paths].map(follow))).flat();
}

/** Fails with a ClusterError, as a listing does. */
async function getIfPresent<T>(api: KubeApi, path: string, schema: z.ZodType<T>): Promise<T | undefined> {
  try {
    return await api.request({ path }, schema);
  } catch (thrown) {
    if (!(thrown instanceof RequestError)) throw thrown;
    // A pod may name a claim that does not exist, or by a name that none can have.
    if (thrown.status === 404 || thrown.status === 400) return undefined;
    throw new ClusterError(api.cluster, 'server', `reading ${path} failed: ${thrown.message}`);
  }
}
