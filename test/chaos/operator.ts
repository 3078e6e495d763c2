// What a person on call would do, by the calls behind `approve` and `redrive --send`.
import { settleDeadLetters, takeDeadLetters } from '../../lib/aws/dead-letters.ts';
import { requestPasses } from '../../lib/operations/control.ts';
import type { Run } from './run-state.ts';

export async function approveHold(run: Run, deployment, cluster: string, approved: Set<string>) {
  const { status } = await deployment.clusters.get(cluster);
  const { hold } = await deployment.clusters.report(cluster);
  if (!hold || hold.id !== status.hold?.id) return;
  for (const node of hold.nodes) approved.add(node);
  await deployment.guard.approve(cluster, hold);
  await requestPasses(deployment, [cluster]);
  run.count('holds approved');
}

/** Sends failed deliveries again. Returns the bodies that were set aside with a reason. */
export async function redrive(run: Run, deployment): Promise<string[]> {
  const letters = await takeDeadLetters(deployment, 20);
  const messages = letters.map(({ message }) => message);
  const failed = messages.filter(({ reason }) => !reason);
  await deployment.queues.sendEvents(failed);
  await settleDeadLetters(deployment, letters, 'delete');
  run.count('messages redriven', failed.length);
  return messages.filter(({ reason }) => reason).map(({ body }) => body);
}
