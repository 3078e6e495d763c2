import pMap from 'p-map';
import type { PendingChange } from '../../store/inventory-store.ts';
import { domainsOf } from '../../store/placement-store.ts';
import { getNode } from '../../kubernetes/nodes.ts';
import { sourceOf } from '../../model/api/machine.ts';
import { assign, type Scope } from '../../plan/match/assign.ts';
import { holdersFromCounts } from '../../plan/guard/label-holders.ts';
import { machineKeyOf } from '../../plan/plan-cluster.ts';
import { fastPathKey } from '../../plan/match/node-index.ts';
import { judge, propose } from '../../plan/guard/limits.ts';
import { couldMatch } from '../../plan/match/match.ts';
import { changesNeedingGuard, planNode, type NodePlan, type PlanContext } from '../../plan/diff/node.ts';
import { placePools, poolsOf } from '../../placement/placement.ts';
import type { Pass } from './pass.ts';
import { writeAll } from '../../sync/write-all.ts';

/**
 * Serves events for machines whose node is known, with one read and one write each.
 * It never decides what needs the whole cluster in view, and returns whether that left nothing to do.
 */
export async function quickPass(pass: Pass, marks: PendingChange[]): Promise<boolean> {
  const { inventory, placements } = pass.input.invocation;
  const { config, cluster } = pass.input.rulebook;
  const context = { ...pass.context(), wasSynced: () => true };
  const pools = poolsOf(config, cluster);
  const decided =
    pools.length > 0 ? domainsOf(await placements.decisions(cluster.name)) : new Map<string, string>();
  const scope = pass.scope(placePools(cluster, pools, [], decided));

  const known = await planKnownNodes(pass, marks, scope, context);
  const plans = await passGuard(pass, known, marks.length === known.length, context);

  const served = new Set<string | undefined>();
  const markOf = new Map(marks.map((mark) => [mark.key, mark]));
  try {
    await writeAll(plans, pass.writer(scope, context), {
      onOutcome(outcome) {
        const key = machineKeyOf(outcome.plan);
        pass.note(outcome, context, markOf.get(key ?? ''));
        const isAsPlanned =
          outcome.plan.withheld.length === 0 && outcome.plan.decision.assignment.role === 'matched';
        if (isAsPlanned && !outcome.problem && outcome.result !== 'gone') served.add(key);
      },
    });
  } finally {
    await pass.record();
  }
  await Promise.all([inventory.clearPending(marks.filter(({ key }) => served.has(key))), pass.announce([])]);
  return marks.every(({ key }) => served.has(key));
}

async function planKnownNodes(
  pass: Pass,
  marks: PendingChange[],
  scope: Scope,
  context: PlanContext,
): Promise<NodePlan[]> {
  const { invocation, entry, api } = pass.input;
  const keys = marks.map(({ key }) => key);
  const [records, matches] = await Promise.all([
    invocation.inventory.clusterRecords(pass.names, keys),
    invocation.clusters.matches(entry.name, keys),
  ]);
  const plans = await pMap(records, async (record) => {
    const [name, conclusion] = matches.get(record.key) ?? [];
    const node = name === undefined ? undefined : await getNode(api, name);
    if (!node || !couldMatch(record.machine, node) || (node.ownership?.machine ?? record.key) !== record.key)
      return [];
    const plan = planNode(node, { assignment: assign(node, record, scope), mayDisrupt: false }, context);
    return fastPathKey(plan, context) === conclusion ? [plan] : [];
  });
  return plans.flat();
}

/** Lets disruptive changes through only if they are clearly within the limits. Holding is for the full pass. */
async function passGuard(
  pass: Pass,
  plans: NodePlan[],
  seesAllEvents: boolean,
  context: PlanContext,
): Promise<NodePlan[]> {
  const { guard } = pass.input.invocation;
  const { name, status } = pass.input.entry;
  const disruptive = plans.filter((plan) => changesNeedingGuard(plan).length > 0);
  const harmless = plans.filter((plan) => changesNeedingGuard(plan).length === 0);
  if (disruptive.length === 0 || status.hold || !seesAllEvents) return harmless;

  const [recent, census, importing] = await Promise.all([
    guard.disruptions(name, pass.windowStart()),
    guard.census(name),
    guard.importing(pass.names, pass.input.readAt),
  ]);
  const proposals = disruptive.map((plan) => propose(plan.node.name, changesNeedingGuard(plan)));
  const { held } = judge(
    proposals,
    recent,
    holdersFromCounts(status.counts.nodes, census),
    context.cluster.guard,
  );
  if (held.length > 0 || disruptive.some((plan) => importing.has(sourceOf(machineKeyOf(plan) ?? ''))))
    return harmless;

  await guard.count(name, proposals);
  return [
    ...harmless,
    ...disruptive.map(({ node, decision }) => planNode(node, { ...decision, mayDisrupt: true }, context)),
  ];
}
