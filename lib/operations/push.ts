// Puts a configuration in force, or goes back to an earlier revision.
import { differenceBy } from 'es-toolkit';
import pMap from 'p-map';
import type { Deployment } from '../aws/deployment.ts';
import { diffConfigs, documentsPutBack, fieldsPutBack, type DocumentChange } from '../fleet/config-diff.ts';
import { hasSameKubeletRules } from '../fleet/kubelet-rules.ts';
import { logPush } from '../fleet/rollback.ts';
import { withRevision } from '../fleet/waves.ts';
import type { Config } from '../model/api/config.ts';
import type { FleetState, RolledBack } from '../model/stored/items.ts';
import type { ClusterStatus } from '../model/stored/status.ts';
import { FLEET } from '../store/journal-store.ts';
import type { Origin } from '../store/rule-store.ts';
import { isoTime } from '../util/duration.ts';
import { InputError } from '../util/problem.ts';
import { someOf } from '../util/text.ts';
import { requestPasses } from './control.ts';

export interface PushOptions extends Origin {
  /** With a rollback: what it backs out of may not be pushed again without `force`. */
  block?: boolean;
  force?: boolean;
  dryRun?: boolean;
}

export interface Pushed {
  before: FleetState;
  after: FleetState;
  changes: DocumentChange[];
  changesKubelets: boolean;
  changesDrains: boolean;
  /** The revisions that were rolled back, and whose changes this brings back. */
  putBack: RolledBack[];
  /** Those of which only a part comes back: these fields, and among them all that it did to these documents. */
  partlyBack: { rollback: RolledBack; fields: string[]; documents: string[] }[];
  /** For a rollback: the pass that each cluster was asked for. */
  requests: Map<string, number>;
}

const MOST_ROLLBACKS = 20;

export const describeRollback = ({ revision, to, at, by }: RolledBack): string =>
  `revision ${revision}, which ${by ?? 'somebody'} rolled back to ${to} at ${isoTime(at)}`;

export async function push(
  deployment: Deployment,
  what: Config | number,
  skipsWaves: boolean,
  { block = false, force, dryRun, ...origin }: PushOptions = {},
): Promise<Pushed> {
  const { rules, clusters, clock } = deployment;
  const isRollback = typeof what === 'number';
  const [config, known, present] = await Promise.all([
    isRollback ? rules.config(what) : what,
    clusters.all(),
    rules.fleet(),
  ]);
  const configOf = await rules.configsOf(present, config);
  const { putBack, partlyBack } = await findPutBack(deployment, present, configOf(present.revision), config);
  // A rollback is a repair, and returns to rules that were let through before.
  if (!force) refuseBlocked(putBack, isRollback ? [] : partlyBack);

  const revision = isRollback ? what : await (dryRun ? rules.numberOf(config) : rules.add(config, origin));
  let before = present;
  const move = (fleet: FleetState): FleetState => {
    const now = clock.now();
    const log = logPush(fleet, revision, isRollback, now);
    const backedOut = (isRollback ? (log.rollback?.from ?? []) : []).filter(
      (one) => one !== revision && one > 0,
    );
    const fresh = backedOut.map((one) => ({
      revision: one,
      to: revision,
      at: now,
      by: origin.by,
      isBlocked: block,
    }));
    before = fleet;
    return {
      ...withRevision(fleet, known, { revision, config, configOf, skipsWaves, isRollback, now }),
      ...log,
      rolledBack: nextRolledBack(fleet, putBack, fresh),
    };
  };
  const after = (dryRun ? move(present) : await rules.updateFleet(move)) ?? before;
  const differences = compare(configOf(before.revision), config);
  const pushed: Pushed = { before, after, putBack, partlyBack, ...differences, requests: new Map() };
  if (dryRun) return pushed;

  const pinned = new Set(after.pins.map(([name]) => name));
  const names = known
    .filter(({ name, isUnreadable }) => !pinned.has(name) && !isUnreadable)
    .map(({ name }) => name);
  await record(deployment, pushed, { ...origin, block, isRollback, skipsWaves });
  // A cluster that is on this revision already may hold what the rollback now lets through.
  if (isRollback) return { ...pushed, requests: await requestPasses(deployment, names) };
  await deployment.queues.wake(names);
  return pushed;
}

