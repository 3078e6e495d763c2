import * as z from 'zod';
import { fieldsOfText, kubeletText } from '../kubelet/revision.ts';
import {
  CONFIG_MAP_KEY,
  CONFIG_MAP_LABEL,
  NAMESPACE,
  configMapName,
  type KubeletFields,
} from '../model/stored/kubelet-annotations.ts';
import { HOUR } from '../util/duration.ts';
import { orUndefined } from '../util/problem.ts';
import { anySchema } from '../util/validation.ts';
import type { KubeApi } from './api.ts';
import { hasStatus, ignoring } from './errors.ts';

const CONFIG_MAPS = `/api/v1/namespaces/${NAMESPACE}/configmaps`;
const PUBLISHER = 'nodesync.io/owner';

const configMapSchema = z.object({
  metadata: z.object({
    name: z.string(),
    creationTimestamp: z.string(),
    annotations: z.record(z.string(), z.string()).default({}),
  }),
  data: z.record(z.string(), z.string()).default({}),
});

export async function publishKubeletConfig(
  api: KubeApi,
  revision: string,
  fields: KubeletFields,
  owner: string,
): Promise<void> {
  const body = {
    metadata: {
      name: configMapName(revision),
      labels: { [CONFIG_MAP_LABEL]: 'true' },
      annotations: { [PUBLISHER]: owner },
    },
    immutable: true,
    data: { [CONFIG_MAP_KEY]: kubeletText(fields) },
  };
  const create = (path: string, object: unknown): Promise<unknown> =>
    api.request({ method: 'POST', path, body: object }, anySchema).catch(ignoring(409));
  try {
    await create(CONFIG_MAPS, body);
  } catch (thrown) {
    if (!hasStatus(thrown, 404)) throw thrown;
    await create('/api/v1/namespaces', { metadata: { name: NAMESPACE } });
    await create(CONFIG_MAPS, body);
  }
}

export async function readKubeletConfig(api: KubeApi, revision: string): Promise<KubeletFields | undefined> {
  const found = await api
    .request({ path: `${CONFIG_MAPS}/${configMapName(revision)}` }, configMapSchema)
    .catch(ignoring(404));
  return found && fieldsIn(found);
}

const fieldsIn = ({ data }: z.output<typeof configMapSchema>): KubeletFields =>
  fieldsOfText(data[CONFIG_MAP_KEY]);

/** By revision. One that is damaged is left out. */
export async function listKubeletConfigs(api: KubeApi): Promise<Map<string, KubeletFields>> {
  const all = await api.list(CONFIG_MAPS, configMapSchema, { labelSelector: CONFIG_MAP_LABEL });
  return new Map(
    all.flatMap((one) => {
      const fields = orUndefined(() => fieldsIn(one));
      return fields ? [[one.metadata.name.slice(configMapName('').length), fields] as const] : [];
    }),
  );
}

/** Another owner may be about to point a node at its newest one, so those get an hour's grace. */
export async function collectKubeletConfigs(
  api: KubeApi,
  inUse: string[],
  owner: string,
  now: number,
): Promise<void> {
  const keep = new Set(inUse.map(configMapName));
  const schema = configMapSchema.pick({ metadata: true });
  for (const { metadata } of await api.list(CONFIG_MAPS, schema, { labelSelector: CONFIG_MAP_LABEL })) {
    const isOursToDelete =
      metadata.annotations[PUBLISHER] === owner || now - Date.parse(metadata.creationTimestamp) > HOUR;
    if (keep.has(metadata.name) || !isOursToDelete) continue;
    await api
      .request({ method: 'DELETE', path: `${CONFIG_MAPS}/${metadata.name}` }, anySchema)
      .catch(ignoring(404));
  }
}
