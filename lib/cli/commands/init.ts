import { Command } from 'commander';
import { existsSync } from 'node:fs';
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { InputError } from '../../util/problem.ts';
import { printable } from '../../util/text.ts';
import { print } from '../output/terminal.ts';

const FILES = {
  'fleet.yaml': `apiVersion: nodesync.io/v1
kind: Fleet
metadata:
  name: main
spec:
  # Plans and reports, but changes no node. Set it to enforce once \`nodesync plan\` shows what you expect.
  mode: observe
`,
  'rules.yaml': `# Each role R becomes the label node-role.kubernetes.io/R without any rule.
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
`,
};

async function init(folder: string): Promise<void> {
  const files = Object.entries(FILES).map(([name, text]) => ({ path: join(folder, name), text }));
  const taken = files.find(({ path }) => existsSync(path));
  if (taken) throw new InputError(`${taken.path} exists already, so nothing was written`);
  await mkdir(folder, { recursive: true });
  for (const { path, text } of files) await writeFile(path, text, { flag: 'wx' });
  const lines = [
    `Wrote ${files.map(({ path }) => path).join(' and ')}, in observe mode. Next:`,
    `  nodesync plan -c ${folder} -i YOUR-INVENTORY`,
  ];
  print(...lines.map(printable));
}

export const command = new Command('init')
  .summary('write a starting configuration')
  .description('Writes a starting configuration, in observe mode. It overwrites nothing.')
  .argument('[dir]', 'the folder to write it to (default: "config")')
  .option('-c, --config <dir>', 'the same, as in the other commands')
  .action((folder: string | undefined, { config }: { config?: string }) =>
    init(folder ?? config ?? 'config'),
  );
