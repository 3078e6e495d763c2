import { nodeSchema } from '../../../lib/model/k8s/node.ts';
import { ImpactModel } from '../../../lib/plan/impact/impact.ts';
import { wireNode } from '../../support/planning.ts';

export const node = (name, labels = {}, spec = {}) => nodeSchema.parse(wireNode(name, { labels, ...spec }));

/** `volumes` are by the name of their claim. */
export function model(nodes, pods, { volumes = {}, ...more } = {}) {
  const byClaim = new Map(Object.entries(volumes).map(([claim, volume]) => [`default/${claim}`, volume]));
  return new ImpactModel(nodes, { daemonSets: [], budgets: [], pods, volumes: byClaim, ...more });
}

export const label = (node, key, after?) => ({ node, id: `label:${key}`, after });
export const taint = (node, effect = 'NoExecute', after = '') => ({ node, id: `taint:t:${effect}`, after });
export const cordon = (node) => ({ node, id: 'cordon:', after: 'true' });

export const podNames = (entries) => entries.flatMap(({ pods }) => pods.map(({ name }) => name));
