// The commands that need no deployment.
import { join } from 'node:path';
import { expect } from 'vitest';
import { configFolder, file, newFolder, nodesync } from '../../support/cli.ts';
import { names, rule } from '../../support/documents.ts';
import { eventually } from '../../support/eventually.ts';
import { commandLog } from './commands.ts';
import { fixturePath } from './fixtures.ts';

const CONFIG = ['-c', fixturePath('config')];
const INPUTS = [...CONFIG, '-i', fixturePath('machines.yaml')];

export async function runOffline() {
  const run = commandLog();
  const invalid = ['-i', file([{ name: 'n0', cluster: 'fra', rack: 'not a label value' }])];
  await run.status('init', join(newFolder(), 'config'));
  await run.json('validate', ...INPUTS);
  await run.json('validate (invalid configuration)', '-c', configFolder([rule('r', { label: {} })]));
  await run.json('validate (invalid value)', ...CONFIG, ...invalid);
  await run.json('render', ...INPUTS);
  await run.json('render (invalid value)', ...CONFIG, ...invalid);
  await run.status('render (no such file)', '-i', join(newFolder(), 'absent.yaml'));
  await run.json('placement', ...INPUTS);
  await run.json('placement next gpu', ...INPUTS);
  await run.json('placement remove gpu', ...INPUTS);
  await run.status('no-such-command');
  // Names are what `kubectl apply` upgrades by. The image and the permissions may change.
  const { items } = await run.json('manifests');
  run.results.manifests.json.items = items.map(({ apiVersion, kind, metadata: { name, namespace } }) => ({
    apiVersion,
    kind,
    metadata: { name, namespace },
  }));
  return run.results;
}

/** Also notes the Nodes as `apply` leaves them, and the agent's files in the middle of a soak. */
export async function runWithKubeconfig(site) {
  const run = commandLog();
  const access = ['--kubeconfig', site.world.kubeconfig];
  const config = configFolder([
    rule('racks', { labels: { rack: '${machine.rack}' } }),
    rule('failed', {
      match: { states: 'failed' },
      cordon: true,
      taints: [{ key: 'failed', effect: 'NoSchedule' }],
    }),
  ]);
  const inRack = (rack) => {
    const machines = [...names(4).map((name) => ({ name, rack })), { name: 'broken', state: 'failed' }];
    return [...access, '-c', config, '-i', file(machines)];
  };
  try {
    const host = await site.addHost('soaking');
    host.startAgent();
    await host.reaches(undefined, 'idle');
    const pointer = await host.give({ maxPods: 50 }, { soakSeconds: 3600 });
    await Promise.all([...names(4), 'broken'].map((name) => site.cluster.addNode(name)));
    await site.cluster.label('n0', { rack: 'theirs' });

    await host.reaches(pointer, 'soaking');
    await run.json('plan', ...inRack('r1'));
    await run.json('apply', ...inRack('r1'));
    const stored = await site.note();
    await Promise.all([run.json('plan (clean)', ...inRack('r1')), run.json('explain n0', ...inRack('r1'))]);
    await run.json('apply (held)', ...inRack('r2'));
    await run.json('apply --approve', ...inRack('r2'));
    await Promise.all([run.json('release n0', ...access), run.json('release n1 --keep', ...access)]);
    return { commands: run.results, stored };
  } finally {
    await site.clear();
  }
}

/** Notes a node that has been drained for its agent, which has not gone on yet. */
export async function drain(site) {
  const kubelet = { cpuManagerPolicy: 'static', kubeReserved: { cpu: '500m' } };
  const inputs = ['-c', configFolder([rule('r', { kubelet })]), '-i', file([{ name: 'w-1' }])];
  const apply = () => nodesync(['apply', '--kubeconfig', site.world.kubeconfig, ...inputs]);
  const pointer = async () => (await site.note())['node w-1'].annotations['nodesync.io/kubelet-config'];
  try {
    const host = await site.addHost('w-1');
    const agent = host.startAgent();
    await host.reaches(undefined, 'idle');
    await apply();
    await host.reaches(await pointer(), 'needs-drain');
    await agent.stop();
    await eventually(async () => {
      await apply();
      expect((await pointer()).drain).toBe('done');
    });
    return await site.note();
  } finally {
    await site.clear();
  }
}
