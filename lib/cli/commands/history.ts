import { Command } from 'commander';
import pMap from 'p-map';
import type { ClusterEntry, HistoryEntry } from '../../model/stored/items.ts';
import { keyOf, kindOf, type SettingId } from '../../model/stored/ownership.ts';
import { chooseClusters } from '../../operations/control.ts';
import type { Action } from '../../plan/diff/changes.ts';
import { isoTime } from '../../util/duration.ts';
import { printable } from '../../util/text.ts';
import { findDeployment } from '../deployment.ts';
import * as option from '../options.ts';
import { changeText } from '../output/change-lines.ts';
import type { ChangeLine } from '../output/diff.ts';
import { paint, print, printJson } from '../output/terminal.ts';

async function history(
  node: string,
  { limit, ...options }: option.Options & { limit: number },
): Promise<void> {
  const deployment = await findDeployment(options);
  const read = async ({ name }: ClusterEntry): Promise<(HistoryEntry & { cluster: string })[]> =>
    (await deployment.history.of(name, node.toLowerCase(), limit)).map((entry) => ({
      cluster: name,
      ...entry,
    }));
  const found = (
    await pMap(await chooseClusters(deployment, options.cluster), read, { concurrency: 16 })
  ).flat();

  const entries = found
    .sort((a, b) => b.at - a.at)
    .slice(0, limit)
    .map(({ at, changes, drift = false, ...entry }) => ({
      time: isoTime(at),
      ...entry,
      drift,
      changes: changes.map(({ id, action, ...change }): ChangeLine => ({
        action: action as Action,
        kind: kindOf(id as SettingId),
        key: keyOf(id as SettingId),
        ...change,
      })),
    }));
  if (options.output === 'json') return printJson({ history: entries });
  if (entries.length === 0)
    print(
      printable(
        `No change to ${node} is on record. History goes by the node's name, and is kept for 90 days.`,
      ),
    );
  for (const { time, cluster, event, revision = 0, drift, approvedBy, changes } of entries) {
    const cause = [
      cluster,
      `rule revision ${revision}`,
      event && `event ${event}`,
      drift && 'drift repaired',
      approvedBy && `approved by ${approvedBy}`,
    ]
      .filter(Boolean)
      .join(', ');
    print(
      `${paint('bold', time)}  ${printable(cause)}`,
      ...changes.map((change) => `  ${changeText(change)}`),
    );
  }
}

export const command = new Command('history')
  .summary('show the changes that were made to a node')
  .description('Shows each change to a node, newest first, with its time, event and rule revision.')
  .argument('<node>')
  .addOption(option.onlyCluster())
  .option('--limit <n>', 'the most entries to show', option.wholeNumber, 50)
  .addOption(option.stack())
  .addOption(option.output())
  .addHelpText('after', option.examples('history w-1', 'history w-1 --cluster edge-fra -o json'))
  .action(history);
