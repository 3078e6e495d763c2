import { Command } from 'commander';
import { kubeletPinOf, revisionOf } from '../../fleet/waves.ts';
import { describeOrder } from '../../inventory/order.ts';
import { factsByName } from '../../inventory/record-changes.ts';
import { sourceOf } from '../../model/api/machine.ts';
import { CLI_OWNER } from '../../model/stored/ownership.ts';
import { keysOfRules } from '../../operations/explain/key.ts';
import { explain, type Explanation, type Value } from '../../operations/explain/explain.ts';
import { isInvalidValue } from '../../plan/report/summary.ts';
import { InputError, warning } from '../../util/problem.ts';
import { didYouMean, printable, quote } from '../../util/text.ts';
import { forEachCluster } from '../clusters.ts';
import { lookAt } from '../engine.ts';
import { EXIT } from '../exit.ts';
import * as option from '../options.ts';
import { problemText } from '../output/change-lines.ts';
import { paint, printJson, printLines, table } from '../output/terminal.ts';
import { targetsToPreview } from '../previews.ts';

function valueRow({ kind, key, value, rule, live, since, found }: Value): string[] {
  const show = (text: string | null): string =>
    text === null ? 'nothing' : kind === 'kubelet' ? text : quote(text);
  // A kubelet has some value for every field, but we know only those that we gave it.
  const has = kind === 'kubelet' && live === null ? 'not on the node yet' : `the node has ${show(live)}`;
  const differs = live === value ? '' : `; ${has}`;
  const origin =
    (rule ?? 'no rule sets it') + (found === undefined ? '' : `; was ${quote(found)} before nodesync`);
  return [kind, key, show(value), since ?? '-', origin + differs].map(printable);
}

function candidateLines({ candidates = [], values }: Explanation, key: string, known: string[]): string[] {
  const hasLost = (rule: string): boolean =>
    values.length === 1 && ![null, rule].includes(values[0]?.rule ?? null);
  const isInTable = (rule: string): boolean =>
    values.length > 0 && values.every((one) => one.rule === rule && one.value !== null);
  const meant = known.find((one) => one.endsWith(`/${key}`)) ?? key;
  return [
    ...(values.length === 0 ? [`It has no ${quote(key)}.`] : []),
    ...(candidates.length === 0 ? [`No rule names this key${didYouMean(meant, known) || '.'}`] : []),
    ...candidates
      .filter(({ rule }) => !isInTable(rule))
      .map(
        ({ rule, matches, says }) => `${rule} ${says}${matches && hasLost(rule) ? ', and is overruled' : ''}`,
      ),
  ].map(printable);
}

function originLines({ machine, event, order, owner, revision }: Explanation): string[] {
  const manager = owner === CLI_OWNER ? '`nodesync apply`' : 'the deployment of that name';
  const origins = {
    machine,
    event,
    order: order && `${order} (an event that is older than this is ignored)`,
    owner: owner && `${owner} (${manager} manages the node)`,
    'rule revision': revision,
  };
  return Object.entries(origins).flatMap(([name, value]) =>
    value === null ? [] : printable(`${name}: ${value}`),
  );
}

function asText(explanation: Explanation, key: string | undefined, known: string[]): string[] {
  const { node, cluster, record, values, problems } = explanation;
  const candidates = key === undefined ? [] : candidateLines(explanation, key, known);
  const facts =
    key === undefined ? [...factsByName(record)].map(([name, value]) => `  ${name}: ${quote(value)}`) : [];
  return [
    paint('bold', printable(`${node ?? record?.name ?? ''} in ${cluster}`)),
    ...originLines(explanation),
    ...(facts.length > 0 ? ['record:', ...facts.map(printable)] : []),
    ...(values.length > 0
      ? ['', ...table([['KIND', 'KEY', 'VALUE', 'SINCE', 'FROM'], ...values.map(valueRow)])]
      : []),
    ...(candidates.length > 0 ? ['', ...candidates] : []),
    ...problems.map((problem) => problemText(problem)),
  ];
}

/** Adds each record's order, and says so where newer rules have yet to reach the cluster. */
async function addFromDeployment(found: Explanation[], options: option.Options): Promise<void> {
  const { findDeployment } = await import('../deployment.ts');
  const { inventory, rules } = await findDeployment(options);
  const fleet = await rules.fleet();
  for (const one of found) {
    const earlier = kubeletPinOf(fleet, one.cluster) ?? revisionOf(fleet, one.cluster);
    if (earlier !== fleet.revision && options.config === undefined) {
      const message = `changes of revision ${fleet.revision} wait for this cluster's wave; see \`nodesync diff --against ${earlier}\``;
      one.problems.push(warning('later-wave', message));
    }
    const source = sourceOf(one.machine ?? '');
    const stored = one.machine && (await inventory.record(source, one.machine.slice(source.length + 1)));
    if (stored) one.order = describeOrder(stored.order);
  }
}

async function run(name: string, key: string | undefined, options: option.Options): Promise<void> {
  if (key?.trim() === '') throw new InputError('the key is empty');
  const { targets } = await targetsToPreview(options);
  const results = await forEachCluster(targets, async ({ open }) => lookAt(await open()));
  const seen = results.flatMap((one) => ('result' in one ? [one.result] : []));
  const found = seen.flatMap(({ summary, configs }) => explain(summary, { name, key }, configs));
  if (options.inventory === undefined) await addFromDeployment(found, options);
  if (seen.length < results.length) process.exitCode = EXIT.unfinished;
  if (found.some(({ problems }) => problems.some(isInvalidValue))) process.exitCode = EXIT.invalid;
  const plans = seen.map(({ summary }) => summary.plan);
  if (found.length === 0) {
    const names = plans.flatMap(({ nodes }) => nodes.map(({ node }) => node.name));
    throw new InputError(`found no node or machine ${quote(name)}${didYouMean(name, names)}`);
  }
  if (options.output === 'json') return printJson({ nodes: found });
  const known = plans.slice(0, 1).flatMap(({ snapshot }) => keysOfRules(snapshot.context));
  printLines(found.flatMap((one, index) => [...(index > 0 ? [''] : []), ...asText(one, key, known)]));
}

export const command = new Command('explain')
  .summary("show the record, rule and time behind a node's values")
  .description(
    "Shows the record, rule and time behind each of a node's values, from a file or, without -i, from a deployment. With a key, it says why the node has that value, or why not.",
  )
  .argument('<node>', "a node's name, or a machine's name or id")
  .argument('[key]', 'a label, annotation or taint; a kubelet field such as maxPods; or cordon, or drain')
  .addOption(option.config())
  .addOption(option.inventory())
  .addOption(option.noInventory())
  .addOption(option.format())
  .addOption(option.sheet())
  .addOption(option.source())
  .addOption(option.defaultCluster())
  .addOption(option.kubeconfig())
  .addOption(option.stack())
  .addOption(option.output())
  .addHelpText(
    'after',
    option.examples('explain w-1', 'explain w-1 example.com/tier', 'explain w-1 -c config -i machines.yaml'),
  )
  .action(run);
