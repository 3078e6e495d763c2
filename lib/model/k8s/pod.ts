import * as z from 'zod';

const requirements = z
  .array(z.object({ key: z.string(), operator: z.string(), values: z.array(z.string()).optional() }))
  .default([]);

const termsSchema = z.array(z.object({ matchExpressions: requirements, matchFields: requirements }));

const affinitySchema = z.object({
  nodeAffinity: z
    .object({
      requiredDuringSchedulingIgnoredDuringExecution: z.object({ nodeSelectorTerms: termsSchema }).optional(),
    })
    .optional(),
});

export const podSchema = z
  .object({
    metadata: z.object({
      name: z.string(),
      namespace: z.string(),
      uid: z.string(),
      deletionTimestamp: z.string().optional(),
      annotations: z.record(z.string(), z.string()).default({}),
      ownerReferences: z.array(z.object({ kind: z.string() })).default([]),
    }),
    spec: z.object({
      nodeSelector: z.record(z.string(), z.string()).default({}),
      affinity: affinitySchema.optional(),
    }),
  })
  .transform(({ metadata, spec }) => ({
    name: metadata.name,
    namespace: metadata.namespace,
    uid: metadata.uid,
    terminating: metadata.deletionTimestamp !== undefined,
    /** Static and DaemonSet pods would come straight back, so a drain leaves them. */
    staysOnNode:
      'kubernetes.io/config.mirror' in metadata.annotations ||
      metadata.ownerReferences.some(({ kind }) => kind === 'DaemonSet'),
    nodeSelector: spec.nodeSelector,
    nodeTerms: spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms,
  }));

/** The parts of a Pod that a drain reads. */
export type Pod = z.output<typeof podSchema>;
