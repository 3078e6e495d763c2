import { setTimeout as sleep } from 'node:timers/promises';
import { describeSetting } from '../rules/intent.ts';
import type { KubeApi } from '../kubernetes/api.ts';
import { RequestError, hasStatus } from '../kubernetes/errors.ts';
import { getNode, patchNode } from '../kubernetes/nodes.ts';
import type { Node } from '../model/k8s/node.ts';
import { CORDON, type SettingId } from '../model/stored/ownership.ts';
import { error } from '../util/problem.ts';
import { printable } from '../util/text.ts';
import type { Change } from '../plan/diff/changes.ts';
import { planNode, type Assignment, type NodePlan, type PlanContext } from '../plan/diff/node.ts';
import type { Outcome } from '../plan/report/outcome.ts';
import { needsWrite, nodePatch } from '../plan/diff/patch.ts';

export interface Writer {
  api: KubeApi;
  context: PlanContext;
  /** What a node that changed under us is to nodesync now. */
  reassign: (node: Node, before: Assignment) => Assignment;
}

const ATTEMPTS = 8;

/** Writes one node. If it has changed since it was read, it is read and planned again. */
export async function writeNode(first: NodePlan, writer: Writer): Promise<Outcome> {
  let plan = first;
  for (let attempt = 1; attempt <= ATTEMPTS; attempt++) {
    if (!needsWrite(plan, writer.context)) return { result: 'unchanged', plan };
    try {
      return await write(plan, writer);
    } catch (thrown) {
      if (!hasStatus(thrown, 404, 409)) throw thrown;
    }
    if (attempt > 1) await sleep(Math.random() * 20 * attempt);
    const node = await getNode(writer.api, plan.node.name);
    if (!node) return { result: 'gone', plan };
    plan = replan(plan, node, writer);
  }
  return { result: 'postponed', plan, problem: error('busy', 'another writer keeps changing this node') };
}

function replan({ node: before, decision }: NodePlan, node: Node, { context, reassign }: Writer): NodePlan {
  const assignment = reassign(node, decision.assignment);
  // The rollout chose the node as it was then.
  const rolloutState = ({ uid, ready, pointer, settings }: Node): string =>
    [uid, ready, pointer?.id, settings.has(CORDON)].join();
  const isSame = rolloutState(before) === rolloutState(node) && assignment.role === decision.assignment.role;
  return planNode(node, { ...decision, assignment, pointer: isSame ? decision.pointer : undefined }, context);
}

const isRefusal = (thrown: unknown): thrown is RequestError =>
  thrown instanceof RequestError && !hasStatus(thrown, 404, 409);

async function write(plan: NodePlan, writer: Writer): Promise<Outcome> {
  try {
    return {
      result: 'written',
      plan,
      after: await patchNode(writer.api, plan.node, nodePatch(plan, writer.context)),
    };
  } catch (thrown) {
    if (isRefusal(thrown)) return writeWhatIsAllowed(plan, thrown.message, writer);
    throw thrown;
  }
}

/** Dry runs show which changes admission control objects to, so that it costs only those. */
async function writeWhatIsAllowed(
  plan: NodePlan,
  refusal: string,
  { api, context }: Writer,
): Promise<Outcome> {
  const { node, decision, changes } = plan;
  const attempt = (part: NodePlan, dryRun: boolean): Promise<Node | undefined> =>
    patchNode(api, node, nodePatch(part, context), { dryRun }).catch((thrown: unknown) => {
      if (isRefusal(thrown)) return undefined;
      throw thrown;
    });

  const denied = new Set<SettingId>();
  for (const change of changes) {
    const alone = { ...plan, changes: [change], decision: { ...decision, pointer: undefined } };
    if (!(await attempt(alone, true))) denied.add(change.id);
  }
  const rest = planNode(node, { ...decision, denied }, context);
  const after = denied.size > 0 && needsWrite(rest, context) ? await attempt(rest, false) : undefined;

  const names = (some: Change[]): string => some.map(({ id }) => describeSetting(id)).join(', ') || 'nothing';
  const applied = after ? rest.changes : [];
  const missing = changes.filter(({ id }) => !applied.some((change) => change.id === id));
  const notApplied = missing.length > 0 ? names(missing) : "nodesync's own annotations";
  const problem = error(
    'denied',
    `${printable(refusal)}; applied: ${names(applied)}; not applied: ${notApplied}`,
  );
  return after ? { result: 'written', plan: rest, after, problem } : { result: 'refused', plan, problem };
}
