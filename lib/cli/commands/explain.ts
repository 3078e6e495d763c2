import { Command } from 'commander';
import { uniq } from 'es-toolkit';
import { describeOrder } from '../../inventory/order.ts';
import { sourceOf, type InventoryRecord } from '../../model/api/machine.ts';
import type { Node } from '../../model/k8s/node.ts';
import { CLI_OWNER, keyOf, kindOf, type SettingId } from '../../model/stored/ownership.ts';
import { placeOf } from '../../placement/placement.ts';
import { ownedIds } from '../../plan/diff/changes.ts';
import { intentOf } from '../../plan/diff/node.ts';
import { isInvalidValue } from '../../plan/report/summary.ts';
import { hasApplied } from '../../plan/rollout/progress.ts';
import type { ClusterPlan } from '../../plan/snapshot.ts';
import type { Intent } from '../../rules/intent.ts';
import { sync } from '../../sync/sync.ts';
import { isoTime } from '../../util/duration.ts';
import { canonicalJson } from '../../util/hash.ts';
import { InputError, warning, type Problem } from '../../util/problem.ts';
import { didYouMean, printable, quote } from '../../util/text.ts';
import { forEachCluster, targetsOfDeployment, targetsOfFile } from '../clusters.ts';
import { EXIT } from '../exit.ts';
import * as option from '../options.ts';
import { problemText } from '../output/change-lines.ts';
import { paint, printJson, printLines, table } from '../output/terminal.ts';

interface Value {
  kind: string;
  key: string;
  /** Null when no rule wants it any more. */
  value: string | null;
  rule: string | null;
  /** What the node has now, and since when nodesync has managed that value. */
  live: string | null;
  since: string | null;
  /** What another writer had set before. */
  found?: string;
}

interface Explanation {
  node: string | null;
  cluster: string;
  machine: string | null;
  event: string | null;
  owner: string | null;
  revision: number | null;
  record: InventoryRecord['machine'] | null;
  /** The version or time that a later event must beat. */
  order: string | null;
  values: Value[];
  problems: Problem[];
}

function valuesOf(intent: Intent | undefined, node: Node | undefined): Value[] {
  const ids: SettingId[] = uniq([
    ...(intent?.settings.keys() ?? []),
    ...(intent?.removed?.keys() ?? []),
    ...(node ? ownedIds(node) : []),
    ...(Object.keys(node?.ownership?.found ?? {}) as SettingId[]).filter((id) => !node?.settings.has(id)),
  ]);
  const settings = ids.map((id): Value => {
    const { value = null, rule = null } = { ...intent?.removed?.get(id), ...intent?.settings.get(id) };
    const at = node?.ownership?.owned[id];
    const since = at ? isoTime(at * 1000) : null;
    return {
      kind: kindOf(id),
      key: keyOf(id),
      value,
      rule,
      since,
      live: node?.settings.get(id) ?? null,
      found: node?.ownership?.found?.[id],
    };
  });
  if (typeof intent?.kubelet !== 'object') return settings;
  const handedAt =
    node && hasApplied(node, intent.kubelet.revision) ? Date.parse(node.pointer?.at ?? '') : undefined;
  const kubelet = intent.kubelet.values.map(({ path, value, rule }): Value => {
    const text = canonicalJson(value);
    return {
      kind: 'kubelet',
      key: path.join('.'),
      value: text,
      rule,
      live: handedAt === undefined ? null : text,
      since: handedAt ? isoTime(handedAt) : null,
    };
  });
  return [...settings, ...kubelet];
}

function explain(name: string, { nodes, awaited, snapshot }: ClusterPlan): Explanation[] {
  const { context } = snapshot;
  const isNamed = (...names: (string | undefined)[]): boolean =>
    names.some((one) => one?.toLowerCase() === name.toLowerCase());
  const describe = (
    node: Node | undefined,
    record: InventoryRecord | undefined,
    intent: Intent | undefined,
    problems: readonly Problem[],
  ): Explanation => ({
    node: node?.name ?? null,
    cluster: context.cluster.name,
    machine: record?.key ?? (node?.ownership?.machine || null),
    event: record?.event ?? null,
    owner: node?.ownership?.owner ?? null,
    revision: context.ruleRevision ?? null,
    record: record?.machine ?? null,
    values: valuesOf(intent, node),
    order: null,
    problems: !snapshot.isInferred
      ? [...problems]
      : [
          ...problems,
          warning('not-live', 'no kubeconfig context reaches the cluster, so the node itself was not read'),
        ],
  });

  const joined = nodes.flatMap(({ node, decision: { assignment }, problems }) => {
    const matched = assignment.role === 'matched' ? assignment : undefined;
    if (!isNamed(node.name, matched?.record.machine.name, matched?.record.machine.id)) return [];
    const isFromFile = node.ownership?.owner === CLI_OWNER && context.owner !== CLI_OWNER;
    const remark = isFromFile
      ? '`nodesync apply` manages it, so pass its -c and -i'
      : REMARKS[assignment.role];
    return [
      describe(
        node,
        matched?.record,
        intentOf(assignment),
        remark ? [...problems, warning(assignment.role, remark)] : problems,
      ),
    ];
  });
  const toCome = awaited
    .filter(({ machine }) => isNamed(machine.name, machine.id))
    .map((record) => {
      const intent = context.rulebook.intentFor(record, placeOf(record.machine, context.placement));
      return describe(undefined, record, intent, [
        ...intent.problems,
        warning('awaited', 'no node matches this machine yet'),
      ]);
    });
  return [...joined, ...toCome];
}

