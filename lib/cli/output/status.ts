import pMap from 'p-map';
import type { Deployment } from '../../aws/deployment.ts';
import type { Attention } from '../../model/stored/status.ts';
import {
  fleetStatus,
  isPassFailing,
  type ClusterView,
  type FleetView,
  type HoldView,
} from '../../operations/fleet-status.ts';
import { revisionBefore } from '../../operations/push.ts';
import { MINUTE } from '../../util/duration.ts';
import { plural, printable, shellWord, someOf } from '../../util/text.ts';
import { EXIT } from '../exit.ts';
import type { Options } from '../options.ts';
import { maintenanceLines } from './maintenance.ts';
import { podLines } from './pods.ts';
import { ago, paint, printJson, printLines, table, type Colour } from './terminal.ts';

const SHOWN_IN_OVERVIEW = 5;
const SHOWN_FOR_ONE = 100;
const TINTS: Record<Attention['severity'], Colour> = { error: 'red', warning: 'yellow', info: 'dim' };

/** Prints the status, and returns the exit status that it calls for. */
export async function showStatus(
  deployment: Deployment,
  only: string | undefined,
  output: Options['output'],
): Promise<number> {
  const fleet = await fleetStatus(deployment, only);
  if (output === 'json') printJson(fleet);
  else
    printLines([
      ...fleetLines(fleet),
      '',
      ...overview(fleet.clusters),
      ...(
        await pMap(
          fleet.clusters,
          async (one) => details(one, await holdsText(deployment, one), only !== undefined),
          { concurrency: 16 },
        )
      ).flat(),
    ]);

  if (fleet.clusters.some(({ invalid }) => invalid > 0)) return EXIT.invalid;
  const hasTrouble = ({
    known,
    reachable,
    hold,
    failed,
    conflicts,
    kubelet,
    maintenance,
  }: ClusterView): boolean =>
    (known && reachable === false) ||
    maintenance.some(({ phase }) => phase === 'blocked') ||
    hold !== null ||
    failed + conflicts + kubelet.failed > 0;
  const hasSourceErrors = fleet.clusterSourceErrors.length > 0 || fleet.sources.some(({ error }) => error);
  return hasSourceErrors || fleet.clusters.some(hasTrouble) || fleet.clusters.some(isPassFailing)
    ? EXIT.unfinished
    : EXIT.clean;
}

function fleetLines({
  revision,
  paused,
  lastTick,
  nextWaveWaitsFor,
  unproven,
  version,
  setAside,
  clusterSourceErrors,
  sources,
  imports,
}: FleetView): string[] {
  const isTicking = lastTick !== null && Date.now() - Date.parse(lastTick) < 5 * MINUTE;
  return [
    `${revision > 0 ? `Rule revision ${revision}` : 'No rules pushed, so only role labels are set'}.${paused ? ' All syncing is paused.' : ''}${version ? ` The stack runs nodesync ${version}.` : ''}`,
    ...(isTicking ? [] : [`The sweep function last ran: ${ago(lastTick)}.`]),
    ...(nextWaveWaitsFor ? [`The next wave waits for: ${nextWaveWaitsFor}.`] : []),
    ...(unproven ? [`warning: a later wave went ahead, though ${unproven}.`] : []),
    ...(setAside > 0 ? [`${plural(setAside, 'message')} set aside; \`nodesync redrive\` shows why.`] : []),
    ...imports.map(
      ({ source, openedAt, parts, received, awaitedUntil }) =>
        `An import from ${source}, opened ${ago(openedAt)}, has ${received} of ${plural(parts, 'message')}. Its disruptive changes wait for the rest until ${awaitedUntil}, or until \`nodesync send\` brings its machines again.`,
    ),
    ...clusterSourceErrors.map((error) => `Cluster source ${error}`),
    ...sources.flatMap(({ name, lastRead, stale, machines, error, rejected, warnings }) => [
      `Source ${name}: read ${ago(lastRead)}${machines === null ? '' : `, ${plural(machines, 'machine')}`}${stale ? ', stale' : ''}${error ? `; the last try failed: ${error}` : ''}`,
      ...rejected.slice(0, SHOWN_IN_OVERVIEW).map((message) => `  bad record: ${message}`),
      ...warnings.slice(0, SHOWN_IN_OVERVIEW).map((message) => `  warning: ${message}`),
    ]),
  ].map(printable);
}

function stateOf({ known, reachable, mode, conditions }: ClusterView): string {
  if (isPassFailing({ conditions })) return paint('red', 'failing');
  if (!known) return paint('yellow', 'unknown');
  if (reachable === false)
    return paint('red', conditions.find(({ type }) => type === 'Unreachable')?.reason ?? 'unreachable');
  if (reachable === null) return 'new';
  return mode === 'enforce' ? paint('green', 'reachable') : paint('yellow', mode);
}

