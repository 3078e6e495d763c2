import { partition, uniq } from 'es-toolkit';
import { sourceOf, type InventoryRecord, type Machine } from '../../model/api/machine.ts';
import { canonicalAddress, canonicalName, canonicalProviderId, isAddress } from '../../model/k8s/identity.ts';
import type { Node } from '../../model/k8s/node.ts';
import { addTo } from '../../util/lists.ts';
import { error, warning, type Problem } from '../../util/problem.ts';
import { printable, someOf } from '../../util/text.ts';

export interface Matching {
  /** By node name. */
  matched: Map<string, InventoryRecord>;
  /** Nodes in a double match, by name. They are left alone. */
  contested: Map<string, Problem>;
  /** By node name: says which other records match it, but less surely. */
  outmatched: Map<string, Problem>;
  /** Machines whose node has not joined. */
  awaited: InventoryRecord[];
}

/** All that matching needs of a Node. */
export type NodeIdentity = Pick<Node, 'name' | 'providerId' | 'addresses'>;

/** The first part of a qualified name. */
function shortName(name: string): string | undefined {
  return name.includes('.') && !isAddress(name) ? name.slice(0, name.indexOf('.')) : undefined;
}

function nodeKeys(node: NodeIdentity): string[] {
  const short = shortName(node.name);
  return [
    ...(node.providerId ? [`provider ${canonicalProviderId(node.providerId)}`] : []),
    `name ${node.name}`,
    ...(short ? [`short ${short}`] : []),
    ...[...node.addresses, ...(isAddress(node.name) ? [node.name] : [])].map(
      (text) => `address ${canonicalAddress(text)}`,
    ),
  ];
}

/** The ways to find a machine's node, the surest first. Two qualified names must be equal. */
function machineKeys(machine: Machine): string[][] {
  const name = canonicalName(machine.name);
  const short = shortName(name);
  return [
    machine.providerId ? [`provider ${canonicalProviderId(machine.providerId)}`] : [],
    [`name ${name}`],
    [short ? `name ${short}` : `short ${name}`],
    [...machine.addresses, ...(isAddress(name) ? [name] : [])].map(
      (text) => `address ${canonicalAddress(text)}`,
    ),
  ];
}

function providersAgree(machine: Machine, node: NodeIdentity): boolean {
  return (
    !machine.providerId ||
    !node.providerId ||
    canonicalProviderId(machine.providerId) === canonicalProviderId(node.providerId)
  );
}

export function couldMatch(machine: Machine, node: NodeIdentity): boolean {
  const keys = nodeKeys(node);
  return (
    providersAgree(machine, node) && machineKeys(machine).some((way) => way.some((key) => keys.includes(key)))
  );
}

export const matchesOnlyByAddress = (machine: Machine, node: NodeIdentity): boolean =>
  !couldMatch({ ...machine, addresses: [] }, { ...node, addresses: [] });

interface Claim {
  record: InventoryRecord;
  found: string[];
  /** The place in `machineKeys` of the way that found them. */
  way: number;
}

export function matchNodes(
  records: InventoryRecord[],
  nodes: NodeIdentity[],
  priorityOf: (source: string) => number,
): Matching {
  const index = new Map<string, NodeIdentity[]>();
  for (const node of nodes) for (const key of nodeKeys(node)) addTo(index, key, node);

  const matching: Matching = { matched: new Map(), contested: new Map(), outmatched: new Map(), awaited: [] };
  const claims = new Map<string, Claim[]>();
  for (const record of records) {
    const { found, way } = findNodes(record.machine, index);
    if (found.length === 0) matching.awaited.push(record);
    for (const name of found) addTo(claims, name, { record, found, way });
  }

  for (const [name, all] of claims) {
    const priorities = all.map(({ record }) => priorityOf(sourceOf(record.key)));
    const highest = priorities.reduce((a, b) => Math.max(a, b));
    const rivals = all.filter((_, index) => priorities[index] === highest);
    const surest = rivals.reduce((least, { way }) => Math.min(least, way), Infinity);
    const [best, others] = partition(rivals, ({ way }) => way === surest);
    const [{ record, found }] = best as [Claim];
    if (best.length === 1 && found.length === 1) {
      matching.matched.set(name, record);
      const keys = someOf(others.map((claim) => claim.record.key).sort());
      const message = `${keys} also matches this node, but less surely than ${record.key}, and is not used`;
      if (others.length > 0) matching.outmatched.set(name, warning('outmatched', printable(message)));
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

function findNodes(machine: Machine, index: Map<string, NodeIdentity[]>): Omit<Claim, 'record'> {
  for (const [way, keys] of machineKeys(machine).entries()) {
    const nodes = keys.flatMap((key) => index.get(key) ?? []).filter((node) => providersAgree(machine, node));
    if (nodes.length > 0) return { found: uniq(nodes.map(({ name }) => name)).sort(), way };
  }
  return { found: [], way: 0 };
}
