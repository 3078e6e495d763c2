// A kubelet's Event of a pod that it rejected or evicted. It outlives the pod, which a controller may delete at once.
import * as z from 'zod';
import { isOwnEnd } from './pod.ts';

export interface PodStop {
  namespace: string;
  name: string;
  uid: string;
  node: string;
  reason: string;
  /** By the API server's clock. */
  at: number;
}

/** The reasons of the kubelet's admission checks, evictions and preemptions. Its other warnings end no pod. */
const STOPS =
  /^(OutOf.+|Evicted|Preempting|Node(Affinity|Name|Ports)|TaintToleration|AppArmor|VolumeAttachmentLimitExceeded)$|(Admission|Affinity|Alignment)Error$|(Forbidden|NotSupported|Unsupported)$/;

const text = z.string().default('');

/** Gives a list of one, or an empty one for any other Event. */
export const podStopSchema = z
  .object({
    metadata: z.object({ creationTimestamp: z.string() }),
    involvedObject: z.object({ namespace: text, name: text, uid: text }),
    source: z.object({ host: text }),
    reason: text,
    message: text,
  })
  .transform(({ metadata, involvedObject, source, reason, message }): PodStop[] =>
    STOPS.test(reason) && !isOwnEnd(reason, message)
      ? [{ ...involvedObject, node: source.host, reason, at: Date.parse(metadata.creationTimestamp) }]
      : [],
  );
