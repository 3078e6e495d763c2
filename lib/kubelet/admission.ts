// A kubelet that restarts admits its pods anew, and kills those for which it has no room. This works out how much
// room a configuration leaves. The node's own settings are not known one by one, only by their sum, so the answer
// is a range.
import { orderBy, sumBy } from 'es-toolkit';
import type { Node } from '../model/k8s/node.ts';
import { isFinished, type Pod } from '../model/k8s/pod.ts';
import {
  RESOURCES,
  amountOf,
  eachResource,
  fitsIn,
  minus,
  type Resource,
  type Resources,
} from '../model/k8s/resources.ts';
import type { KubeletFields, Room } from '../model/stored/kubelet-annotations.ts';
import { error, type Problem } from '../util/problem.ts';
import { globMatcher } from '../util/text.ts';
import { countCpus, shareOf } from './quantity.ts';
import type { KubeletSettings } from './schema.ts';

export interface RoomRange {
  least: Room;
  most: Room;
}

type Reserved = Exclude<Resource, 'pods'>;

const DEFAULT_MAX_PODS = 110;
const SIGNALS = { memory: 'memory.available', 'ephemeral-storage': 'nodefs.available' } as const;

/** Undefined until a kubelet has reported. */
export function allocatableOf({ allocatable = {} }: Node): Resources | undefined {
  if (allocatable.pods === undefined) return undefined;
  return eachResource((resource) => amountOf(resource, allocatable[resource]) ?? 0);
}

/** Huge pages count towards a node's memory, but no request for memory can use them. */
function usableOf({ capacity }: Node, resource: Reserved): number {
  const hugePages = Object.keys(capacity).filter(
    (name) => resource === 'memory' && name.startsWith('hugepages-'),
  );
  const amount = (name: string): number => amountOf(resource, capacity[name]) ?? 0;
  return amount(resource) - sumBy(hugePages, amount);
}

/** For Kubernetes, for the system, and for the eviction threshold. Undefined where the node's own value stands. */
function reservations(settings: KubeletSettings, node: Node, resource: Reserved): (number | undefined)[] {
  const { kubeReserved, systemReserved, evictionHard, reservedSystemCPUs } = settings;
  if (resource === 'cpu' && reservedSystemCPUs) return [0, countCpus(reservedSystemCPUs) * 1000, 0];
  const threshold = resource === 'cpu' ? '0' : evictionHard?.[SIGNALS[resource]];
  const capacity = amountOf(resource, node.capacity[resource]) ?? 0;
  return [kubeReserved?.[resource], systemReserved?.[resource], threshold].map((value) => {
    if (value === undefined) return undefined;
    return amountOf(resource, value) ?? Math.ceil(shareOf(value, capacity));
  });
}

interface Change {
  node: Node;
  before: KubeletSettings;
  after: KubeletSettings;
  present: Resources;
  original?: Resources;
}

const total = (parts: (number | undefined)[]): number => sumBy(parts, (part) => part ?? 0);

function rangeOfReserved({ node, before, after, present, original }: Change, resource: Reserved): number[] {
  const [was, is] = [reservations(before, node, resource), reservations(after, node, resource)];
  if (was.join() === is.join()) return [present[resource], present[resource]];
  const usable = usableOf(node, resource);
  const isNew = is.some((part, index) => part !== undefined && was[index] === undefined);
  const dropped = was.filter((part, index) => part !== undefined && is[index] === undefined);
  // What the node's own values reserve now. A value of ours takes the place of one of them, and we cannot tell which.
  const own = Math.max(0, usable - present[resource] - total(was));
  const ownAtMost = dropped.length > 0 && original ? usable - original[resource] : own + total(dropped);
  const left = usable - total(is);
  return [left - (is.includes(undefined) ? ownAtMost : 0), left - (isNew ? 0 : own)];
}

