import { ClusterError } from '../kubernetes/errors.ts';
import type { NodePlan } from '../plan/diff/node.ts';
import { error } from '../util/problem.ts';
import { writeNode, type Writer } from './write-node.ts';

/** One node's 500 may be a webhook choking on that node; this many in a row is the cluster. */
const SERVER_ERRORS_IN_A_ROW = 8;

/** Writes the nodes in order, several at a time. Returns whether it got through them all. */
export async function writeAll(plans: NodePlan[], writer: Writer): Promise<boolean> {
  const { shouldStop, onOutcome } = writer;
  let next = 0;
  let errorsInARow = 0;
  const failures: unknown[] = [];

  const work = async (): Promise<void> => {
    for (let plan = plans[next]; plan && failures.length === 0 && !shouldStop(); plan = plans[next]) {
      next++;
      try {
        onOutcome(await writeNode(plan, writer));
        errorsInARow = 0;
      } catch (thrown) {
        const isPassing =
          thrown instanceof ClusterError &&
          thrown.fault === 'server' &&
          ++errorsInARow < SERVER_ERRORS_IN_A_ROW;
        if (isPassing)
          onOutcome({ result: 'postponed', plan, problem: error('server-error', thrown.message) });
        else failures.push(thrown);
      }
    }
  };
  // Every write must have ended before a failure is passed on: the next pass may start at once.
  await Promise.all(Array.from({ length: writer.context.cluster.api.concurrency }, work));
  if (failures.length > 0) throw failures[0];
  return next === plans.length;
}