const REMARKS: Record<string, string | undefined> = {
  unmanaged: 'no machine matches this node',
  orphaned: 'its machine has left the inventory',
  paused: 'it is annotated nodesync.io/paused, and left alone',
};

function asText({
  node,
  cluster,
  machine,
  event,
  owner,
  revision,
  record,
  order,
  values,
  problems,
}: Explanation): string[] {
  const facts = Object.entries({ machine, event, order, owner, 'rule revision': revision }).filter(
    ([, value]) => value !== null,
  );
  const rows = values.map(({ kind, key, value, rule, live, since, found }) => {
    const show = (text: string | null): string =>
      text === null ? 'nothing' : kind === 'kubelet' ? text : quote(text);
    const differs = live === value ? '' : `; the node has ${show(live)}`;
    const origin =
      (rule ?? 'no rule sets it') + (found === undefined ? '' : `; was ${quote(found)} before nodesync`);
    return [kind, key, show(value), since ?? '-', origin + differs].map(printable);
  });
  return [
    paint('bold', printable(`${node ?? record?.name ?? ''} in ${cluster}`)),
    ...facts.map(([name, value]) => printable(`${name}: ${String(value)}`)),
    ...(rows.length > 0 ? ['', ...table([['KIND', 'KEY', 'VALUE', 'SINCE', 'FROM'], ...rows])] : []),
    ...problems.map((problem) => problemText(problem)),
  ];
}

async function addOrders(found: Explanation[], options: option.Options): Promise<void> {
  const { findDeployment } = await import('../deployment.ts');
  const { inventory } = await findDeployment(options);
  for (const one of found) {
    const source = sourceOf(one.machine ?? '');
    const stored = one.machine && (await inventory.record(source, one.machine.slice(source.length + 1)));
    if (stored) one.order = describeOrder(stored.order);
  }
}

async function run(name: string, options: option.Options): Promise<void> {
  const { targets } = await (options.inventory === undefined ? targetsOfDeployment : targetsOfFile)(options);
  const results = await forEachCluster(targets, async ({ open }) => (await sync(await open())).plan);
  const plans = results.flatMap((one) => ('result' in one ? [one.result] : []));
  const found = plans.flatMap((plan) => explain(name, plan));
  if (options.inventory === undefined) await addOrders(found, options);
  if (plans.length < results.length) process.exitCode = EXIT.unfinished;
  if (found.some(({ problems }) => problems.some(isInvalidValue))) process.exitCode = EXIT.invalid;
  if (found.length === 0) {
    const known = plans.flatMap(({ nodes }) => nodes.map(({ node }) => node.name));
    throw new InputError(`found no node or machine ${quote(name)}${didYouMean(name, known)}`);
  }
  if (options.output === 'json') printJson({ nodes: found });
  else printLines(found.flatMap((one, index) => [...(index > 0 ? [''] : []), ...asText(one)]));
}

export const command = new Command('explain')
  .summary("show the record, rule and time behind a node's values")
  .description(
    "Shows the record, rule and time behind each of a node's values, from a file or, without -i, from a deployment.",
  )
  .argument('<node>', "a node's name, or a machine's name or id")
  .addOption(option.config())
  .addOption(option.inventory())
  .addOption(option.noInventory())
  .addOption(option.format())
  .addOption(option.sheet())
  .addOption(option.source())
  .addOption(option.defaultCluster())
  .addOption(option.kubeconfig())
  .addOption(option.stack())
  .addOption(option.output())
  .addHelpText('after', option.examples('explain w-1', 'explain w-1 -c config -i machines.yaml'))
  .action(run);
