// Moves a revision through its waves, and follows it until it has landed.
import type { Deployment } from '../aws/deployment.ts';
import { describeTurns, nextTurns, withTurns, type Turn } from '../fleet/gates.ts';
import { holdsOf } from '../fleet/rollback.ts';
import { isAway, unsettled, type Track } from '../fleet/waves.ts';
import { clusterSettings } from '../model/api/config.ts';
import type { ClusterEntry, FleetState } from '../model/stored/items.ts';
import { FLEET } from '../store/journal-store.ts';
import { canonicalJson } from '../util/hash.ts';
import { InputError } from '../util/problem.ts';
import { someOf } from '../util/text.ts';
import { poll } from './poll.ts';

export async function readTurns(
  { rules, clock }: Deployment,
  fleet: FleetState,
  known: ClusterEntry[],
): Promise<Turn[]> {
  return nextTurns(
    fleet,
    known,
    await rules.configsOf(fleet, await rules.config(fleet.revision)),
    clock.now(),
  );
}

const subjectOf = (track: Track, { revision }: FleetState): string =>
  `${track === 'kubelet' ? 'the kubelet change of ' : ''}revision ${revision}`;

/** Starts each wave whose turn has come. Returns every turn, started or not. */
export async function advanceWaves(
  deployment: Deployment,
  fleet: FleetState,
  known: ClusterEntry[],
): Promise<Turn[]> {
  const { rules, queues, journal, clock } = deployment;
  const turns = await readTurns(deployment, fleet, known);
  const next = withTurns(fleet, turns, clock.now());
  if (turns.length === 0 || canonicalJson(next) === canonicalJson(fleet)) return turns;
  // A push or a promotion that came in between has its own say.
  const moved = await rules.updateFleet((now) =>
    canonicalJson(now) === canonicalJson(fleet) ? next : undefined,
  );
  for (const { track, wave, clusters, unproven } of moved
    ? turns.filter(({ waitingFor }) => !waitingFor)
    : []) {
    await queues.wake(clusters.filter((name) => known.some((cluster) => cluster.name === name)));
    const text = `${subjectOf(track, fleet)} went on to wave ${wave}: ${someOf(clusters)}`;
    await journal.add(FLEET, { kind: 'wave', text, details: unproven ? [`warning: ${unproven}`] : [] });
  }
  return turns;
}

export interface Promotion {
  by: string;
  message?: string;
  /** Without it, the rules if they wait, and else a kubelet change that they overtook. */
  track?: Track;
  /** Refuses if another revision has been pushed since. */
  revision?: number;
  force?: boolean;
}

/** Lets the next wave through its manual gate. Returns it as it then stands. */
export async function promote(
  deployment: Deployment,
  { by, message, track, revision, force }: Promotion,
): Promise<Turn & { revision: number }> {
  const { rules, clusters, journal } = deployment;
  const [fleet, known] = await Promise.all([rules.fleet(), clusters.all()]);
  if ((revision ?? fleet.revision) !== fleet.revision)
    throw new InputError(
      `nothing was promoted: revision ${fleet.revision} is on its way, not ${revision ?? 0}`,
    );
  const turn = (await readTurns(deployment, fleet, known)).find((one) => one.track === (track ?? one.track));
  if (!turn)
    throw new InputError(
      `nothing was promoted: ${track ? 'no kubelet change waits by itself' : `every wave has revision ${fleet.revision}`}`,
    );
  if (!turn.isManual && !force)
    throw new InputError(
      `nothing was promoted: wave ${turn.wave} is not manual, and waits for ${describeTurns([turn])}`,
    );

  const promoted = await rules.updateFleet((now) => {
    const passage = { ...now.passages?.[turn.track], promotedBy: by, isForced: force };
    return now.movedAt === fleet.movedAt
      ? { ...now, passages: { ...now.passages, [turn.track]: passage } }
      : undefined;
  });
  if (!promoted)
    throw new InputError('nothing was promoted: the waves have just moved; look at `nodesync status` again');
  const text = `promoted ${subjectOf(turn.track, fleet)} to wave ${turn.wave}${force ? ', past its bake and proof' : ''}`;
  await journal.add(FLEET, { kind: 'wave', text, by, why: message });
  const turns = await advanceWaves(deployment, promoted, known);
  return { ...(turns.find((one) => one.track === turn.track) ?? turn), revision: fleet.revision };
}

