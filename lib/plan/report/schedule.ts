// When a cluster gets its next full pass.
import { revisionOf } from '../../fleet/waves.ts';
import type { ClusterSettings } from '../../model/api/config.ts';
import type { ClusterEntry, FleetState } from '../../model/stored/items.ts';
import { HOUR, MINUTE, SECOND, milliseconds } from '../../util/duration.ts';
import { hashText } from '../../util/hash.ts';
import { startupDeadline, startupTaints } from '../diff/node.ts';
import type { Summary } from './summary.ts';

const FOLLOW_UP_STEP = 10 * SECOND;
const CLOSE_WATCH = 2 * MINUTE;

/** With a tick each minute, this keeps an unsettled cluster within 90 seconds of a pass. */
const UNSETTLED_GAP = 20 * SECOND;

export interface Schedule {
  dueAt: number;
  followUpsUntil: number;
  /** The wake-ups to send now, in seconds from now. */
  delays: number[];
}

export function isBackingOff({ status: { failure }, control }: ClusterEntry, now: number): boolean {
  return failure !== undefined && now < failure.retryAt && control.requests <= failure.answered;
}

/** A single event cannot be judged alone while the rules, or what operators ask, have changed. */
export function isOutdated({ name, status, control }: ClusterEntry, fleet: FleetState): boolean {
  const isAsked = control.requests > status.answered;
  return (
    isAsked ||
    status.unfinished ||
    (status.failure ?? status.error) !== undefined ||
    status.revision !== revisionOf(fleet, name)
  );
}

export function isDue(cluster: ClusterEntry, fleet: FleetState, now: number): boolean {
  return !isBackingOff(cluster, now) && (cluster.status.dueAt <= now || isOutdated(cluster, fleet));
}

/** The wait grows with the outage, so an hour's outage costs some thirty attempts. */
export const backOff = (failingFor: number): number => Math.min(Math.max(failingFor, 5 * SECOND), 2 * MINUTE);

/** `arrivals` holds, for each thing that is awaited, the time of the event that made it so. */
export function schedule(
  summary: Summary,
  arrivals: number[],
  followUpsUntil: number,
  now: number,
): Schedule {
  const { plan } = summary;
  const { cluster, readOnly } = plan.snapshot.context;
  const { waiting = 0, updating = 0, draining = 0, failed = 0 } = summary.kubelet;
  const isMoving = !readOnly && updating + draining + summary.counts.outOfSync + summary.pointersDue > 0;
  const lastArrival = arrivals.reduce((a, b) => Math.max(a, b), 0);
  const deadlines = plan.nodes
    .filter(({ node }) => startupTaints(node, cluster).length > 0)
    .map(({ node }) => startupDeadline(node, cluster));
  const nearDeadlines = deadlines.filter((deadline) => deadline > now && deadline < now + CLOSE_WATCH);

  const watchUntil = [isMoving ? now + MINUTE : 0, lastArrival + CLOSE_WATCH, ...nearDeadlines].reduce(
    (a, b) => Math.max(a, b),
  );
  const isUnsettled =
    now < lastArrival + HOUR ||
    // Such a hold clears when another node becomes eligible, of which no event may tell.
    plan.guard.holds.some(
      ({ impact, since }) => !readOnly && impact.stranded.length > 0 && now < since + HOUR,
    ) ||
    waiting + failed > 0 ||
    deadlines.some((deadline) => deadline > now);
  if (watchUntil > now) return followUps(watchUntil, followUpsUntil, now, plan.guard.deferred.size > 0);
  const dueAt = Math.min(nextSweep(cluster, now), isUnsettled ? now + UNSETTLED_GAP : Infinity);
  return { dueAt, followUpsUntil, delays: [] };
}

/** Each cluster has its own moment in the interval, so that a large fleet is not all swept on one tick. */
export function nextSweep({ name, sweepInterval }: ClusterSettings, now: number): number {
  const interval = milliseconds(sweepInterval);
  return now + interval - ((now + parseInt(hashText(name, 8), 16)) % interval);
}

/** Extends the wake-ups that are already on their way, so that a burst of events shares one series. */
function followUps(watchUntil: number, sentUntil: number, now: number, isDueAtOnce: boolean): Schedule {
  const delays: number[] = [];
  let last = Math.max(sentUntil, now);
  while (last < watchUntil) {
    last += FOLLOW_UP_STEP;
    delays.push(Math.ceil((last - now) / SECOND));
  }
  const untilNext = (last - now) % FOLLOW_UP_STEP || FOLLOW_UP_STEP;
  return { dueAt: isDueAtOnce ? now : now + untilNext - SECOND, followUpsUntil: last, delays };
}
