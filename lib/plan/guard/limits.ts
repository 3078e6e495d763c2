import type { Policy } from '../../model/api/policy.ts';
import type { Disruption } from '../../model/stored/items.ts';
import { kindOf } from '../../model/stored/ownership.ts';
import { compareText, hashText } from '../../util/hash.ts';
import { addTo } from '../../util/lists.ts';
import { plural, quote } from '../../util/text.ts';
import { changeKey, type Change } from '../diff/changes.ts';
import { labelNames, type LabelHolders } from './label-holders.ts';

/** One node's disruptive changes, waiting to be counted. */
export interface Proposal extends Disruption {
  changes: Change[];
  /** Names exactly these changes on exactly this node. An approval is a list of them. */
  fingerprint: string;
}

export interface LimitCheck {
  admitted: Proposal[];
  held: Proposal[];
  cause?: string;
}

export function propose(node: string, changes: Change[]): Proposal {
  const labels = changes.filter(({ id }) => kindOf(id) === 'label');
  const described = changes.map(changeKey).sort(compareText);
  return {
    node,
    changes,
    lost: labels.flatMap(({ id, before }) => labelNames(id, before ?? '')),
    fingerprint: hashText(node + described.join(), 12),
  };
}

/** Decides on the proposals together with what `recent` says was done within the window. */
export function checkLimits(
  proposals: Proposal[],
  recent: Disruption[],
  nodes: LabelHolders,
  limits: Policy['guard'],
): LimitCheck {
  const all = [...recent, ...proposals];
  const reached = new Set(all.map(({ node }) => node)).size;
  if (proposals.length === 0 || reached <= limits.minNodes) return { admitted: proposals, held: [] };

  if (reached * 100 > limits.percent * nodes.size) {
    const earlier =
      reached > proposals.length ? `, ${reached - proposals.length} of them changed already` : '';
    const cause = `it reaches ${reached} of ${plural(nodes.size, 'node')}${earlier}; the limit is ${limits.percent}%`;
    return { admitted: [], held: proposals, cause };
  }

  const losers = new Map<string, string[]>();
  for (const { node, lost } of all) for (const label of lost) addTo(losers, label, node);
  const wiped = new Set(
    [...new Set(proposals.flatMap(({ lost }) => lost))].filter((label) => {
      const losing = new Set(losers.get(label));
      return losing.size > limits.minNodes && !nodes.hasOtherHolder(label, losing);
    }),
  );
  const isHeld = ({ lost }: Proposal): boolean => lost.some((label) => wiped.has(label));
  const [first] = [...wiped].sort(compareText);
  return {
    admitted: proposals.filter((proposal) => !isHeld(proposal)),
    held: proposals.filter(isHeld),
    cause: first && `it reaches every node that has the label ${quote(first)}`,
  };
}

/** Changes with any node or value, so an approval cannot release more than was shown. */
export const holdId = (held: Proposal[]): string =>
  hashText(
    held
      .map(({ fingerprint }) => fingerprint)
      .sort(compareText)
      .join(),
    8,
  );
