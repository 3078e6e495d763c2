// The values of table items. Fields may be added; anything else needs a new format version.
import * as z from 'zod';
import { connectionSchema } from '../api/connection.ts';
import type { Machine } from '../api/machine.ts';
import type { ClusterStatus } from './status.ts';

const optionalText = z.string().optional();
const texts = z.record(z.string(), z.string());

/** Only the shape: a record that was accepted once must open under any later rules for input. */
const storedMachineSchema: z.ZodType<Machine> = z.object({
  name: z.string(),
  id: z.string(),
  cluster: optionalText,
  roles: z.array(z.string()),
  state: optionalText,
  pool: optionalText,
  region: optionalText,
  zone: optionalText,
  rack: optionalText,
  host: optionalText,
  addresses: z.array(z.string()),
  providerId: optionalText,
  attributes: texts,
  labels: texts,
});

const orderSchema = z.union([
  z.object({ version: z.number() }),
  z.object({ microseconds: z.number(), place: z.number() }),
]);

export type Order = z.infer<typeof orderSchema>;

/** The authority on one machine. It outlives a delete, so that a late event cannot bring the machine back. */
export const recordSchema = z.object({
  machine: storedMachineSchema.nullable(),
  order: orderSchema,
  event: z.string(),
  sentAt: z.number(),
  /** When the order was last started anew. */
  forcedAt: z.number().optional(),
  /** Clusters that the machine has left, and that have not been told yet. */
  left: z.array(z.string()),
});

export type MachineRecord = z.infer<typeof recordSchema>;

/** A cluster's copy of a record. Null once the machine has left. */
export const clusterCopySchema = z.object({
  machine: storedMachineSchema.nullable(),
  event: z.string(),
  at: z.number(),
});

export const pendingChangeSchema = z.object({ sentAt: z.number(), event: optionalText });

/** By machine key: its node, and a hash of all that the full pass concluded about the pair. */
export const nodeIndexSchema = z.array(z.tuple([z.string(), z.tuple([z.string(), z.string()])]));

const disruptionSchema = z.object({
  node: z.string(),
  /** The labels that it lost, each as `key` and as `key=value`. */
  lost: z.array(z.string()),
});

export type Disruption = z.infer<typeof disruptionSchema>;
export const disruptionsSchema = z.array(disruptionSchema);

export const labelCountsSchema = z.array(z.tuple([z.string(), z.number()]));
export const approvalSchema = z.object({
  fingerprints: z.array(z.string()),
  ids: z.array(z.string()).default([]),
  at: z.number(),
});

const rolloutControlSchema = z.object({
  paused: z.boolean().default(false),
  /** Counts retries. A pointer that failed under a lower count gets another try. */
  retries: z.number().default(0),
  /** Label selectors or node names. */
  skip: z.array(z.string()).default([]),
});

export type RolloutControl = z.infer<typeof rolloutControlSchema>;

/** What operators have asked of one cluster. */
export const controlSchema = z.object({
  paused: z.boolean().default(false),
  rollout: rolloutControlSchema.prefault({}),
  /** Counts requests for a full pass. A counter, since an operator's clock need not agree with a function's. */
  requests: z.number().default(0),
  /** The last requests that asked for these as well. */
  takeOverRequest: z.number().default(0),
  checkRequest: z.number().default(0),
  /** Earlier names whose pauses and placements have been carried over. */
  inherited: z.array(z.string()).default([]),
});

export type Control = z.infer<typeof controlSchema>;

/** How a cluster's name leads to its credentials. */
export const bindingSchema = z.object({
  /** Absent when several connections claim the name and none had it before. */
  connection: connectionSchema.optional(),
  rivals: z.array(z.string()).default([]),
  /** The cluster source that listed it. */
  source: z.string(),
  since: z.number(),
});

export type ClusterBinding = z.infer<typeof bindingSchema>;

/** Each part has one writer: passes write the status, operators the control, and discovery the link. */
export interface ClusterEntry {
  name: string;
  status: ClusterStatus;
  control: Control;
  binding?: ClusterBinding;
}

export const fleetSchema = z.object({
  /** The rule revision that all clusters are to reach. 0 is the empty configuration. */
  revision: z.number().default(0),
  /** Clusters whose wave has not started, with the revision that they stay on. */
  pins: z.array(z.tuple([z.string(), z.number()])).default([]),
  /** The revision that the whole fleet was on before this one. */
  fallback: z.number().optional(),
  /** When the revision or the pins last changed. */
  movedAt: z.number().default(0),
  paused: z.boolean().default(false),
});

export type FleetState = z.infer<typeof fleetSchema>;

export const revisionSchema = z.object({ hash: z.string(), parts: z.number(), at: z.number() });

export const tickSchema = z.object({
  at: z.number(),
  /** Cluster sources that could not be listed. */
  errors: z.array(z.string()),
  /** Why the next wave has not started. */
  waitingFor: optionalText,
});

export const sourceStateSchema = z.object({
  /** A pull that is under way holds the source until then. */
  busyUntil: z.number().default(0),
  triedAt: z.number().optional(),
  readAt: z.number().optional(),
  machines: z.number().optional(),
  error: optionalText,
  rejected: z.array(z.string()).default([]),
});

export type SourceState = z.infer<typeof sourceStateSchema>;

/** A set of messages that make up one change to the inventory. */
export const importSchema = z.object({
  source: z.string(),
  parts: z.number(),
  clusters: z.array(z.string()),
  openedAt: z.number(),
});

export const decisionSchema = z.object({
  failureDomain: z.string(),
  previous: optionalText,
  at: z.number(),
  published: z.boolean(),
});

export type PlacementDecision = z.infer<typeof decisionSchema>;

const historyEntrySchema = z.object({
  at: z.number(),
  node: z.string(),
  machine: optionalText,
  event: optionalText,
  revision: z.number().optional(),
  drift: z.boolean().optional(),
  changes: z.array(
    z.object({
      id: z.string(),
      action: z.string(),
      before: optionalText,
      after: optionalText,
      reason: z.string(),
    }),
  ),
});

export type HistoryEntry = z.infer<typeof historyEntrySchema>;
export const historySchema = z.array(historyEntrySchema);

/** A request to look at a cluster. `hops` counts the invocations that led to it. */
export const wakeSchema = z.object({
  type: z.literal('nodesync.wake'),
  v: z.literal(1),
  cluster: z.string(),
  hops: z.number(),
});

export type Wake = z.infer<typeof wakeSchema>;
