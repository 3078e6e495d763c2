import { once } from 'es-toolkit';
import * as z from 'zod';
import { FIELD_MANAGER } from '../model/k8s/managed-fields.ts';
import {
  nodeMetadataSchema,
  nodeSchema,
  readMetadata,
  withMetadata,
  type Node,
  type NodeMetadata,
} from '../model/k8s/node.ts';
import type { NodePatch } from '../plan/diff/patch.ts';
import { anySchema } from '../util/validation.ts';
import { METADATA_LIST, METADATA_ONLY, type KubeApi } from './api.ts';
import { ignoring } from './errors.ts';
import { openWatch, type WatchEvent } from './watch.ts';

const NODES = '/api/v1/nodes';
const pathOf = (name: string): string => `${NODES}/${encodeURIComponent(name)}`;

// Over half of a busy Node is its list of images, and cutting that out is quicker than parsing it. Inside a string
// these quotes would be escaped, so nothing else can match. A list in any other form stays.
const IMAGES = /,"images":\[(?:\{"names":\[(?:"[^"\\]*",?)*\],"sizeBytes":\d+\},?)*\]/g;

export const withoutImages = (json: string): string => json.replace(IMAGES, '');

export const listNodes = (api: KubeApi): Promise<Node[]> =>
  api.list(NODES, nodeSchema, {}, { shorten: withoutImages });

export function getNode(api: KubeApi, name: string): Promise<Node | undefined> {
  return api.request({ path: pathOf(name) }, nodeSchema).catch(ignoring(404));
}

const versionSchema = z.object({ metadata: z.object({ resourceVersion: z.string() }) });

/** A resourceVersion from which a watch sees every later change. */
export async function presentVersion(api: KubeApi): Promise<string> {
  const request = { path: NODES, query: { limit: '1' }, accept: METADATA_LIST };
  return (await api.request(request, versionSchema)).metadata.resourceVersion;
}

export interface NodeChange {
  resourceVersion: string;
  /** Absent in a bookmark. */
  node?: NodeMetadata;
  status?: Node;
  isGone?: boolean;
}

/** Watches are not compressed, and most of a Node is its status, so that is asked for only where it is needed. */
export async function watchNodes(
  api: KubeApi,
  { from, seconds, withStatus }: { from: string; seconds: number; withStatus: boolean },
  signal: AbortSignal,
): Promise<AsyncIterable<NodeChange[]>> {
  const query = { resourceVersion: from, timeoutSeconds: String(seconds) };
  const batches = await openWatch(
    api,
    { path: NODES, query, accept: withStatus ? undefined : METADATA_ONLY },
    signal,
  );
  const asChange = ({ type, object }: WatchEvent): NodeChange => {
    if (type === 'BOOKMARK') return versionSchema.parse(object).metadata;
    const status = withStatus ? nodeSchema.parse(object) : undefined;
    const node = status ?? readMetadata(nodeMetadataSchema.parse(object).metadata);
    return { resourceVersion: node.resourceVersion, node, status, isGone: type === 'DELETED' };
  };
  return (async function* () {
    for await (const events of batches) yield events.map(asChange);
  })();
}

/** For the fields that we write it means the same as a JSON merge patch, and costs the server an eighth less. */
const contentType = 'application/strategic-merge-patch+json';

/**
 * A merge patch can never create the node, which a server-side apply would. The result gives the node after the
 * write on request, since `apply` has no use for it.
 */
export async function patchNode(
  api: KubeApi,
  node: Node,
  body: NodePatch,
  { dryRun = false } = {},
): Promise<() => Node> {
  // A search for unknown fields would cost the server a stricter decoding of the whole Node.
  const query = { fieldManager: FIELD_MANAGER, fieldValidation: 'Ignore', ...(dryRun && { dryRun: 'All' }) };
  const request = { method: 'PATCH', path: pathOf(node.name), query, body, contentType } as const;
  if (body.spec) {
    const after = await api.request(request, nodeSchema);
    return () => after;
  }
  // The status, which is most of a Node, cannot have changed.
  const answer = await api.requestLazily({ accept: METADATA_ONLY, ...request }, nodeMetadataSchema);
  return once(() => withMetadata(node, answer().metadata));
}

export interface NodeEvent {
  type: 'Normal' | 'Warning';
  reason: string;
  message: string;
  /** Events with the same key are one event, so that a failure that lasts is not repeated. */
  key: string;
}

/** Shows in `kubectl describe node`. */
export async function recordEvent(api: KubeApi, node: Node, { key, ...event }: NodeEvent): Promise<void> {
  const now = new Date().toISOString();
  const body = {
    ...event,
    message: event.message.slice(0, 1000),
    metadata: { name: `${node.name.slice(0, 200).replace(/\W+$/, '')}.${key}` },
    involvedObject: { apiVersion: 'v1', kind: 'Node', name: node.name, uid: node.uid },
    source: { component: 'nodesync' },
    firstTimestamp: now,
    lastTimestamp: now,
    count: 1,
  };
  await api
    .request({ method: 'POST', path: '/api/v1/namespaces/default/events', body }, anySchema)
    .catch(ignoring(409));
}
