import { Command } from 'commander';
import { forEachCluster } from '../clusters.ts';
import { planFor } from '../engine.ts';
import * as option from '../options.ts';
import { hasDifferences, report, reportRefusal } from '../output/report.ts';
import { targetsToPreview } from '../previews.ts';

export const command = new Command('plan')
  .summary('show what would change, and change nothing')
  .description(
    "Shows what would change, for an inventory file or, without -i, for a deployment's stored inventory.",
  )
  .addOption(option.config())
  .addOption(option.inventory())
  .addOption(option.noInventory())
  .addOption(option.format())
  .addOption(option.sheet())
  .addOption(option.source())
  .addOption(option.defaultCluster())
  .addOption(option.kubeconfig())
  .addOption(option.prune())
  .addOption(option.takeOver())
  .addOption(option.stack())
  .addOption(option.verbose())
  .addOption(option.output('markdown'))
  .addHelpText(
    'after',
    option.examples(
      'plan -c config -i machines.yaml',
      'plan -c config --no-inventory --cluster prod',
      'plan -c config -o markdown   # new rules, stored inventory',
    ),
  )
  .action(async (options: option.Options) => {
    const { targets, ...rest } = await targetsToPreview(options).catch((thrown: unknown) =>
      reportRefusal(thrown, options.output),
    );
    const results = await forEachCluster(targets, async ({ open }) => planFor(await open()));
    report(results, { ...options, ...rest, verb: 'to change', isUnfinished: hasDifferences });
  });
