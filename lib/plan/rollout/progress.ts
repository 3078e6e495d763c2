// Where one node stands with the pointer that it has, read off the Node alone.
import type { Policy } from '../../model/api/policy.ts';
import type { Node } from '../../model/k8s/node.ts';
import { AGENT_HEARTBEAT, type AgentReport, type Pointer } from '../../model/stored/kubelet-annotations.ts';
import { milliseconds } from '../../util/duration.ts';

export type Progress =
  { state: 'none' | 'applied' | 'draining' | 'updating' } | { state: 'failed' | 'silent'; reason: string };

function answerTo(pointer: Pointer | null | undefined, { report }: Node): AgentReport | undefined {
  return pointer && report?.id === pointer.id ? report : undefined;
}

export function hasApplied(node: Node, revision: string | null): boolean {
  return node.pointer?.revision === revision && answerTo(node.pointer, node)?.state === 'applied';
}

/** The node stays cordoned from the start of its drain until the agent's verdict. */
export function isDraining(pointer: Pointer | null | undefined, node: Node): boolean {
  if (pointer?.drain !== 'started' && pointer?.drain !== 'done') return false;
  const state = answerTo(pointer, node)?.state;
  // An agent that repairs an applied revision reports `applying` again.
  return state !== 'applied' && state !== 'failed' && !(state && node.report?.current === pointer.revision);
}

export function hasAgent(node: Node, now: number): boolean {
  return node.report !== undefined && now - (node.agentSeenAt ?? now) < 3 * AGENT_HEARTBEAT;
}

export function progressOf(node: Node, { timeout }: Policy['rollout'], now: number): Progress {
  const { pointer } = node;
  if (!pointer) return { state: 'none' };
  const answer = answerTo(pointer, node);
  if (answer?.state === 'applied') return { state: 'applied' };
  if (answer?.state === 'failed')
    return { state: 'failed', reason: answer.reason ?? 'the agent gave no reason' };
  if (pointer.drain === 'failed') return { state: 'failed', reason: pointer.reason ?? 'the drain failed' };
  if (pointer.drain === 'started' || (!pointer.drain && answer?.state === 'needs-drain'))
    return { state: 'draining' };

  const isOverdue = now > Date.parse(pointer.at) + pointer.soakSeconds * 1000 + milliseconds(timeout);
  return isOverdue
    ? { state: 'silent', reason: `the agent gave no verdict within ${timeout}` }
    : { state: 'updating' };
}
