import type { KubeApi } from '../kubernetes/api.ts';
import { listNodes } from '../kubernetes/nodes.ts';
import type { InventoryRecord } from '../model/api/machine.ts';
import { FAILURE_DOMAIN_LABEL, POOL_LABEL } from '../model/k8s/keys.ts';
import { labelOf, type Node } from '../model/k8s/node.ts';
import { controlSchema } from '../model/stored/items.ts';
import { CLI_OWNER } from '../model/stored/ownership.ts';
import { placeRecords } from '../placement/placement.ts';
import type { PlanContext } from '../plan/context.ts';
import { NO_MEMORY, type GuardState } from '../plan/guard/state.ts';
import type { Snapshot } from '../plan/snapshot.ts';
import type { Clock } from '../util/clock.ts';

/** The part of an inventory file that concerns one cluster. */
export interface FileInput extends Pick<PlanContext, 'rulebook' | 'covers' | 'takeOver'> {
  records: InventoryRecord[];
  approve: boolean;
}

export async function loadFromFile(
  api: KubeApi,
  { records, approve, ...input }: FileInput,
  clock: Clock,
): Promise<Snapshot> {
  const { cluster } = input.rulebook;
  const nodes = await listNodes(api);
  const context: PlanContext = {
    ...input,
    cluster,
    placement: placeRecords(input.rulebook, records, decisionsOn(nodes)),
    owner: CLI_OWNER,
    readOnly: cluster.mode === 'observe',
    ignoresUnmanagedNodes: true,
    hasNoInventory: records.length === 0,
    alwaysReadsPods: true,
    now: clock.now(),
  };
  const guard: GuardState = { ...NO_MEMORY, approval: approve ? 'all' : undefined };
  return { context, records, nodes, guard, rollout: controlSchema.parse({}).rollout };
}

/** Without a table, the labels from earlier runs are what makes a placement stick. */
function decisionsOn(nodes: Node[]): Map<string, string> {
  return new Map(
    nodes.flatMap((node): [string, string][] => {
      const pool = labelOf(node, POOL_LABEL);
      const domain = labelOf(node, FAILURE_DOMAIN_LABEL);
      return pool && domain ? [[pool, domain]] : [];
    }),
  );
}
