import { kindOf } from '../../model/stored/ownership.ts';
import { groupBy } from '../../util/lists.ts';
import type { ImpactModel } from '../impact/impact.ts';
import { losesLabel, type GuardedChange } from './guarded-change.ts';
import type { Handover } from './state.ts';

/** One gainer is enough, so a few are tried. */
const MOST_GAINERS = 3;

/** The losses that are safe only thanks to a gain: a label that moves, or a workload that gets another node. */
export function handoversOf(passed: GuardedChange[], model: ImpactModel | undefined): Handover[] {
  const isLabelGain = ({ id, before, after }: GuardedChange): boolean =>
    kindOf(id) === 'label' && after !== undefined && after !== before;
  if (!passed.some(({ disruptive }) => disruptive)) return [];
  const gains = groupBy(passed.filter(isLabelGain), ({ id, after }) => `${id}=${after ?? ''}`);
  const moves = [...groupBy(passed.filter(losesLabel), ({ id, before }) => `${id}=${before ?? ''}`)].map(
    ([label, losses]) => ({
      losses,
      gainers: gains.get(label)?.map(({ node }) => node) ?? [],
    }),
  );
  const all = [...moves, ...(model?.impactOf(passed).rescues ?? [])].filter(
    ({ gainers }) => gainers.length > 0,
  );

  // A gainer that also has a loss to wait with needs two writes.
  const losers = new Set(all.flatMap(({ losses }) => losses.map(({ node }) => node)));
  return all.map(({ losses, gainers }) => ({
    losses,
    gainers: gainers.toSorted((a, b) => Number(losers.has(a)) - Number(losers.has(b))).slice(0, MOST_GAINERS),
  }));
}
