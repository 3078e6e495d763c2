import * as z from 'zod';
import type { KubeApi } from './api.ts';
import { ClusterError, RequestError } from './errors.ts';

const namespaceSchema = z.object({ metadata: z.object({ uid: z.string() }) });
const versionSchema = z.object({ gitVersion: z.string() });

/** The uid of kube-system, which is the same under any address or name. Reading it also proves the credentials. */
export async function clusterUid(api: KubeApi): Promise<string> {
  return (await essential(api, '/api/v1/namespaces/kube-system', namespaceSchema)).metadata.uid;
}

export async function serverVersion(api: KubeApi): Promise<string> {
  return (await essential(api, '/version', versionSchema)).gitVersion;
}

/** Every cluster has these, so any refusal is the cluster's, or that of a gateway in front of it. */
function essential<T>(api: KubeApi, path: string, schema: z.ZodType<T>): Promise<T> {
  return api.request({ path }, schema).catch((thrown: unknown) => {
    if (!(thrown instanceof RequestError)) throw thrown;
    throw new ClusterError(
      api.cluster,
      thrown.status === 403 ? 'forbidden' : 'server',
      `${path} answered ${thrown.status}: ${thrown.message}`,
    );
  });
}
