import { DAY, isoTime } from '../../util/duration.ts';
import type { ClusterStatus, Condition } from '../../model/stored/status.ts';
import { plural, someOf } from '../../util/text.ts';

export const EXPIRY_WARNING = 30 * DAY;

interface Circumstances {
  rivals: string[];
  credentialWarning?: string;
}

/** What is amiss in a cluster. A condition that was there before keeps its time. */
export function conditionsOf(
  status: ClusterStatus,
  { rivals, credentialWarning }: Circumstances,
  now: number,
): Condition[] {
  const {
    failure,
    hold,
    kubelet,
    counts,
    violations,
    credentialsExpireAt = Infinity,
    rolloutBlocked = '',
  } = status;
  const conditions: Condition[] = [];
  const add = (type: string, reason: string, message: string): void => {
    const since = status.conditions.find((earlier) => earlier.type === type)?.since ?? now;
    conditions.push({ type, reason, message, since });
  };
  if (failure) add('Unreachable', failure.fault, failure.message);
  if (hold) add('Held', 'guard', `${plural(hold.nodes, 'node')}: ${hold.cause}`);
  if (kubelet.failed) add('RolloutHalted', 'node-failed', rolloutBlocked);
  if (counts.failed > 0) add('WritesRefused', 'denied', `${plural(counts.failed, 'node')} refused a change`);
  if (violations > 0) add('PlacementViolated', 'violations', plural(violations, 'violation'));
  if (credentialWarning) add('RotationBroken', 'credentials', credentialWarning);
  if (credentialsExpireAt < now + EXPIRY_WARNING)
    add('CredentialsExpiring', 'expiry', `they expire at ${isoTime(credentialsExpireAt)}`);
  if (rivals.length > 0 && failure?.fault !== 'duplicate') {
    add(
      'NameContested',
      'duplicate',
      `${someOf(rivals)} also claims this name; choose one with a Cluster's connection`,
    );
  }
  return conditions;
}
