import { Command } from 'commander';
import type { Rejection } from '../../inventory/listing.ts';
import { ClusterError } from '../../kubernetes/errors.ts';
import { auditCluster, groupAlike, type NodeAudit } from '../../operations/kubelet-audit.ts';
import { connectToOne, forEachCluster, targetsOfFile, type Target } from '../clusters.ts';
import { EXIT } from '../exit.ts';
import { namesDeployment, readConfig } from '../inputs.ts';
import * as option from '../options.ts';
import { auditLines } from '../output/kubelet-audit.ts';
import { hasNoContext } from '../output/report.ts';
import { note, printJson, printLines } from '../output/terminal.ts';
import { targetsOfDeployment } from '../previews.ts';

interface Audited {
  name: string;
  audit: () => Promise<NodeAudit[]>;
}

const againstRules = ({ name, open }: Target): Audited => ({
  name,
  async audit() {
    const { api, load } = await open();
    if (!api) throw new ClusterError(name, 'unknown', 'the kubeconfig has no context of this name');
    return auditCluster(api, name, Date.now(), await load());
  },
});

async function clustersToAudit(
  options: option.Options,
): Promise<{ clusters: Audited[]; rejected?: Rejection[] }> {
  if (options.inventory !== undefined) {
    // Nothing is written, so a node that a deployment owns can be compared with a file too.
    const { targets, listing } = await targetsOfFile({ ...options, takeOver: true });
    return { clusters: targets.map(againstRules), rejected: listing.rejected };
  }
  if (options.config !== undefined || namesDeployment(options))
    return { clusters: (await targetsOfDeployment(options)).targets.map(againstRules) };

  note('No -i or --stack was given, so each node is compared with the revision that it was last given.');
  const { api, rulebook } = await connectToOne(options, await readConfig(undefined));
  const { name } = rulebook.cluster;
  return { clusters: [{ name, audit: () => auditCluster(api, name, Date.now()) }] };
}

async function audit(options: option.Options): Promise<void> {
  const { clusters, rejected = [] } = await clustersToAudit(options);
  const results = await forEachCluster(clusters, (cluster) => cluster.audit());
  const errors = results.flatMap((one) => ('error' in one ? { cluster: one.name, message: one.error } : []));
  const nodes = results.flatMap((one) => ('result' in one ? one.result : []));
  const known = nodes.filter((node) => 'running' in node);
  const unknown = nodes.filter((node) => 'reason' in node);
  const drifted = known.filter(({ drift }) => drift.length > 0).length;
  const counts = {
    nodes: nodes.length,
    asIntended: known.length - drifted,
    drifted,
    unknown: unknown.length,
  };
  const result = { counts, groups: groupAlike(known), unknown };

  const hasNoResult = errors.length > 0 && errors.length === results.length;
  if (options.output === 'json') printJson({ ...result, errors, rejected });
  else if (!hasNoResult) printLines(auditLines(result, options.verbose));
  if (hasNoContext(results)) process.exitCode = EXIT.cannotRun;
  else if (rejected.length > 0) process.exitCode = EXIT.invalid;
  else if (drifted + errors.length > 0) process.exitCode = EXIT.unfinished;
}

export const command = new Command('kubelet')
  .summary('show what the kubelets really run with')
  .description("Looks at the fleet's kubelets.");

command
  .command('audit')
  .summary('compare what the kubelets run with to what is intended')
  .description(
    'Shows what the kubelets run with, grouped by like configuration: where that differs from the intent, which flags ' +
      'override it, and which nodes are unknown. It reads only Nodes and revisions, and exits 1 on drift.',
  )
  .addOption(option.config())
  .addOption(option.inventory())
  .addOption(option.noInventory())
  .addOption(option.format())
  .addOption(option.sheet())
  .addOption(option.source())
  .addOption(option.defaultCluster())
  .addOption(option.kubeconfig())
  .addOption(option.stack())
  .option('--verbose', 'list every group and every node, however many')
  .addOption(option.output())
  .addHelpText(
    'after',
    option.examples(
      'kubelet audit                             # one cluster, against the revisions handed out',
      'kubelet audit -c config -i machines.yaml  # against these rules',
      'kubelet audit --stack nodesync -o json    # every cluster, against the rules in force',
    ),
  )
  .action(audit);
