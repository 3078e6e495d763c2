// The clusters of a command that changes nothing, from a file or from a deployment.
import { uniq } from 'es-toolkit';
import type { Rejection } from '../inventory/listing.ts';
import { sourceSettings, type Config } from '../model/api/config.ts';
import { sourceOf } from '../model/api/machine.ts';
import type { Node } from '../model/k8s/node.ts';
import type { MaintenanceRequest } from '../model/stored/items.ts';
import type { Snapshot } from '../plan/snapshot.ts';
import { rulesOf } from '../rules/intent.ts';
import { canonicalJson } from '../util/hash.ts';
import { someOf } from '../util/text.ts';
import { connectorFor, targetsOfFile, type Target } from './clusters.ts';
import { readConfig } from './inputs.ts';
import type { Options } from './options.ts';
import { note } from './output/terminal.ts';

/** A file's clusters, or without -i, a deployment's. */
export async function targetsToPreview(
  options: Options,
): Promise<{ targets: Target[]; rejected?: Rejection[]; unpreviewed?: string[] }> {
  if (options.inventory === undefined) return targetsOfDeployment(options);
  const { targets, listing } = await targetsOfFile(options);
  const asOwner = ({ name, open }: Target): Target => ({
    name,
    async open() {
      const { api, load } = await open();
      return { api, load: async () => asItsDeployment(await load(), options) };
    },
  });
  return { targets: options.takeOver ? targets : targets.map(asOwner), rejected: listing.rejected };
}

/** Where one deployment owns all the managed nodes, the CLI would skip them all, so a preview takes that deployment's place. */
function asItsDeployment(snapshot: Snapshot, { inventory, source }: Options): Snapshot {
  const { context, nodes } = snapshot;
  const [owner = context.owner, another] = uniq(nodes.flatMap(({ ownership }) => ownership?.owner ?? []));
  if (owner === context.owner || another !== undefined) return snapshot;
  note(
    `The deployment ${owner} manages ${context.cluster.name}, so this shows what it would make of these files. \`apply\` skips its nodes without --take-over.`,
  );
  const sources = uniq(
    nodes.flatMap(({ ownership }) => (ownership?.machine ? sourceOf(ownership.machine) : [])),
  );
  if (inventory && sources.length > 0 && !sources.includes(source))
    note(`warning: its machines come from ${someOf(sources)}; if this file does too, pass --source NAME`);
  const maintenance = new Map(nodes.flatMap(requestOn));
  return { ...snapshot, context: { ...context, owner, maintenance } };
}

/** An operator's maintenance is stored in the deployment. The Node tells enough of it that a preview does not end it. */
function requestOn({ name, ownership }: Node): [string, MaintenanceRequest][] {
  const { request: at, allow = '' } = ownership?.maintenance ?? {};
  const asked = { nodes: [name], by: 'an operator', reason: 'maintenance start' };
  return at === undefined ? [] : [[name, { ...asked, at, allow: allow.split(',').filter(Boolean) }]];
}

/** A deployment's clusters with their stored inventory. Those that the kubeconfig reaches are read live. */
export async function targetsOfDeployment(
  options: Options,
): Promise<{ targets: Target[]; unpreviewed: string[] }> {
  const [{ findDeployment }, { chooseClusters }, { previewOf }] = await Promise.all([
    import('./deployment.ts'),
    import('../operations/control.ts'),
    import('../operations/preview.ts'),
  ]);
  const proposed = options.config === undefined ? undefined : await readConfig(options.config);
  const deployment = await findDeployment(options);
  const inForce = await deployment.rules.current();
  const config = proposed ?? inForce;
  const reach = await connectorFor(options.kubeconfig, config);
  const targets = (await chooseClusters(deployment, options.cluster)).map((entry) => ({
    name: entry.name,
    open: async () => previewOf(deployment, entry, { proposed, api: await reach(entry.name)?.() }),
  }));
  const unread = targets.map(({ name }) => name).filter((name) => !reach(name));
  return {
    targets,
    unpreviewed: [...changedSources(inForce, config), ...changedNodeRules(inForce, config, unread)],
  };
}

/** Stored records have been read under the Sources in force, so what others would make of them is unknown. */
function changedSources(before: Config, after: Config): string[] {
  const reading = (config: Config, name: string): string =>
    canonicalJson({ ...sourceSettings(config, name), priority: 0 });
  return uniq([...before.sources, ...after.sources].map(({ name }) => name))
    .filter((name) => reading(before, name) !== reading(after, name))
    .map(
      (name) => `Source ${name} changes, which this plan cannot show: it takes effect as records are read`,
    );
}

/** What these rules do depends on the Nodes, which only the cluster has. */
function changedNodeRules(before: Config, after: Config, unread: string[]): string[] {
  const specsOf = (config: Config): Map<string, string> => {
    const names = new Set(
      rulesOf(config)
        .filter((rule) => rule.readsNode || rule.removes)
        .map(({ name }) => name),
    );
    return new Map(
      config.rules.filter(({ name }) => names.has(name)).map(({ name, spec }) => [name, canonicalJson(spec)]),
    );
  };
  const [was, is] = [specsOf(before), specsOf(after)];
  return uniq(unread.length > 0 ? [...was.keys(), ...is.keys()] : [])
    .filter((name) => was.get(name) !== is.get(name))
    .map(
      (name) =>
        `rule ${name} changes and goes by the Nodes, so this plan cannot show it for ${someOf(unread)}, which the kubeconfig does not reach`,
    );
}
