import * as z from 'zod';

export const PLACEMENT_EVENT = { source: 'nodesync', detailType: 'Pool Placed' };

/** The `detail` of the EventBridge event that announces a decision. */
export const placementEventSchema = z.object({
  version: z.literal(1),
  deployment: z.string(),
  cluster: z.string(),
  pool: z.string(),
  failureDomain: z.string(),
  previousFailureDomain: z.string().nullable(),
  /** The same in every repeat of one decision. Of two decisions for a pool, the later one stands. */
  decidedAt: z.iso.datetime(),
});

export type PlacementEvent = z.infer<typeof placementEventSchema>;
