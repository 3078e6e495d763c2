import { Command } from 'commander';
import { existsSync } from 'node:fs';
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { manifestsYaml } from '../../kubernetes/manifests/yaml.ts';
import { emptyConfig } from '../../model/api/config.ts';
import { describeCluster } from '../../operations/adopt/describe.ts';
import { readHandSet } from '../../operations/adopt/hand-set.ts';
import { InputError } from '../../util/problem.ts';
import { plural, printable, shellWord } from '../../util/text.ts';
import { connectToOne } from '../clusters.ts';
import * as option from '../options.ts';
import { print } from '../output/terminal.ts';

type Options = option.Options & { fromCluster?: boolean };

const FLEET = `apiVersion: nodesync.io/v1
kind: Fleet
metadata:
  name: main
spec:
  # Plans and reports, but changes no node. Set it to enforce once \`nodesync plan\` shows what you expect.
  mode: observe
  # A value that somebody else has set stays, and is reported. With overwrite, the rules win.
  onConflict: skip
`;

const ROLES_COMMENT = '# Each role R becomes the label node-role.kubernetes.io/R without any rule.';

const RULES = `${ROLES_COMMENT}
apiVersion: nodesync.io/v1
kind: NodeRule
metadata:
  name: location
spec:
  labels:
    # A machine without a rack gets no such label.
    example.com/rack: \${slug(machine.rack)}
---
apiVersion: nodesync.io/v1
kind: NodeRule
metadata:
  name: gpu
spec:
  match:
    roles: [gpu]
  taints:
    - { key: example.com/gpu, value: 'true', effect: NoSchedule }
`;

async function writeAll(folder: string, files: [path: string, text: string][]): Promise<void> {
  const [taken] = files.find(([path]) => existsSync(path)) ?? [];
  if (taken) throw new InputError(`${taken} exists already, so nothing was written`);
  await mkdir(folder, { recursive: true });
  for (const [path, text] of files) await writeFile(path, text, { flag: 'wx' });
}

async function initFromCluster(folder: string, options: Options): Promise<string[]> {
  const { api } = await connectToOne(options, emptyConfig());
  const nodes = await readHandSet(api);
  const { machines, rules, roleLabelValue } = describeCluster(nodes, api.cluster);
  // Beside the folder, since every YAML file in it is taken for configuration.
  const [fleet, rulesFile, inventory] = [
    join(folder, 'fleet.yaml'),
    join(folder, 'rules.yaml'),
    join(folder, '..', 'machines.yaml'),
  ];
  await writeAll(folder, [
    [fleet, FLEET + (roleLabelValue && `  roleLabelValue: ${JSON.stringify(roleLabelValue)}\n`)],
    [rulesFile, `${ROLES_COMMENT}\n${manifestsYaml(rules)}`],
    [inventory, manifestsYaml([machines])],
  ]);
  const kubeconfig = options.kubeconfig === undefined ? '' : ` --kubeconfig ${shellWord(options.kubeconfig)}`;
  return [
    `Read ${plural(nodes.length, 'node')} of ${api.cluster}, leaving out what the kubelet, the cloud and other programs set.`,
    `Wrote ${fleet} in observe mode, ${plural(rules.length, 'rule')} to ${rulesFile}, and ${plural(machines.length, 'machine')} to ${inventory}. Next:`,
    `  nodesync plan -c ${shellWord(folder)} -i ${shellWord(inventory)} --cluster ${shellWord(api.cluster)}${kubeconfig}`,
  ];
}

async function initFromExample(folder: string, { cluster, kubeconfig }: Options): Promise<string[]> {
  if (cluster ?? kubeconfig) throw new InputError('to read a cluster, pass --from-cluster');
  const [fleet, rules] = [join(folder, 'fleet.yaml'), join(folder, 'rules.yaml')];
  await writeAll(folder, [
    [fleet, FLEET],
    [rules, RULES],
  ]);
  return [
    `Wrote ${fleet} and ${rules}, in observe mode. Next:`,
    `  nodesync plan -c ${shellWord(folder)} -i YOUR-INVENTORY`,
  ];
}

export const command = new Command('init')
  .summary('write a starting configuration')
  .description('Writes a starting configuration, in observe mode. It overwrites nothing.')
  .argument('[dir]', 'the folder to write it to (default: "config")')
  .option('-c, --config <dir>', 'the same, as in the other commands')
  .option(
    '--from-cluster',
    "describe a cluster's hand-set labels and taints, with machines.yaml beside the folder",
  )
  .option('--cluster <name>', "that cluster (default: the kubeconfig's current context)")
  .addOption(option.kubeconfig())
  .addHelpText('after', option.examples('init config', 'init config --from-cluster --cluster edge-fra'))
  .action(async (folder: string | undefined, options: Options) => {
    const init = options.fromCluster ? initFromCluster : initFromExample;
    print(...(await init(folder ?? options.config ?? 'config', options)).map(printable));
  });