function overview(clusters: ClusterView[]): string[] {
  if (clusters.length === 0) return ['No cluster yet. `nodesync cluster join` adds one.'];
  const header = [
    'CLUSTER',
    'STATE',
    'VERSION',
    'RULES',
    'NODES',
    'READY',
    'IN SYNC',
    'AWAITED',
    'NOT IN INVENTORY',
    'HELD',
    'KUBELET',
    'AGENTS',
    'SWEPT',
  ];
  const rows = clusters.map((cluster) => {
    const { upToDate, needsRollout, failed } = cluster.kubelet;
    const configured = upToDate + needsRollout + failed;
    const agents = cluster.agents + cluster.agentsSilent;
    return [
      printable(cluster.name),
      stateOf(cluster),
      printable(cluster.version ?? '-'),
      ...[
        `${cluster.revision ?? '-'}${cluster.kubeletRevision === null ? '' : ` (kubelet ${cluster.kubeletRevision})`}`,
        cluster.nodes,
        cluster.ready,
        cluster.inSync,
        cluster.awaited,
        cluster.notInInventory,
        cluster.held,
      ].map(String),
      configured === 0
        ? '-'
        : `${upToDate}/${configured}${failed > 0 ? paint('red', ` (${failed} failed)`) : ''}`,
      agents === 0
        ? '-'
        : `${cluster.agents}/${agents} ${printable(
            someOf(
              cluster.agentVersions.map(({ version }) => version),
              3,
            ),
          )}`.trim(),
      ago(cluster.lastSweep),
    ];
  });
  return table([header, ...rows]);
}

export function attentionLines(attention: Attention[]): string[] {
  const rows = attention.map(({ node, severity, code, message }) => [
    printable(node),
    paint(TINTS[severity], code),
    printable(message),
  ]);
  return rows.length > 0 ? table([['NODE', 'NEEDS ATTENTION', 'WHY'], ...rows]) : [];
}

export function holdLines({ changes, impact, cause }: HoldView): string[] {
  return [
    ...changes.map(({ change, nodes }) => printable(`${plural(nodes, 'node')}: ${change}`)),
    ...(impact ? podLines(impact, [{ cause }]) : []),
  ].map((line) => `  ${line}`);
}

function wayBack(cluster: string, { revisions = [] }: HoldView, before: number | undefined): string {
  if (revisions.length === 0)
    return `undo it, and the hold ends. This shows what changed: nodesync history --cluster ${printable(shellWord(cluster))}`;
  return `push a correction, or go back: nodesync push ${before === undefined ? '--list' : `--revision ${before}`}`;
}

async function holdsText({ clusters }: Deployment, { name, holds }: ClusterView): Promise<string[]> {
  if (holds.length === 0) return [];
  const { status } = await clusters.get(name);
  return holds.flatMap((hold) => [
    `${paint('yellow', 'Held')} (guard, ${ago(hold.since)}): ${printable(`${plural(hold.nodes, 'node')}: ${hold.cause}`)}`,
    ...holdLines(hold),
    `  If this is a mistake, ${wayBack(name, hold, revisionBefore(status, hold.revisions))}`,
    `  If this is intended: ${hold.command}`,
  ]);
}

function details(cluster: ClusterView, holds: string[], isAlone: boolean): string[] {
  const { conditions, kubelet, violations, pending, credentialsExpire } = cluster;
  const pressing = cluster.attention.filter(
    ({ severity, code }) => isAlone || severity !== 'info' || code === 'paused',
  );
  const attention = isAlone ? pressing : pressing.slice(0, SHOWN_IN_OVERVIEW);
  // The stored list is cut off at its least pressing end, so after a mere note only notes are missing.
  const omitted = isAlone || cluster.attention.at(-1)?.severity !== 'info' ? cluster.attentionOmitted : 0;
  const unshown = pressing.length + omitted - attention.length;
  const lines = [
    ...conditions
      .filter(({ type }) => type !== 'Held')
      .map(
        ({ type, reason, message, since }) =>
          `${paint('yellow', type)} (${reason}, ${ago(since)}): ${printable(message)}`,
      ),
    ...holds,
    ...maintenanceLines(cluster.maintenance, isAlone ? SHOWN_FOR_ONE : SHOWN_IN_OVERVIEW),
    ...(pending > 0 && cluster.reachable === false
      ? [`${plural(pending, 'stored event waits', 'stored events wait')} for it.`]
      : []),
    ...(kubelet.blocked && kubelet.failed === 0 ? [printable(`Kubelet rollout: ${kubelet.blocked}`)] : []),
    ...(isAlone && credentialsExpire ? [`Its credentials expire at ${credentialsExpire}.`] : []),
    ...violations.slice(0, isAlone ? Infinity : SHOWN_IN_OVERVIEW).map(({ message }) => message),
    ...attentionLines(attention),
    ...(unshown > 0 && attention.length > 0
      ? [`and ${unshown} more${isAlone ? '' : `: nodesync status ${printable(cluster.name)}`}`]
      : []),
  ];
  return lines.length > 0
    ? ['', paint('bold', printable(cluster.name)), ...lines.map((line) => `  ${line}`)]
    : [];
}
