import { Command } from 'commander';
import { partition, uniq } from 'es-toolkit';
import { setTimeout as sleep } from 'node:timers/promises';
import type { RolloutControl } from '../../model/stored/items.ts';
import { awaitPasses, chooseClusters, requestPasses } from '../../operations/control.ts';
import {
  fleetStatus,
  isPassFailing,
  type ClusterView,
  type FleetView,
} from '../../operations/fleet-status.ts';
import { parseSkip } from '../../plan/rollout/node-state.ts';
import { FLEET } from '../../store/journal-store.ts';
import { MINUTE, SECOND } from '../../util/duration.ts';
import { groupBy } from '../../util/lists.ts';
import { InputError } from '../../util/problem.ts';
import { plural, printable, someOf } from '../../util/text.ts';
import { actorOf } from '../actor.ts';
import { findDeployment } from '../deployment.ts';
import { EXIT } from '../exit.ts';
import * as option from '../options.ts';
import { attentionLines } from '../output/status.ts';
import { howFar, note, paint, print, printJson, progress } from '../output/terminal.ts';

const totalOf = ({ kubelet }: ClusterView): number =>
  kubelet.upToDate + kubelet.needsRollout + kubelet.failed;
const nodesOf = ({ attention }: ClusterView): ClusterView['attention'] =>
  attention.filter(({ code }) => code.startsWith('kubelet-'));

function asText(cluster: ClusterView): string[] {
  const { upToDate, phases, blocked, paused, skip } = cluster.kubelet;
  const counts = Object.entries(phases)
    .map(([phase, count]) => `${count} ${phase}`)
    .join(', ');
  const remarks = [blocked ?? (paused ? 'paused' : []), skip.map((selector) => `skipping ${selector}`)]
    .flat()
    .map(printable);
  const state = counts
    ? `${howFar(upToDate, totalOf(cluster), process.stdout)}  ${counts}`
    : 'no kubelet rules';
  // Nodes that need nothing from the rollout just now are often many, and share a line.
  const [idle, active] = partition(nodesOf(cluster), ({ code }) =>
    ['kubelet-no-agent', 'kubelet-declined'].includes(code),
  );
  const folded = [...groupBy(idle, ({ message }) => message)].map(([message, some]) =>
    printable(`${someOf(some.map(({ node }) => node))}: ${message}`),
  );
  return [
    `${paint('bold', printable(cluster.name))}  ${state}`,
    ...[...remarks, ...attentionLines(active), ...folded].map((line) => `  ${line}`),
  ];
}

function isMoving({ clusters, revision, nextWaveIsStuck }: FleetView): boolean {
  const active = clusters.filter(
    ({ reachable, mode, ...cluster }) => reachable !== false && mode === 'enforce' && !isPassFailing(cluster),
  );
  const isRolling = ({ kubelet: { phases, blocked } }: ClusterView): boolean =>
    !blocked && Boolean(phases.waiting ?? phases.updating ?? phases.draining);
  // A later wave comes by itself only while the one before is merely slow.
  const isStuck = nextWaveIsStuck || active.some(({ kubelet }) => kubelet.blocked);
  return active.some(
    (cluster) =>
      isRolling(cluster) || ((cluster.revision !== revision || cluster.kubeletRevision !== null) && !isStuck),
  );
}