function refuseBlocked(putBack: RolledBack[], partlyBack: Pushed['partlyBack']): void {
  const whole = putBack.find(({ isBlocked }) => isBlocked);
  if (whole)
    throw new InputError(
      `nothing was pushed: this puts back the changes of ${describeRollback(whole)} and blocked; correct them, or pass --force`,
    );
  const part = partlyBack.find(({ rollback, documents }) => rollback.isBlocked && documents.length > 0);
  if (part)
    throw new InputError(
      `nothing was pushed: this puts back ${someOf(part.documents)} as in ${describeRollback(part.rollback)} and blocked; if that part did no harm, pass --force`,
    );
}

function compare(
  previous: Config,
  config: Config,
): Pick<Pushed, 'changes' | 'changesKubelets' | 'changesDrains'> {
  const changes = diffConfigs(previous, config);
  return {
    changes,
    changesKubelets: !hasSameKubeletRules(previous, config),
    changesDrains: config.rules.some(
      ({ name, spec }) => spec.drain && changes.some((one) => one.name === name),
    ),
  };
}

/** What was put back is forgotten, and what was blocked stays so. */
function nextRolledBack(
  { rolledBack = [] }: FleetState,
  putBack: RolledBack[],
  fresh: RolledBack[],
): RolledBack[] | undefined {
  const numberOf = ({ revision }: RolledBack): number => revision;
  const kept = differenceBy(rolledBack, putBack, numberOf);
  const blocked = kept.filter(({ isBlocked }) => isBlocked).map(numberOf);
  const all = [
    ...differenceBy(kept, fresh, numberOf),
    ...fresh.map((one) => (blocked.includes(one.revision) ? { ...one, isBlocked: true } : one)),
  ];
  return all.length > 0 ? all.slice(-MOST_ROLLBACKS) : undefined;
}

async function findPutBack(
  { rules }: Deployment,
  { rolledBack = [] }: FleetState,
  inForce: Config,
  config: Config,
): Promise<Pick<Pushed, 'putBack' | 'partlyBack'>> {
  const changes = diffConfigs(inForce, config);
  const found = await pMap(rolledBack, async (rollback) => {
    // A revision may have been rolled back just because it cannot be read.
    const [bad, good] = await Promise.all(
      [rollback.revision, rollback.to].map((one) => rules.config(one).catch(() => undefined)),
    );
    if (!bad || !good) return { rollback, isWhole: false, fields: [], documents: [] };
    const [next, present] = [documentsPutBack(config, bad, good), documentsPutBack(inForce, bad, good)];
    return {
      rollback,
      isWhole: next.length > 0 && next.every(({ isBack }) => isBack),
      fields: fieldsPutBack(changes, bad, good),
      // What an earlier push has forced back holds up no later one.
      documents: next
        .filter(({ isBack }, index) => isBack && !present[index]?.isBack)
        .map(({ kind, name }) => `${kind} ${name}`.trim()),
    };
  });
  return {
    putBack: found.filter(({ isWhole }) => isWhole).map(({ rollback }) => rollback),
    partlyBack: found.filter(
      ({ isWhole, fields, documents }) => !isWhole && fields.length + documents.length > 0,
    ),
  };
}

async function record(
  { journal }: Deployment,
  { before, after, changes, putBack }: Pushed,
  {
    by,
    commit,
    message,
    block,
    isRollback,
    skipsWaves,
  }: PushOptions & { isRollback: boolean; skipsWaves: boolean },
): Promise<void> {
  if (before.movedAt === after.movedAt && before.revision === after.revision) return;
  const text = [
    isRollback
      ? `rolled back from revision ${before.revision} to ${after.revision}`
      : `pushed revision ${after.revision}`,
    commit && `commit ${commit}`,
    skipsWaves && !isRollback && 'past the waves',
    block && 'blocking what it backs out of',
    ...putBack.map(({ revision }) => `putting back revision ${revision}`),
  ];
  const documents = someOf(
    changes.map(({ action, kind, name }) => `${action} ${kind} ${name}`.trim()),
    10,
  );
  await journal.add(FLEET, {
    kind: 'push',
    text: text.filter(Boolean).join(', '),
    by,
    why: message,
    details: documents ? [documents] : [],
  });
}

/** The revision that a cluster had before any of these. It remembers those of the last day. */
export function revisionBefore(
  { past = [], revision }: ClusterStatus,
  causes: number[] = [],
): number | undefined {
  // Equal content reuses a number, so a cause counts from the last time that it came.
  const order = [...past.map((one) => one.revision), revision];
  const earlier = order.slice(0, Math.max(0, Math.min(...causes.map((one) => order.lastIndexOf(one)))));
  // Revision 0 stands for no rules, and cannot be pushed.
  return (causes.length > 0 && earlier.findLast((one) => !causes.includes(one ?? 0))) || undefined;
}
