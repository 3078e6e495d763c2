import {
  sourceOf,
  withoutPrefixLength,
  type InventoryRecord,
  type Machine,
} from '../../model/api/machine.ts';
import type { Node } from '../../model/k8s/node.ts';
import { addTo } from '../../util/lists.ts';
import { error, type Problem } from '../../util/problem.ts';
import { printable, someOf } from '../../util/text.ts';

export interface Matching {
  /** By node name. */
  matched: Map<string, InventoryRecord>;
  /** Nodes in a double match, by name. They are left alone. */
  contested: Map<string, Problem>;
  /** Machines whose node has not joined. */
  awaited: InventoryRecord[];
}

const isAddress = (text: string): boolean => /^[\d.]+$|:/.test(text);
const address = (text: string): string => withoutPrefixLength(text.toLowerCase());
const fullName = (name: string): string => name.toLowerCase().replace(/\.$/, '');

/** AWS ids come with and without a zone, and UUIDs in either case. */
const providerKey = (id: string): string => id.toLowerCase().replace(/^aws:\/\/.*\/(i-\w+)$/, 'aws:///$1');

/** The first part of a qualified name. */
function shortName(name: string): string | undefined {
  return name.includes('.') && !isAddress(name) ? name.slice(0, name.indexOf('.')) : undefined;
}

function nodeKeys(node: Node): string[] {
  const short = shortName(node.name);
  return [
    ...(node.providerId ? [`provider ${providerKey(node.providerId)}`] : []),
    `name ${node.name}`,
    ...(short ? [`short ${short}`] : []),
    ...node.addresses.map((text) => `address ${address(text)}`),
  ];
}

/** The ways to find a machine's node, the surest first. Two qualified names must be equal. */
function machineKeys(machine: Machine): string[][] {
  const name = fullName(machine.name);
  const short = shortName(name);
  return [
    machine.providerId ? [`provider ${providerKey(machine.providerId)}`] : [],
    [`name ${name}`],
    [short ? `name ${short}` : `short ${name}`],
    [...machine.addresses, ...(isAddress(name) ? [name] : [])].map((text) => `address ${address(text)}`),
  ];
}

function providersAgree(machine: Machine, node: Node): boolean {
  return (
    !machine.providerId ||
    !node.providerId ||
    providerKey(machine.providerId) === providerKey(node.providerId)
  );
}

export function couldMatch(machine: Machine, node: Node): boolean {
  const keys = nodeKeys(node);
  return (
    providersAgree(machine, node) && machineKeys(machine).some((way) => way.some((key) => keys.includes(key)))
  );
}

export const matchesOnlyByAddress = (machine: Machine, node: Node): boolean =>
  !couldMatch(machine, { ...node, addresses: [] });

export function matchNodes(
  records: InventoryRecord[],
  nodes: Node[],
  priorityOf: (source: string) => number,
): Matching {
  const index = new Map<string, Node[]>();
  for (const node of nodes) for (const key of nodeKeys(node)) addTo(index, key, node);

  const matching: Matching = { matched: new Map(), contested: new Map(), awaited: [] };
  const claims = new Map<string, { record: InventoryRecord; found: string[] }[]>();
  for (const record of records) {
    const found = findNodes(record.machine, index);
    if (found.length === 0) matching.awaited.push(record);
    for (const name of found) addTo(claims, name, { record, found });
  }

  for (const [name, all] of claims) {
    const priorities = all.map(({ record }) => priorityOf(sourceOf(record.key)));
    const highest = priorities.reduce((a, b) => Math.max(a, b));
    const best = all.filter((_, index) => priorities[index] === highest);
    const [{ record, found }] = best as [(typeof best)[number]];
    if (best.length === 1 && found.length === 1) {
      matching.matched.set(name, record);
    } else {
      const message =
        best.length > 1
          ? `machines ${someOf(best.map((claim) => claim.record.key).sort())} all match this node`
          : `machine ${record.key} matches nodes ${someOf(found)}`;
      matching.contested.set(name, error('match-conflict', printable(message)));
    }
  }
  return matching;
}

function findNodes(machine: Machine, index: Map<string, Node[]>): string[] {
  for (const way of machineKeys(machine)) {
    const nodes = way.flatMap((key) => index.get(key) ?? []).filter((node) => providersAgree(machine, node));
    if (nodes.length > 0) return [...new Set(nodes.map(({ name }) => name))].sort();
  }
  return [];
}
