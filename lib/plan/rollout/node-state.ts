import type { Policy } from '../../model/api/policy.ts';
import { ZONE_LABEL, isControlPlane } from '../../model/k8s/keys.ts';
import { labelOf, type Node } from '../../model/k8s/node.ts';
import { meets, parseSelector } from '../../model/k8s/selector.ts';
import type { RolloutControl } from '../../model/stored/items.ts';
import { CORDON } from '../../model/stored/ownership.ts';
import type { KubeletPhase } from '../../model/stored/status.ts';
import { hasControlPlaneRole } from '../../rules/platform9.ts';
import type { PlanContext } from '../context.ts';
import { intentOf, startupTaints, type Assignment, type NodePlan } from '../diff/node.ts';
import { hasAgent, progressOf, type Progress } from './progress.ts';

/** What a node's kubelet should have. A revision of null is its original configuration. */
export interface Target {
  revision: string | null;
  basis: string;
}

export interface RolloutNode {
  node: Node;
  /** Absent when the node's configuration is to stay as it is. */
  target?: Target;
  failureDomain: string;
  controlPlane: boolean;
  /** Still has its startup taint, and so runs no workloads. */
  starting: boolean;
  /** The guard holds a change to it, and the same accident may be behind its new configuration. */
  held: boolean;
}

export interface NodeRolloutState extends RolloutNode {
  phase: KubeletPhase;
  detail?: string;
  /** Uses up one of `maxUnavailable`. */
  unavailable: boolean;
  /** Its agent is still at work on a pointer, which may be one that is no longer wanted. */
  busy: boolean;
  /** An earlier configuration failed on it or is still under way, so it goes first. */
  recovering: boolean;
}

const ORIGINAL: Target = { revision: null, basis: 'original' };

export function kubeletTarget(assignment: Assignment, { cluster }: PlanContext): Target | undefined {
  const kubelet = intentOf(assignment)?.kubelet;
  if (typeof kubelet === 'object') return { revision: kubelet.revision, basis: kubelet.basis };
  if (kubelet === 'withheld') return undefined;
  if (assignment.role === 'orphaned') return cluster.onDelete === 'all' ? ORIGINAL : undefined;
  return kubelet === 'none' || assignment.role === 'released' ? ORIGINAL : undefined;
}

export function asRolloutNode(
  { node, decision: { assignment } }: NodePlan,
  held: boolean,
  context: PlanContext,
): RolloutNode {
  const matched = assignment.role === 'matched' ? assignment : undefined;
  const roles = matched?.record.machine.roles ?? [];
  return {
    node,
    target: kubeletTarget(assignment, context),
    held,
    failureDomain: matched?.failureDomain ?? labelOf(node, ZONE_LABEL) ?? '',
    controlPlane: hasControlPlaneRole(roles) || roles.includes('etcd') || isControlPlane(node.settings),
    starting: startupTaints(node, context.cluster).length > 0,
  };
}

/** The node has a configuration of ours, or is to get one. */
export const isConfigured = ({ node, target }: RolloutNode): boolean =>
  Boolean(node.pointer ?? target?.revision ?? node.report?.current);

/** A bare word is a node's name or a label's key. Throws an InputError for anything that is no selector. */
export function parseSkip(text: string): (node: Node) => boolean {
  if (/^[a-z0-9.-]+$/.test(text)) return (node) => node.name === text || labelOf(node, text) !== undefined;
  const requirements = parseSelector(text);
  return (node) => requirements.every((requirement) => meets(labelOf(node, requirement.key), requirement));
}

export function rolloutStateOf(
  entry: RolloutNode,
  limits: Policy['rollout'],
  control: RolloutControl,
  now: number,
): NodeRolloutState {
  const { node, target, starting } = entry;
  const progress = progressOf(node, limits, now);
  const busy = progress.state === 'draining' || progress.state === 'updating';
  const recovering = busy || 'reason' in progress;
  const obstacle = starting ? undefined : obstacleOf(node);
  const isDown = busy || obstacle !== undefined || progress.state === 'silent';
  const unavailable = isDown && !starting && node.report !== undefined;
  const stand = (phase: KubeletPhase, detail?: string): NodeRolloutState => ({
    ...entry,
    phase,
    detail,
    unavailable,
    busy,
    recovering,
  });

  if (!target) return stand('unchanged');
  if (givenRevision(node, target) === target.revision)
    return stand(...phaseOnTarget(entry, progress, control));
  if (recovering) return stand('waiting');
  if (!hasAgent(node, now)) return stand('no-agent');
  return (obstacle ?? entry.held)
    ? stand('left-alone', obstacle ?? 'the guard holds a change to it')
    : stand('waiting');
}

/** A Node that registered anew has lost its pointer, and its kubelet may still have our file. */
function givenRevision({ pointer, report }: Node, target: Target): string | null {
  if (pointer) return pointer.revision;
  return target.revision === null ? (report?.current ?? null) : null;
}

function obstacleOf(node: Node): string | undefined {
  if (node.ready === false) return 'not ready';
  return node.settings.has(CORDON) ? 'cordoned' : undefined;
}

/** The node has been given what it should have. */
function phaseOnTarget(
  entry: RolloutNode,
  progress: Progress,
  control: RolloutControl,
): [KubeletPhase, string?] {
  if (progress.state === 'draining' || progress.state === 'updating') return [progress.state];
  if (!('reason' in progress)) return ['current'];
  // It was asked for nothing new, so its silence says nothing about the configuration.
  if (progress.state === 'silent' && isRevert(entry)) return ['no-agent'];
  const isRetried = control.retries > (entry.node.pointer?.retries ?? 0);
  return isRetried ? ['waiting'] : ['failed', progress.reason];
}

/** The node is to go back to what it last ran in health. */
export const isRevert = ({ node, target }: RolloutNode): boolean => node.report?.current === target?.revision;
