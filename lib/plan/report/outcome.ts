import type { Node } from '../../model/k8s/node.ts';
import type { Problem } from '../../util/problem.ts';
import type { NodePlan } from '../diff/node.ts';

/** What came of one node's plan. `refused` lasts until somebody acts; `postponed` passes by itself. */
export interface Outcome {
  result: 'written' | 'unchanged' | 'gone' | 'refused' | 'postponed';
  /** The plan that was carried out, which after a conflict is not the first one. */
  plan: NodePlan;
  after?: Node;
  problem?: Problem;
}
