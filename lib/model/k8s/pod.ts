import * as z from 'zod';
import { interner, type Intern } from '../../util/interner.ts';
import type { Loss } from '../api/rule.ts';
import { managerOf, type ManagedFields } from './managed-fields.ts';
import { requestsOf, type RequestFields, type Resources } from './resources.ts';
import { nodeSelectorSchema, type NodeSelectorTerm } from './selector.ts';
import type { Toleration } from './toleration.ts';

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
  createdAt: number;
  phase: string;
  ready: boolean;
  /** When `ready` last changed. */
  readyChangedAt: number;
  hasRestarted: boolean;
  /** It is meant to end, as a Job's is. */
  runsToCompletion: boolean;
  /** Why the kubelet rejected it, or evicted it for the node's sake. */
  stoppedFor?: string;
  terminating: boolean;
  requests: Resources;
  priority: number;
  sysctls: string[];
  /** What its eviction would destroy. */
  losses: Loss[];
  /** Its creator chose its node, so no cordon would keep it away. */
  bypassesScheduler: boolean;
  /** The API server's mirror of a pod that a kubelet runs from a file. */
  static: boolean;
  /** Static and DaemonSet pods would come straight back, so a drain leaves them. */
  staysOnNode: boolean;
  /** The PersistentVolumeClaims that its replacement would mount too. */
  claims: string[];
  /** The claims of its generic ephemeral volumes, until it is scheduled. A replacement gets new ones. */
  ephemeralClaims: string[];
}

/** Of a pod, or of a template of pods. */
export interface PodSpec extends RequestFields {
  nodeName?: string;
  nodeSelector?: Record<string, string>;
  affinity?: { nodeAffinity?: { requiredDuringSchedulingIgnoredDuringExecution?: unknown } };
  tolerations?: Toleration[];
  hostNetwork?: boolean;
  priority?: number;
  restartPolicy?: string;
  securityContext?: { sysctls?: { name: string }[] };
  volumes?: {
    name: string;
    persistentVolumeClaim?: { claimName: string };
    ephemeral?: object;
    emptyDir?: object;
  }[];
}

interface WirePod {
  metadata: {
    name: string;
    namespace: string;
    uid: string;
    creationTimestamp?: string;
    deletionTimestamp?: string;
    labels?: Record<string, string>;
    annotations?: Record<string, string>;
    ownerReferences?: { kind: string; name: string; controller?: boolean }[];
    managedFields?: ManagedFields;
  };
  spec: PodSpec;
  status?: {
    phase?: string;
    reason?: string;
    message?: string;
    conditions?: { type: string; status: string; lastTransitionTime?: string }[];
    containerStatuses?: { restartCount?: number }[];
  };
}

export function requiredTerms({ affinity }: PodSpec): NodeSelectorTerm[] | undefined {
  const required = affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution;
  return required ? nodeSelectorSchema.parse(required).nodeSelectorTerms : undefined;
}

function lossesOf({ metadata: { annotations = {}, ownerReferences }, spec }: WirePod): Loss[] {
  const isProtected =
    (annotations['karpenter.sh/do-not-disrupt'] ?? 'false') !== 'false' ||
    annotations['cluster-autoscaler.kubernetes.io/safe-to-evict'] === 'false';
  const losses: Loss[] = [];
  if (!ownerReferences?.some(({ controller }) => controller)) losses.push('bare-pods');
  if (spec.volumes?.some(({ emptyDir }) => emptyDir)) losses.push('emptyDir');
  if (isProtected) losses.push('do-not-disrupt');
  return losses;
}

/** The kubelet also gives these as reasons, for a pod that ran out of time or a machine that shut down. */
const OTHER_ENDS = ['DeadlineExceeded', 'Terminated', 'NodeShutdown'];

/** A pod is also evicted for going over a storage limit of its own. */
export const isOwnEnd = (reason: string, message: string): boolean =>
  OTHER_ENDS.includes(reason) || (reason === 'Evicted' && !message.includes('The node'));

const timeOf = (text = ''): number => Date.parse(text) || 0;