async function status(
  name: string | undefined,
  options: option.Options & { watch?: boolean },
): Promise<void> {
  const deployment = await findDeployment(options);
  let fleet = await fleetStatus(deployment, name ?? options.cluster);
  const hasFailed = (): boolean => fleet.clusters.some(({ kubelet }) => kubelet.failed > 0);

  const giveUpAt = Date.now() + (options.timeout ?? Infinity);
  while (options.watch && !hasFailed() && isMoving(fleet) && Date.now() < giveUpAt) {
    const sum = (count: (cluster: ClusterView) => number): number =>
      fleet.clusters.reduce((total, one) => total + count(one), 0);
    progress(
      `kubelets up to date${fleet.nextWaveWaitsFor ? `; the next wave waits for ${fleet.nextWaveWaitsFor}` : ''}`,
      sum(({ kubelet }) => kubelet.upToDate),
      sum(totalOf),
    );
    await sleep(2 * SECOND);
    fleet = await fleetStatus(deployment, name ?? options.cluster);
  }
  if (options.output === 'json')
    printJson({
      clusters: fleet.clusters.map((one) => ({ name: one.name, ...one.kubelet, nodes: nodesOf(one) })),
    });
  else
    print(
      ...fleet.clusters.flatMap(asText),
      ...(fleet.nextWaveWaitsFor ? [printable(`The next wave waits for: ${fleet.nextWaveWaitsFor}.`)] : []),
    );
  if (
    hasFailed() ||
    (options.watch && Date.now() >= giveUpAt) ||
    (options.watch && (fleet.nextWaveWaitsFor ?? fleet.clusters.some(({ kubelet }) => kubelet.blocked)))
  )
    process.exitCode = EXIT.unfinished;
}

async function steer(
  name: string | undefined,
  options: option.Options,
  done: string,
  change: (rollout: RolloutControl) => Partial<RolloutControl>,
): Promise<void> {
  const deployment = await findDeployment(options);
  const names = (await chooseClusters(deployment, name ?? options.cluster)).map((cluster) => cluster.name);
  const requests = await requestPasses(deployment, names, ({ rollout }) => ({
    rollout: { ...rollout, ...change(rollout) },
  }));
  const text = done.charAt(0).toLowerCase() + done.slice(1);
  const where = (name ?? options.cluster) === undefined ? FLEET : names.join();
  await deployment.journal.add(where, {
    kind: 'rollout',
    text,
    by: await actorOf(deployment),
    why: options.message,
  });
  await awaitPasses(deployment, requests, { timeout: MINUTE });
  print(printable(`${done} in ${names.length === 1 ? names.join() : plural(names.length, 'cluster')}.`));
}

async function skip(
  selector: string | undefined,
  options: option.Options & { clear?: boolean },
): Promise<void> {
  if (options.clear)
    return steer(undefined, options, 'No longer skipped', (rollout) => ({
      skip: rollout.skip.filter((one) => one !== (selector ?? one)),
    }));
  if (selector === undefined) throw new InputError('pass a selector or a node name, or --clear');
  parseSkip(selector);
  await steer(undefined, options, `Skipping ${selector}`, (rollout) => ({
    skip: uniq([...rollout.skip, selector]),
  }));
  const clusters = await chooseClusters(await findDeployment(options), options.cluster);
  if (!clusters.some(({ status }) => status.kubelet.skipped))
    note('warning: no node that needs a rollout matches it now');
}

export const command = new Command('rollout')
  .summary('watch and steer kubelet rollouts')
  .description('Watches and steers the rollout of kubelet configuration.');

const subcommand = (name: string, description: string): Command =>
  command.command(name).description(description).addOption(option.onlyCluster()).addOption(option.stack());

const steering = (name: string, description: string): Command =>
  subcommand(name, description).addOption(option.message());

subcommand('status [cluster]', 'show how far each rollout is')
  .option('--watch', 'stay until it has finished, failed or cannot move')
  .addOption(option.timeout('as long as anything moves'))
  .addOption(option.output())
  .action(status);
steering('pause [cluster]', 'hand out nothing more; labels keep flowing').action(
  (name: string | undefined, options: option.Options) =>
    steer(name, options, 'The rollout is paused', () => ({ paused: true })),
);
steering('resume [cluster]', 'go on after a pause').action(
  (name: string | undefined, options: option.Options) =>
    steer(name, options, 'The rollout has resumed', () => ({ paused: false })),
);
steering('retry [cluster]', 'give failed nodes the same configuration again').action(
  (name: string | undefined, options: option.Options) =>
    steer(name, options, 'Failed nodes get another try', ({ retries }) => ({ retries: retries + 1 })),
);
steering('skip [selector]', 'leave nodes out of rollouts, and free the budget that they use')
  .option('--clear', 'stop skipping this selector, or all of them')
  .addHelpText(
    'after',
    option.examples('rollout skip w-17 --cluster edge-fra', "rollout skip 'example.com/rack in (r1,r2)'"),
  )
  .action(skip);
