// Without a deployment, nothing stored can stand in for a fact that a file cannot tell.
import { once } from 'es-toolkit';
import type { Listing, Rejection } from '../inventory/listing.ts';
import type { InventoryRecord } from '../model/api/machine.ts';
import { FAILURE_DOMAIN_LABEL, POOL_LABEL, ROLE_PREFIX } from '../model/k8s/keys.ts';
import type { Node } from '../model/k8s/node.ts';
import { keyOf, kindOf, type SettingId } from '../model/stored/ownership.ts';
import { placeOf } from '../placement/placement.ts';
import type { PlanContext } from '../plan/context.ts';
import { ownedIds } from '../plan/diff/changes.ts';
import { matchMachines } from '../plan/match/assign.ts';
import { couldMatch } from '../plan/match/match.ts';
import type { Snapshot } from '../plan/snapshot.ts';
import { rulesOf } from '../rules/intent.ts';
import type { Rule } from '../rules/rule.ts';
import { printable } from '../util/text.ts';

/** The facts that a value on a node may have come from. */
function factsBehind(id: SettingId, rules: Rule[]): string[] {
  const [kind, key] = [kindOf(id), keyOf(id)];
  const copied = (rule: Rule): string[] => {
    if (kind === 'label' && rule.copiesLabel?.(key)) return [`labels.${key}`];
    return kind === 'taint' && rule.copiesTaint?.(key.replace(/:\w+$/, '')) ? ['taints'] : [];
  };
  const couldSet = (rule: Rule): boolean =>
    rule.settings.some((setting) => setting.id === id) ||
    rule.computedLabels.some(({ couldBe }) => couldBe(id));
  return [
    ...(id.startsWith(`label:${ROLE_PREFIX}`) ? ['roles'] : []),
    ...([POOL_LABEL, FAILURE_DOMAIN_LABEL].includes(key) ? ['pool', 'zone'] : []),
    ...rules.flatMap((rule) =>
      couldSet(rule) || copied(rule).length > 0 ? [...copied(rule), ...rule.facts] : [],
    ),
  ];
}

/** Says what the node would lose for lack of a fact, if anything. */
function lossOn(
  node: Node,
  record: InventoryRecord,
  { rulebook, placement, now }: PlanContext,
  isUntold: (fact: string) => boolean,
): string | undefined {
  const rules = rulesOf(rulebook.config);
  const intent = rulebook.intentFor(record, placeOf(record.machine, placement), { node, now });
  const isLost = (id: SettingId): boolean =>
    node.settings.has(id) &&
    !intent.frozen.has(id) &&
    intent.settings.get(id)?.value !== node.settings.get(id);
  const behind = ownedIds(node)
    .filter(isLost)
    .map((id): [string, string[]] => [`${kindOf(id)} ${keyOf(id)}`.trim(), factsBehind(id, rules)]);
  const revision = typeof intent.kubelet === 'object' ? intent.kubelet.revision : undefined;
  if (node.pointer?.revision && node.pointer.revision !== revision && intent.kubelet !== 'withheld')
    behind.push([
      'kubelet configuration',
      rules.flatMap((rule) => (rule.kubelet.length > 0 ? rule.facts : [])),
    ]);

  for (const [what, facts] of behind) {
    const fact = facts.find(isUntold);
    if (fact) return `its ${what} depends on ${fact}, which the file cannot tell`;
  }
  return undefined;
}

const FOUND_BY = ['addresses', 'providerId', 'name'];

const shortName = (name: string): string => name.toLowerCase().replace(/\..*/, '');

/** Leaves out each machine whose node would lose a value only because the file lacks a column or a field. */
export function spareUntold(
  snapshot: Snapshot,
  { isUntold }: Listing,
  onSpared: (spared: Rejection) => void,
): Snapshot {
  if (!isUntold) return snapshot;
  const { context } = snapshot;
  const managed = snapshot.nodes.filter(({ ownership }) => ownership);
  const byKey = new Map(managed.map((node) => [node.ownership?.machine, node]));
  const byName = new Map(managed.map((node) => [shortName(node.name), node]));

  const awaited = once(
    () => new Set(matchMachines(snapshot.records, snapshot.nodes, context.rulebook).awaited),
  );
  // A machine that finds no node any more would take every value from the one that it had.
  const lostMatch = (record: InventoryRecord): string | undefined => {
    const node = byKey.get(record.key);
    if (!node || couldMatch(record.machine, node) || !awaited().has(record)) return undefined;
    const fact = FOUND_BY.find((one) => isUntold(record.machine, one));
    return fact && `its node ${node.name} may be found by ${fact}, which the file cannot tell`;
  };

  const spared = new Set<string | undefined>();
  const records = snapshot.records.filter((record) => {
    const { id, name } = record.machine;
    const node = byKey.get(record.key) ?? byName.get(shortName(name));
    const loss =
      node && (lostMatch(record) ?? lossOn(node, record, context, (fact) => isUntold(record.machine, fact)));
    if (!loss) return true;
    spared.add(record.key).add(node.ownership?.machine);
    onSpared({ id, message: printable(`${name} is left as it is: ${loss}; add that column or field`) });
    return false;
  });
  const covers = (key: string): boolean => !spared.has(key) && context.covers(key);
  return { ...snapshot, records, context: { ...context, covers } };
}
