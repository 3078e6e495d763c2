import { setTimeout as sleep } from 'node:timers/promises';
import * as z from 'zod';
import { NAMESPACE } from '../model/stored/kubelet-annotations.ts';
import { DAY, SECOND } from '../util/duration.ts';
import { CONTROLLER } from './access.ts';
import type { KubeApi } from './api.ts';
import { ignoring } from './errors.ts';
import { TOKEN_SECRET } from './manifests/controller.ts';
import type { Manifest } from './manifests/manifest.ts';

function pathOf({ apiVersion, kind, metadata }: Manifest): string {
  const resource = `${kind.toLowerCase().replace(/y$/, 'ie')}s`;
  const scope = metadata.namespace ? `/namespaces/${metadata.namespace}` : '';
  return `${apiVersion === 'v1' ? '/api' : '/apis'}/${apiVersion}${scope}/${resource}/${metadata.name}`;
}

export async function applyManifest(api: KubeApi, body: Manifest): Promise<void> {
  const query = { fieldManager: 'nodesync', force: 'true' };
  await api.request(
    { method: 'PATCH', path: pathOf(body), query, body, contentType: 'application/apply-patch+yaml' },
    z.unknown(),
  );
}

export async function deleteManifest(api: KubeApi, manifest: Manifest): Promise<void> {
  await api.request({ method: 'DELETE', path: pathOf(manifest) }, z.unknown()).catch(ignoring(404));
}

/** The token that lasts until it is deleted; where no controller fills that in, one that expires. */
export async function controllerToken(api: KubeApi): Promise<string> {
  const secretSchema = z.object({ data: z.object({ token: z.string().optional() }).optional() });
  for (const giveUpAt = Date.now() + 3 * SECOND; Date.now() < giveUpAt; await sleep(200)) {
    const { data } = await api.request(
      { path: `/api/v1/namespaces/${NAMESPACE}/secrets/${TOKEN_SECRET}` },
      secretSchema,
    );
    if (data?.token) return Buffer.from(data.token, 'base64').toString();
  }
  const path = `/api/v1/namespaces/${NAMESPACE}/serviceaccounts/${CONTROLLER}/token`;
  const body = { spec: { expirationSeconds: (365 * DAY) / SECOND } };
  return (
    await api.request({ method: 'POST', path, body }, z.object({ status: z.object({ token: z.string() }) }))
  ).status.token;
}
