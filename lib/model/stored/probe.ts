// What `nodesync doctor` sends through the pipeline, and what the functions answer.
import * as z from 'zod';
import { openEnum, openObject } from '../../util/open-object.ts';
import { messageOf } from '../../util/problem.ts';

export const PROBE_TYPE = 'nodesync.probe';

/** The `source` of a probe that travels by EventBridge. Its `detail-type` is the deployment's name. */
export const PROBE_SOURCE = 'nodesync.doctor';

export const probeSchema = z.object({
  type: z.literal(PROBE_TYPE),
  v: z.literal(1),
  /** One run of `doctor`. */
  id: z.uuid(),
  /** The way that this probe takes, or what it is about. Unique within the run. */
  route: z.string().max(600),
  /** Asks reconcile to test this cluster. */
  cluster: z.string().optional(),
  /** Asks ingest to look for these Nodes' instances in EC2. */
  providerIds: z.array(z.string()).max(20).optional(),
});

export type Probe = z.infer<typeof probeSchema>;

export const ROUTES = {
  /** Straight to the event queue. Each function that it passes tests its own permissions. */
  queue: 'queue',
  /** Reconcile sends it back to the event queue with a delay, as it does a follow-up. */
  followUp: 'follow-up',
  sweepEvent: 'sweep event',
  sweepWake: 'sweep wake-up',
  watchWake: 'watch wake-up',
  webhook: 'webhook',
} as const;

export const findingSchema = openObject({
  result: openEnum<'ok' | 'warning' | 'error' | 'unchecked'>(),
  message: z.string(),
  remedy: z.string().optional(),
});

export type Finding = z.infer<typeof findingSchema>;

export const passed = (message: string): Finding => ({ result: 'ok', message });
export const doubtful = (message: string, remedy: string): Finding => ({
  result: 'warning',
  message,
  remedy,
});
export const failed = (message: string, remedy: string): Finding => ({ result: 'error', message, remedy });
export const unchecked = (message: string, remedy?: string): Finding => ({
  result: 'unchecked',
  message,
  remedy,
});

/** Runs one test. If it throws, that is the finding: `cannot <what>: <cause>`. */
export async function attempt(
  what: string,
  remedy: string,
  test: () => Promise<Finding[]>,
  verdict: (message: string, remedy: string) => Finding = failed,
): Promise<Finding[]> {
  try {
    return await test();
  } catch (thrown) {
    return [verdict(`cannot ${what}: ${messageOf(thrown).slice(0, 1000)}`, remedy)];
  }
}

/** What one function notes of a probe that has reached it. */
export const sightingSchema = openObject({
  by: openEnum<'ingest' | 'reconcile'>(),
  route: z.string(),
  at: z.number(),
  findings: z.array(findingSchema),
  /** Of a cluster: how many agents run each version, and the provider ids of a few EC2 nodes. */
  agents: z.array(z.tuple([z.string(), z.number()])).optional(),
  providerIds: z.array(z.string()).optional(),
});

export type Sighting = z.infer<typeof sightingSchema>;