export interface Landing {
  outcome: 'landed' | 'held' | 'halted' | 'refused' | 'waiting' | 'unreachable' | 'replaced' | 'timeout';
  /** What is in the way, with the command that helps. */
  why?: string;
  warnings: string[];
}

/** Whether the kubelet rollouts and the drains that are under way may be a revision's doing. */
export interface Concerns {
  withKubelet: boolean;
  withDrains: boolean;
}

interface Following extends Concerns {
  revision: number;
  timeout: number;
  onProgress: (what: string, done: number, total: number) => void;
}

/** Waits until the revision has landed in every cluster, or cannot go on without a person. */
export function followRevision(deployment: Deployment, following: Following): Promise<Landing> {
  return poll(
    deployment.clock,
    following.timeout,
    () => landingOf(deployment, following),
    ({ outcome }) => outcome !== 'timeout',
  );
}

async function landingOf(
  deployment: Deployment,
  { revision, withKubelet, withDrains, onProgress }: Following,
): Promise<Landing> {
  const [fleet, known] = await Promise.all([deployment.rules.fleet(), deployment.clusters.all()]);
  const bound = known.filter(({ binding }) => binding);
  const warnings = [...(fleet.unproven ? [fleet.unproven] : []), ...(withKubelet ? passedOver(bound) : [])];
  const end = (outcome: Landing['outcome'], why?: string): Landing => ({ outcome, why, warnings });
  if (fleet.revision !== revision) return end('replaced', `revision ${fleet.revision} has been pushed since`);
  const failure = bound
    .filter(({ status }) => status.revision === revision)
    .map((one) => failureIn(one, { withKubelet, withDrains }))
    .find(Boolean);
  if (failure) return end(...failure);

  const turns = (await advanceWaves(deployment, fleet, known)).filter(
    ({ track }) => withKubelet || track === 'rules',
  );
  const stuck = turns.filter(({ isStuck }) => isStuck);
  if (stuck.length > 0) return end('waiting', `the next wave waits for ${describeTurns(stuck)}`);
  const config = await deployment.rules.config(revision);
  const open = bound.flatMap((entry) => {
    const isObserved = clusterSettings(config, entry.name).mode === 'observe';
    const { waiting, draining } = (withDrains && !isObserved && entry.status.maintenance) || {};
    const obstacle =
      unsettled(entry.status, revision, { isObserved, withKubelet }) ??
      ((waiting ?? draining) ? { waitingFor: 'its drains are under way' } : undefined);
    return obstacle ? [{ entry, ...obstacle }] : [];
  });
  const names = someOf(open.map(({ entry, waitingFor = '' }) => `${entry.name} (${waitingFor})`));
  const why = turns.length > 0 ? `the next wave waits for ${describeTurns(turns)}` : `waiting for ${names}`;
  if (turns.length + open.length === 0) return end('landed');
  onProgress(why, bound.length - open.length, bound.length);
  if (turns.length > 0) return end('timeout', why);
  if (fleet.paused || open.every(({ entry }) => isAway(entry)))
    return end('unreachable', `unreachable or paused: ${names}; see \`nodesync status\``);
  return end(open.every(({ isStuck }) => isStuck) ? 'waiting' : 'timeout', why);
}

function failureIn(
  { name, status }: ClusterEntry,
  { withKubelet, withDrains }: Concerns,
): [Landing['outcome'], string] | undefined {
  const hold = holdsOf(status).find(({ revisions }) => revisions?.length);
  if (hold)
    return [
      'held',
      `in ${name} ${hold.cause}. Correct it or go back with \`nodesync push --revision\`. If it is intended: nodesync approve ${hold.id}`,
    ];
  if (withKubelet && status.kubelet.failed)
    return ['halted', `in ${name} the kubelet rollout has halted; see \`nodesync rollout status\``];
  if (withDrains && status.maintenance?.blocked)
    return ['waiting', `in ${name} a drain is blocked; see \`nodesync maintenance status\``];
  const { failed, invalid } = status.counts;
  return failed + invalid > 0
    ? ['refused', `in ${name} some values are invalid or were refused; see \`nodesync status\``]
    : undefined;
}

function passedOver(clusters: ClusterEntry[]): string[] {
  const names = clusters
    .filter(({ status: { kubelet } }) => kubelet['no-agent'] ?? kubelet['left-alone'])
    .map(({ name }) => name);
  return names.length > 0
    ? [`in ${someOf(names)} some kubelets are out of service or have no agent, and keep their configuration`]
    : [];
}
