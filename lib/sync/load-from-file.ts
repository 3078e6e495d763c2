// Reads a cluster for the CLI, which plans with the same code as the functions.
import type { KubeApi } from '../kubernetes/api.ts';
import { listNodes } from '../kubernetes/nodes.ts';
import { FAILURE_DOMAIN_LABEL, POOL_LABEL } from '../model/k8s/keys.ts';
import type { InventoryRecord } from '../model/api/machine.ts';
import { labelOf, type Node } from '../model/k8s/node.ts';
import { CLI_OWNER } from '../model/stored/ownership.ts';
import { controlSchema } from '../model/stored/items.ts';
import type { Scope } from '../plan/match/assign.ts';
import {
  assignNodes,
  planCluster,
  type Assigned,
  type ClusterPlan,
  type GuardState,
} from '../plan/plan-cluster.ts';
import type { PlanContext } from '../plan/diff/node.ts';
import { placePools, poolsOf } from '../placement/placement.ts';
import type { RolloutInput } from '../plan/rollout/rollout.ts';

export interface Survey {
  /** Absent when the nodes are inferred, because the cluster is out of the CLI's reach. */
  api?: KubeApi;
  scope: Scope;
  assigned: Assigned;
  guard: GuardState;
  control: RolloutInput;
  context: PlanContext;
}

export const planSurvey = ({ assigned, guard, control, context }: Survey): ClusterPlan =>
  planCluster(assigned, guard, control, context);

/** One cluster's share of an inventory file. */
export interface FileShare extends Pick<Scope, 'rulebook' | 'covers' | 'takeOver'> {
  records: InventoryRecord[];
  approve: boolean;
}

export async function surveyWithFile(
  api: KubeApi,
  { records, approve, ...share }: FileShare,
): Promise<Survey & { api: KubeApi }> {
  const { config, cluster } = share.rulebook;
  const nodes = await listNodes(api);
  const placement = placePools(
    cluster,
    poolsOf(config, cluster),
    records.map(({ machine }) => machine),
    decisionsOn(nodes),
  );
  const scope = { ...share, placement, owner: CLI_OWNER };
  return {
    api,
    scope,
    assigned: assignNodes(records, nodes, scope),
    guard: { recent: [], importing: new Set(), isApproved: () => approve },
    control: controlSchema.parse({}).rollout,
    context: {
      cluster,
      owner: CLI_OWNER,
      readOnly: cluster.mode === 'observe',
      ignoresUnmanagedNodes: true,
      now: Date.now(),
    },
  };
}

/** Without a table, the labels from earlier runs are what makes a placement stick. */
function decisionsOn(nodes: Node[]): Map<string, string> {
  return new Map(
    nodes.flatMap((node): [string, string][] => {
      const [pool, domain] = [labelOf(node, POOL_LABEL), labelOf(node, FAILURE_DOMAIN_LABEL)];
      return pool && domain ? [[pool, domain]] : [];
    }),
  );
}