type Health = Pick<Pod, 'phase' | 'ready' | 'readyChangedAt' | 'hasRestarted' | 'stoppedFor'>;

function healthOf(status: WirePod['status'] = {}): Health {
  const { phase = 'Pending', reason = '', message = '' } = status;
  const ready = status.conditions?.find(({ type }) => type === 'Ready');
  return {
    phase,
    ready: ready?.status === 'True',
    readyChangedAt: timeOf(ready?.lastTransitionTime),
    hasRestarted: status.containerStatuses?.some(({ restartCount }) => restartCount) ?? false,
    stoppedFor: phase === 'Failed' && reason && !isOwnEnd(reason, message) ? reason : undefined,
  };
}

function toPod(pod: WirePod, intern: Intern): Pod {
  const { metadata, spec } = pod;
  const { name, namespace, labels = {}, annotations = {}, ownerReferences = [] } = metadata;
  const { nodeName, nodeSelector = {}, tolerations = [], volumes = [], priority = 0 } = spec;
  const owner = ownerReferences.find(({ controller }) => controller) ?? { kind: 'Pod', name };
  const isStatic = 'kubernetes.io/config.mirror' in annotations;
  const ephemeral = nodeName ? [] : volumes.filter((volume) => volume.ephemeral);
  const ephemeralClaims = ephemeral.map((volume) => `${name}-${volume.name}`);
  // A binding leaves no managed field, so `nodeName` has a manager only if the pod was created with it.
  const placedBy = managerOf(metadata.managedFields, 'nodeName');
  const health = healthOf(pod.status);
  const terms = requiredTerms(spec);
  const claims = volumes.flatMap((volume) => volume.persistentVolumeClaim?.claimName ?? []);
  return {
    name,
    namespace,
    uid: metadata.uid,
    node: nodeName || undefined,
    workload: intern({ namespace, kind: owner.kind, name: owner.name }, 'workload'),
    labels: intern(labels, 'labels'),
    createdAt: timeOf(metadata.creationTimestamp),
    runsToCompletion: spec.restartPolicy === 'Never' || spec.restartPolicy === 'OnFailure',
    terminating: metadata.deletionTimestamp !== undefined,
    requests: intern(requestsOf(spec), 'requests'),
    priority,
    sysctls: intern(spec.securityContext?.sysctls?.map((sysctl) => sysctl.name) ?? [], 'sysctls'),
    losses: intern(lossesOf(pod), 'losses'),
    bypassesScheduler: placedBy !== undefined,
    static: isStatic,
    staysOnNode: isStatic || ownerReferences.some(({ kind }) => kind === 'DaemonSet'),
    nodeSelector: intern(nodeSelector, 'nodeSelector'),
    nodeTerms: terms && intern(terms, 'nodeTerms'),
    tolerations: intern(tolerations, 'tolerations'),
    fixedNode: placedBy === 'kube-controller-manager' ? nodeName : undefined,
    claims: intern(claims, 'claims'),
    ephemeralClaims: intern(ephemeralClaims, 'ephemeralClaims'),
    // Not spread, which would make every pod a larger and slower object.
    phase: health.phase,
    ready: health.ready,
    readyChangedAt: health.readyChangedAt,
    hasRestarted: health.hasRestarted,
    stoppedFor: health.stoppedFor,
  };
}

/**
 * For one listing, whose pods share whatever they have in common. The API server has validated them, and checking
 * each field again would add a fifth to the time.
 */
export function podSchema(): z.ZodType<Pod> {
  const intern = interner();
  return z.transform((pod) => toPod(pod as WirePod, intern));
}

export const isFinished = ({ phase }: Pod): boolean => phase === 'Succeeded' || phase === 'Failed';

/** False for finished, terminating and static pods, which no change to a Node can harm. */
export const isLive = (pod: Pod): boolean => !pod.terminating && !pod.static && !isFinished(pod);

export const podName = ({ namespace, name }: Pick<Pod, 'namespace' | 'name'>): string =>
  `${namespace}/${name}`;
