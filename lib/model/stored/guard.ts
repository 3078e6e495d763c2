// What the guard stores between passes.
import * as z from 'zod';
import { openObject } from '../../util/open-object.ts';
import { textMap } from '../k8s/node.ts';

const disruptionSchema = openObject({
  node: z.string(),
  /** The labels that it lost, each as `key` and as `key=value`. */
  lost: z.array(z.string()),
  /** It was cordoned or tainted, and if so, with NoExecute. */
  closed: z.boolean().optional(),
  evicting: z.boolean().optional(),
});

export type Disruption = z.infer<typeof disruptionSchema>;
export type Dated<T> = T & { at: number };
export const disruptionsSchema = z.array(disruptionSchema);

export const labelCountsSchema = z.array(z.tuple([z.string(), z.number()]));
export type LabelCounts = z.infer<typeof labelCountsSchema>;

/** By workload or budget: how many of its pods are harmed. */
const harmSchema = z.record(z.string(), z.number());

export const approvalSchema = openObject({
  fingerprints: z.array(z.string()),
  /** The settings that it is about. */
  ids: z.array(z.string()).default([]),
  at: z.number(),
  /** Those of the fingerprints whose change was due no longer. If it comes again, it is a new change. */
  spent: z.array(z.string()).optional(),
  /** What was shown. */
  harm: harmSchema.optional(),
  by: z.array(openObject({ name: z.string(), fingerprints: z.array(z.string()) })).optional(),
});

export type Approval = z.infer<typeof approvalSchema>;

const heldChangeSchema = openObject({
  node: z.string(),
  id: z.string(),
  fingerprint: z.string(),
  rule: z.string().optional(),
  /** The rule revision that caused it. Absent when the inventory or the node did. */
  revision: z.number().optional(),
  isUndo: z.boolean().optional(),
});

export type HeldChange = z.infer<typeof heldChangeSchema>;

/** A hold in full. The status has a summary of it. */
const storedHoldSchema = openObject({
  id: z.string(),
  firstId: z.string().optional(),
  since: z.number(),
  /** When it began, so that growth alone does not lift it. */
  clusterSize: z.number(),
  /** The limit on node counts that it broke. */
  limit: z.string().optional(),
  changes: z.array(heldChangeSchema),
  excused: z.array(z.string()),
  harm: harmSchema,
});

export type StoredHold = z.infer<typeof storedHoldSchema>;

export const heldSchema = openObject({
  holds: z.array(storedHoldSchema).default([]),
  /** By node name, for `approve --selector`, which has no access to the cluster. */
  labels: z.array(z.tuple([z.string(), textMap])).default([]),
});

export type Held = z.infer<typeof heldSchema>;

/** How many nodes have each label: among all nodes, and among those that take pods. */
export type ClusterLabelCounts = Record<'all' | 'open', LabelCounts>;