function mostPods({ node, before, after, present, original }: Change): number {
  if (before.maxPods === after.maxPods && before.podsPerCore === after.podsPerCore) return present.pods;
  const isOwn = !before.maxPods && !before.podsPerCore;
  const maxPods = after.maxPods || (isOwn ? present.pods : (original?.pods ?? DEFAULT_MAX_PODS));
  const cores = (amountOf('cpu', node.capacity.cpu) ?? Infinity) / 1000;
  return Math.min(maxPods, (after.podsPerCore || Infinity) * cores);
}

/** The room after a change from one configuration of ours to another. Undefined if it cannot be less than now. */
export function roomAfter(node: Node, before: KubeletFields, after: KubeletFields): RoomRange | undefined {
  const present = allocatableOf(node);
  if (!present) return undefined;
  const change: Change = { node, before, after, present, original: node.pointer?.original };
  const [allowed, allowedBefore] = [change.after.allowedUnsafeSysctls, change.before.allowedUnsafeSysctls];
  const sysctls = String(allowed) === String(allowedBefore) ? undefined : (allowed ?? []);
  const bound = (end: number): Room => ({
    ...eachResource((resource) =>
      resource === 'pods' ? mostPods(change) : Math.max(0, rangeOfReserved(change, resource)[end] ?? 0),
    ),
    sysctls,
  });
  const least = bound(0);
  const shrinks = sysctls !== undefined || RESOURCES.some((resource) => least[resource] < present[resource]);
  return shrinks ? { least, most: bound(1) } : undefined;
}

/** Less than this, and less than a tenth of the node, is no place for workloads. */
const NEXT_TO_NOTHING = { cpu: 500, memory: 2 ** 30, 'ephemeral-storage': 2 ** 30 };

/** `checkKubeletOnNode` reports reservations that exceed the whole capacity, huge pages included. */
export function starvationErrors(fields: KubeletFields, node: Node): Problem[] {
  return (['cpu', 'memory', 'ephemeral-storage'] as const).flatMap((resource) => {
    const usable = usableOf(node, resource);
    const reserved = total(reservations(fields, node, resource));
    if (reserved > (amountOf(resource, node.capacity[resource]) ?? 0)) return [];
    const left = Math.max(0, usable - reserved);
    if (left >= Math.min(usable / 10, NEXT_TO_NOTHING[resource])) return [];
    const amount = resource === 'cpu' ? `${left}m` : `${Math.floor(left / 2 ** 20)}Mi`;
    const message = `kubelet reservations of ${resource} leave ${amount} of the node's ${node.capacity[resource] ?? ''} for pods, which is next to nothing`;
    return [error('kubelet-above-capacity', message)];
  });
}

const SAFE_SYSCTLS = [
  'kernel.shm_rmid_forced',
  ...[
    'ip_local_port_range',
    'ip_local_reserved_ports',
    'ip_unprivileged_port_start',
    'ping_group_range',
    'tcp_fin_timeout',
    'tcp_keepalive_*',
    'tcp_rmem',
    'tcp_syncookies',
    'tcp_wmem',
  ].map((name) => `net.ipv4.${name}`),
];

/**
 * The pods that must go so that the others are admitted in any order, and the room that those leave.
 * The pods that cannot move come first, then those of higher priority, with more to lose, and older.
 */
export function admit(pods: Pod[], room: Room): { unfit: Pod[]; free: Resources } {
  const isAllowed = room.sysctls && globMatcher([...SAFE_SYSCTLS, ...room.sysctls]);
  const inOrder = orderBy(
    pods.filter((pod) => !isFinished(pod)),
    ['terminating', 'staysOnNode', 'priority', ({ losses }) => losses.length, 'createdAt', 'name'],
    ['asc', 'desc', 'desc', 'desc', 'asc', 'asc'],
  );
  const unfit: Pod[] = [];
  let free: Resources = room;
  for (const pod of inOrder) {
    const hasSysctls = !isAllowed || pod.sysctls.every((name) => isAllowed(name.replaceAll('/', '.')));
    if (hasSysctls && fitsIn(pod.requests, free)) free = minus(free, pod.requests);
    else unfit.push(pod);
  }
  return { unfit, free };
}
