import * as z from 'zod';
import { isRecord } from '../../util/hash.ts';
import { interner, type Intern } from '../../util/interner.ts';
import { textMap } from './node.ts';
import { nodeSelectorSchema, type NodeSelectorTerm } from './selector.ts';
import { tolerationSchema, type Toleration } from './toleration.ts';

/** A pod's controller, or the pod itself, with kind `Pod`, if it has none. */
export interface WorkloadRef {
  namespace: string;
  kind: string;
  name: string;
}

/** What a pod, or a template of pods, asks of a node. */
export interface Constraints {
  nodeSelector: Record<string, string>;
  /** The required node affinity. */
  nodeTerms?: NodeSelectorTerm[];
  tolerations: Toleration[];
  /** The `nodeName` of the template. Such pods bypass the scheduler. */
  fixedNode?: string;
}

/** The parts of a Pod that nodesync reads. Pods may share their maps and lists, so never change those. */
export interface Pod extends Constraints {
  name: string;
  namespace: string;
  uid: string;
  /** Absent until the pod is scheduled. */
  node?: string;
  workload: WorkloadRef;
  labels: Record<string, string>;
  phase: string;
  ready: boolean;
  terminating: boolean;
  /** The API server's mirror of a pod that a kubelet runs from a file. */
  static: boolean;
  /** Static and DaemonSet pods would come straight back, so a drain leaves them. */
  staysOnNode: boolean;
  /** The PersistentVolumeClaims that its replacement would mount too. */
  claims: string[];
  /** The claims of its generic ephemeral volumes, until it is scheduled. A replacement gets new ones. */
  ephemeralClaims: string[];
}

export const podSpecSchema = z.object({
  nodeName: z.string().optional(),
  nodeSelector: textMap,
  affinity: z
    .object({
      nodeAffinity: z
        .object({ requiredDuringSchedulingIgnoredDuringExecution: nodeSelectorSchema.optional() })
        .optional(),
    })
    .optional(),
  tolerations: z.array(tolerationSchema).default([]),
});

export const requiredTerms = ({ affinity }: z.output<typeof podSpecSchema>): NodeSelectorTerm[] | undefined =>
  affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;

// Looked at in place, and never copied or kept.
const opaque = z.custom<Record<string, unknown>>(isRecord).optional();

const wireSchema = z.object({
  metadata: z.object({
    name: z.string(),
    namespace: z.string(),
    uid: z.string(),
    deletionTimestamp: z.string().optional(),
    labels: textMap,
    annotations: opaque,
    ownerReferences: z
      .array(z.object({ kind: z.string(), name: z.string(), controller: z.boolean().optional() }))
      .default([]),
    managedFields: z.array(z.object({ manager: z.string().optional(), fieldsV1: opaque })).default([]),
  }),
  spec: podSpecSchema.extend({
    volumes: z
      .array(
        z.object({
          name: z.string(),
          persistentVolumeClaim: z.object({ claimName: z.string() }).optional(),
          ephemeral: opaque,
        }),
      )
      .default([]),
  }),
  status: z
    .object({
      phase: z.string().optional(),
      conditions: z.array(z.object({ type: z.string(), status: z.string() })).optional(),
    })
    .default({}),
});

type WirePod = z.output<typeof wireSchema>;

/** A binding leaves no managed field, so the controller manager owns `nodeName` only if a template gave it. */
function hasNodeFromTemplate({ managedFields }: WirePod['metadata']): boolean {
  return managedFields.some(({ manager, fieldsV1 }) => {
    const spec = fieldsV1?.['f:spec'];
    return manager === 'kube-controller-manager' && isRecord(spec) && 'f:nodeName' in spec;
  });
}

function toPod({ metadata, spec, status }: WirePod, intern: Intern): Pod {
  const { name, namespace, ownerReferences } = metadata;
  const owner = ownerReferences.find(({ controller }) => controller) ?? { kind: 'Pod', name };
  const isStatic = metadata.annotations?.['kubernetes.io/config.mirror'] !== undefined;
  const terms = requiredTerms(spec);
  const ephemeral = spec.nodeName ? [] : spec.volumes.filter((volume) => volume.ephemeral);
  return {
    name,
    namespace,
    uid: metadata.uid,
    node: spec.nodeName || undefined,
    workload: intern({ namespace, kind: owner.kind, name: owner.name }),
    labels: intern(metadata.labels),
    phase: status.phase ?? 'Pending',
    ready: status.conditions?.some((one) => one.type === 'Ready' && one.status === 'True') ?? false,
    terminating: metadata.deletionTimestamp !== undefined,
    static: isStatic,
    staysOnNode: isStatic || ownerReferences.some(({ kind }) => kind === 'DaemonSet'),
    nodeSelector: intern(spec.nodeSelector),
    nodeTerms: terms && intern(terms),
    tolerations: intern(spec.tolerations),
    fixedNode: hasNodeFromTemplate(metadata) ? spec.nodeName : undefined,
    claims: intern(spec.volumes.flatMap((volume) => volume.persistentVolumeClaim?.claimName ?? [])),
    ephemeralClaims: intern(ephemeral.map((volume) => `${name}-${volume.name}`)),
  };
}

export const podSchema = wireSchema.transform((pod) => toPod(pod, (value) => value));

/** For one large listing: the pods that it parses share whatever they have in common. */
export function sharingPodSchema(): z.ZodType<Pod> {
  const intern = interner();
  return wireSchema.transform((pod) => toPod(pod, intern));
}

/** False for finished, terminating and static pods, which no change to a Node can harm. */
export const isLive = (pod: Pod): boolean =>
  !pod.terminating && !pod.static && pod.phase !== 'Succeeded' && pod.phase !== 'Failed';
