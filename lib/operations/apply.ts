// Carries out the CLI's plans, with no deployment in between.
import { setTimeout as sleep } from 'node:timers/promises';
import type { KubeApi } from '../kubernetes/api.ts';
import { SECOND } from '../util/duration.ts';
import type { KubeletPhase } from '../model/stored/status.ts';
import type { Disruption } from '../model/stored/items.ts';
import { reassign } from '../plan/match/assign.ts';
import type { ClusterPlan } from '../plan/plan-cluster.ts';
import type { Outcome } from '../plan/report/outcome.ts';
import { needsWrite } from '../plan/diff/patch.ts';
import { summarize, type Summary } from '../plan/report/summary.ts';
import { MOST_EVENTS_OF_A_TYPE, announce, historyEntry, troubleOf } from '../sync/change-log.ts';
import { collectRevisions, prepareRollout } from '../sync/kubelet-steps.ts';
import { planSurvey, type Survey } from '../sync/load-from-file.ts';
import { writeAll } from '../sync/write-all.ts';
import type { Writer } from '../sync/write-node.ts';

export interface Applied {
  survey: Survey;
  plan: ClusterPlan;
  summary: Summary;
  /** Every write, those of earlier rounds too. */
  written: Outcome[];
  /** Why waiting ended before every kubelet was done. */
  gaveUp?: string;
}

export interface ApplyOptions {
  wait: boolean;
  /** Gives nodes whose kubelet configuration failed another try. */
  retry?: boolean;
  onProgress: (what: string, done: number, total: number) => void;
}

type LiveSurvey = Survey & { api: KubeApi };

const PATIENCE = 30 * SECOND;

/** One round, or with `wait`, as many as it takes for every kubelet to soak its configuration. */
export async function applyToCluster(
  read: () => Promise<LiveSurvey>,
  options: ApplyOptions,
): Promise<Applied> {
  const written: Outcome[] = [];
  const counted: Disruption[] = [];
  let retries: number | undefined;
  for (let movedAt = Date.now(); ; await sleep(SECOND / 2)) {
    const survey = await read();
    retries ??= retriesOn(survey) + Number(options.retry ?? false);
    const [guard, control] = [
      { ...survey.guard, recent: counted },
      { ...survey.control, retries },
    ];
    const round = await applyOnce({ ...survey, guard, control }, options);
    written.push(...round.written);
    counted.push(...round.plan.guard.admitted);
    const applied = { ...round, written };

    const { current, moving, stuck, hasFailed, why } = rolloutProgress(round);
    if (!options.wait || survey.context.readOnly || hasFailed || moving + stuck === 0) return applied;
    options.onProgress('kubelet configuration', current, current + moving + stuck);
    if (moving > 0) movedAt = Date.now();
    else if (Date.now() - movedAt > PATIENCE) return { ...applied, gaveUp: why };
  }
}

interface RolloutProgress {
  current: number;
  moving: number;
  stuck: number;
  hasFailed: boolean;
  /** What the stuck nodes are waiting for. */
  why: string;
}

function rolloutProgress({ summary: { kubelet }, plan: { rollout } }: Applied): RolloutProgress {
  const count = (...phases: KubeletPhase[]): number =>
    phases.reduce((sum, phase) => sum + (kubelet[phase] ?? 0), 0);
  return {
    current: count('current'),
    moving: Math.max(count('updating', 'draining'), rollout.pointers.size),
    stuck: count('waiting', 'no-agent', 'left-alone'),
    hasFailed: count('failed') > 0,
    why:
      rollout.blocked ??
      (count('no-agent') > 0 ? 'no agent came within 30s' : 'some nodes are not ready, cordoned or held'),
  };
}

/** Call this after the result has been described, which reads the revisions that nodes had before. */
export async function collectAfter({ survey: { api, context }, summary }: Applied): Promise<void> {
  if (!api || context.readOnly || !summary.nodes.some(({ rolloutState }) => rolloutState)) return;
  const nodes = summary.nodes.map(({ plan, outcome }) => outcome?.after ?? plan.node);
  await collectRevisions(api, nodes, context.owner);
}

/** Without a table, the count of retries is read off the pointers. */
const retriesOn = ({ assigned }: Survey): number =>
  assigned.nodes.reduce((most, { node }) => Math.max(most, node.pointer?.retries ?? 0), 0);

async function applyOnce(survey: LiveSurvey, { onProgress }: ApplyOptions): Promise<Applied> {
  const { api, scope, context } = survey;
  const plan = planSurvey(survey);
  plan.nodes = await prepareRollout(api, plan, context);

  const outcomes = new Map<string, Outcome>();
  const due = plan.nodes.filter((node) => needsWrite(node, context));
  const writer: Writer = { api, context, reassign: (node, before) => reassign(node, before, scope) };
  await writeAll(due, writer, {
    onOutcome(outcome) {
      outcomes.set(outcome.plan.node.name, outcome);
      onProgress('nodes', outcomes.size, due.length);
    },
  });

  const summary = summarize(plan, outcomes, context);
  const written = [...outcomes.values()].filter(({ result }) => result === 'written');
  if (due.length > 0) {
    const entries = written
      .slice(0, MOST_EVENTS_OF_A_TYPE)
      .flatMap((outcome) =>
        [historyEntry(outcome, context) ?? []].flat().map((entry) => ({ node: outcome.plan.node, entry })),
      );
    await announce(
      api,
      entries,
      summary.nodes.filter((node) => node.outcome && troubleOf(node)),
    );
  }
  return { survey, plan, summary, written };
}
