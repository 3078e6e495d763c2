// A platform team's eight jobs, with the commands of the manual, on two real API servers and the built functions.
import { difference, pick } from 'es-toolkit';
import { readFileSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { VERSION } from '../../../lib/util/version.ts';
import { configFolder, file, newFolder, nodesync } from '../../support/cli.ts';
import { cluster, fleet, names, role, rule, ruleTest } from '../../support/documents.ts';
import { eventually } from '../../support/eventually.ts';
import { useFleet } from '../../support/fleet.ts';
import { grantAccess } from '../../support/pipeline.ts';
import { handOver } from '../../support/kubelet-agent.ts';
import { kubectl } from '../../support/kubelet-manifests.ts';
import { addNamespace, addPod, forAll, list, podsIn } from './objects.ts';
import { repository } from './workflow.ts';

const site = useFleet(['staging', 'prod']);
const { clusters } = site;

const NODES = names(10, 'w-');
const MACHINES = [
  { name: 's-0', cluster: 'staging', rack: 'r1' },
  ...NODES.map((name, index) => ({ name, cluster: 'prod', rack: index < 2 ? 'r7' : 'r8' })),
];
const WAVES = [cluster('staging', { wave: 0 }), cluster('prod', { wave: 1 })];
const RACKS = rule('racks', { labels: { rack: '${machine.rack}' } });
const tier = (racks, value = 'gold') => rule('tier', { match: { racks }, labels: { tier: value } });
/** What a user might type, and a terminal, a Markdown page or an XML parser might obey. */
const HOSTILE = '\u001b[2J<b>&"```';

const addNodes = (more = {}) =>
  forAll(MACHINES, async ({ name, cluster: where }) => {
    await clusters[where].addNode(name, more);
    await clusters[where].patchNode(name, { spec: { taints: more.taints ?? null } });
  });
const having = async (test) =>
  (await clusters.prod.nodes()).filter(test).map(({ metadata }) => metadata.name);
const withLabel = (key) => having(({ metadata }) => metadata.labels?.[key] !== undefined);
const exits = (status, stdout = '') => ({ status, stdout: expect.stringMatching(stdout) });

/** Both clusters, in sync with these documents as revision 1. */
async function deployed(...documents) {
  await addNodes();
  const d = await site.deploy();
  const cli = async (...args) =>
    pick(await nodesync(args, { ...d.env, KUBECONFIG: site.world.kubeconfig }), [
      'status',
      'stdout',
      'stderr',
    ]);
  await d.push(...WAVES, RACKS, ...documents);
  expect(await cli('send', '-i', file(MACHINES), '--wait')).toMatchObject(exits(0, 'It has landed'));
  const folder = (...more) => ['-c', configFolder([...WAVES, RACKS, ...more])];
  const published = (type) => d.logs.filter((entry) => entry.type === type).map(({ detail }) => detail);
  /** Runs a command while passes follow each other, where the deployment would leave seconds between them. */
  async function driven(args, between = async () => {}) {
    let result;
    void cli(...args).then((ended) => (result = ended));
    return eventually(
      async () => (await between(), await d.sweep(), expect(result).toBeDefined(), result),
      90_000,
    );
  }
  return { d, cli, folder, published, driven };
}

async function addPods(namespace, nodes) {
  await addNamespace(clusters.prod, namespace);
  const ownerReferences = [
    { apiVersion: 'apps/v1', kind: 'ReplicaSet', name: 'web', uid: 'web', controller: true },
  ];
  await forAll(nodes, (nodeName) =>
    addPod(clusters.prod, namespace, { name: `web-${nodeName}`, ownerReferences }, { nodeName }),
  );
  return () => clusters.prod.call('DELETE', podsIn(namespace));
}

it('1: adopts what was set by hand, and backs out', async () => {
  await addNodes({ labels: { [role('worker')]: 'true', 'example.com/team': 'shop' } });
  const state = async () =>
    (await clusters.prod.nodes()).map(({ metadata: { labels, annotations } }) => ({ labels, annotations }));
  const before = await state();
  const cli = (...args) => nodesync([...args, '--cluster', 'prod'], { KUBECONFIG: site.world.kubeconfig });
  const folder = newFolder();
  expect(await cli('init', join(folder, 'config'), '--from-cluster')).toMatchObject({ status: 0 });
  const inputs = ['-c', join(folder, 'config'), '-i', join(folder, 'machines.yaml')];
  const fleetFile = join(folder, 'config/fleet.yaml');
  writeFileSync(fleetFile, readFileSync(fleetFile, 'utf8').replace('mode: observe', 'mode: enforce'));

  expect(await cli('apply', ...inputs)).toMatchObject({ status: 0 });
  expect((await state()).map(({ labels }) => labels)).toEqual(before.map(({ labels }) => labels));
  expect(await having(({ metadata }) => metadata.annotations?.['nodesync.io/owned'])).toEqual(NODES);
  const adopted = await state();
  expect([(await cli('release', '--dry-run')).status, await state()]).toEqual([0, adopted]);
  expect([(await cli('release')).status, await state()]).toEqual([0, before]);
});

it('2: gives a role to a new Node that has no record, and lifts its startup taint', async () => {
  const spot = { nodeSelector: { matchLabels: { capacity: 'spot' } } };
  const { d, cli } = await deployed(rule('spot', { match: spot, labels: { [role('spot')]: '' } }));
  const taints = [{ key: 'nodesync.io/unsynced', effect: 'NoSchedule' }];
  await clusters.prod.addNode('new', { labels: { capacity: 'spot' }, taints });
  await d.sweep();
  const { metadata, spec } = await clusters.prod.node('new');
  expect([metadata.labels, spec.taints]).toEqual([{ capacity: 'spot', [role('spot')]: '' }, undefined]);
  expect(await cli('explain', 'new', 'spot')).toMatchObject(exits(0, `did you mean "${role('spot')}"`));
  expect(await cli('explain', 'new', role('spot'))).toMatchObject(
    exits(0, /\/spot +"" .* rule spot \(.*\)\n(?![^]*rule spot)/),
  );
  expect((await d.status('prod')).attention).toEqual([]);
});

it('3: tests and reviews a pull request, and deploys it on merge', async () => {
  const { cli, folder } = await deployed();
  const test = ruleTest('gold', {
    machine: { name: 'x', rack: 'r7' },
    expect: { annotations: { note: HOSTILE } },
  });
  const report = join(newFolder(), 'report.xml');
  const failed = await cli('test', ...folder(tier(['r9']), test), '--junit', report);
  expect(failed).toMatchObject(exits(1, /annotation note: expected .*, got nothing\nNo test reaches: tier/));
  expect(failed.stdout + readFileSync(report, 'utf8')).not.toContain('\u001b');
  expect(readFileSync(report, 'utf8')).toMatch(
    /failures="1"[^]*<failure message="[^<>"]*&lt;b&gt;&amp;[^<>"]*">/,
  );

  const change = folder(tier(['r7']));
  expect(await cli('diff', ...change, '-o', 'markdown')).toMatchObject(exits(1, /```diff\n\+ .*tier/));
  expect(await cli('plan', ...change, '-o', 'markdown')).toMatchObject(exits(1, 'tier'));
  expect(await cli('push', ...change, '--dry-run')).toMatchObject(exits(0, 'Revision 2 would be in force'));
  const moved = file([{ ...MACHINES[1], rack: 'r8' }]);
  expect(await cli('send', '-i', moved, '--dry-run')).toMatchObject(exits(1, /w-0[^]*r7.*r8/));
  expect([await withLabel('tier'), (await clusters.prod.labels('w-0')).rack]).toEqual([[], 'r7']);

  expect(await cli('push', ...change, '-m', HOSTILE, '--commit', 'abc123', '--wait')).toMatchObject(
    exits(0, /first wave[^]*has landed everywhere/),
  );
  expect([await withLabel('tier'), (await cli('diff', ...change)).status]).toEqual([['w-0', 'w-1'], 0]);
  expect(await cli('push', '--list')).toMatchObject(exits(0, /\n2 .*current +\S+@\S+ +abc123 +\S*\[2J<b>/));
  expect((await cli('push', '--list')).stdout + (await cli('history')).stdout).not.toContain('\u001b');
});

it("3: does the same with the example's workflow, and no access to a cluster", async () => {
  const { d, cli } = await deployed();
  const test = ruleTest('gold', { machine: { name: 'x', rack: 'r7' }, expect: { labels: { tier: 'gold' } } });
  const { commit, run } = repository(d.env);

  commit('Break it', [...WAVES, RACKS, test, rule('tier', { lables: {} })]);
  expect(await run('review')).toMatchObject({
    failed: ['Compare', 'Test'],
    comments: [expect.stringMatching(/^### nodesync diff[^]*lables/)],
  });

  const id = commit('Give rack 7 the "gold" $TIER', [...WAVES, RACKS, test, tier(['r7'])]);
  expect(await run('review')).toMatchObject({
    failed: [],
    comments: [
      expect.stringContaining('+ NodeRule tier'),
      expect.stringMatching(/@@ w-0, w-1 @@\n\+ add .*gold/),
    ],
  });
  expect(await withLabel('tier')).toEqual([]);
  expect([(await run('deploy')).failed, await withLabel('tier')]).toEqual([[], ['w-0', 'w-1']]);
  expect((await cli('push', '--list')).stdout).toContain(`${id}  Give rack 7 the "gold" $TIER (tester)`);
});

it('4: takes a rack out and brings it back', async () => {
  const { cli, driven, published } = await deployed();
  const removePods = await addPods('rack', NODES);
  const started = await driven(['maintenance', 'start', '--rack', 'r7', '--reason', 'new PDU', '--wait']);
  const cordoned = () => having(({ spec }) => spec.unschedulable);
  expect([started.status, await cordoned(), (await list(clusters.prod, podsIn('rack'))).length]).toEqual([
    0,
    ['w-0', 'w-1'],
    8,
  ]);
  expect(await cli('status')).toMatchObject(exits(0, /w-1 +drained .*\S+@\S+ +new PDU/));
  expect(published('Node Drained')).toHaveLength(2);
  expect([(await cli('maintenance', 'end', '--rack', 'r7')).status, await cordoned()]).toEqual([0, []]);
  expect(await cli('history')).toMatchObject(
    exits(
      0,
      /ended the maintenance of w-0, w-1, by [^]*drained[^]*asked for maintenance of w-0, w-1, by \S+ \(new PDU\)/,
    ),
  );
  await removePods();
});

it('5: finds what changed at night, who did it and why a label is gone, and rolls back for good', async () => {
  const { cli, folder } = await deployed(tier(['r7']));
  const typo = folder(tier(['r77']));
  await cli('push', ...typo, '-m', 'tidy up', '--wait');
  expect(await cli('history', '--since', '1h')).toMatchObject(
    exits(
      0,
      /prod: .*2 nodes[^]*tier[^]*fleet: pushed revision 2.*, by \S+@\S+ \(tidy up\)\n +change NodeRule tier[^]*prod: 10 records of source default changed\n/,
    ),
  );
  expect(await cli('explain', 'w-0', 'tier')).toMatchObject(exits(0, /tier.* does not match: .*r77.*r7/));
  expect(await cli('diff', '--against', '1')).toMatchObject(exits(1, /- .*r7\b[^]*\+ .*r77/));

  expect([(await cli('push', '--revision', '1', '--block')).status, await withLabel('tier')]).toEqual([
    0,
    ['w-0', 'w-1'],
  ]);
  expect(await cli('push', ...typo)).toMatchObject({ status: 2, stderr: expect.stringContaining('--force') });
  expect((await cli('push', ...typo, '--force', '--dry-run')).stderr).toContain(
    'puts back the changes of revision 2',
  );
  expect(await cli('diff', '--revision', '2')).toMatchObject(exits(1, /\+ .*r77/));

  await cli('send', '-i', file([{ ...MACHINES[1], rack: 'r8' }]), '--wait', '-m', 'moved');
  expect(await cli('history', '--cluster', 'prod', '--limit', '4')).toMatchObject(
    exits(0, /w-0.*rack.*r7.*r8/),
  );
  await cli('pause', 'prod', '-m', 'until morning');
  expect(await cli('history')).toMatchObject(
    exits(0, /prod: paused syncing, by \S+ \(until morning\)[^]*sent 1 machine .*, by \S+ \(moved\)/),
  );
});

it('6: proves a kubelet change in staging, lets a label fix past it, promotes it and audits it', async () => {
  const gates = fleet({ waves: { manual: [1], requireKubeletProof: true }, rollout: { maxUnavailable: 10 } });
  const { cli, folder, driven, published, d } = await deployed(gates);
  const agents = (where) => async () =>
    forAll(await clusters[where].nodes(), ({ metadata: { name, annotations } }) => {
      const { id, revision = null } = JSON.parse(annotations['nodesync.io/kubelet-config'] ?? '{}');
      const running = { from: 'configz', settings: { containerLogMaxFiles: revision ? 7 : 5 }, flags: {} };
      const report = {
        v: 1,
        version: 'test',
        id,
        state: id ? 'applied' : 'idle',
        current: revision,
        running,
      };
      return handOver(clusters[where], name).annotate({ 'nodesync.io/agent': JSON.stringify(report) });
    });
  const logs = rule('logs', { kubelet: { containerLogMaxFiles: 7 } });
  const configured = () => having(({ metadata }) => metadata.annotations['nodesync.io/kubelet-config']);
  await agents('prod')();
  expect(await driven(['push', ...folder(gates, logs), '--wait'])).toMatchObject(
    exits(1, 'no node of an earlier wave has run'),
  );
  await agents('staging')();
  await d.sweep();
  expect(await driven(['push', ...folder(gates, logs), '--wait'], agents('staging'))).toMatchObject(
    exits(1, 'wave 1 is manual'),
  );
  await d.tick();
  expect(published('Wave Waiting').at(-1)).toMatchObject({ clusters: ['prod'], command: 'nodesync promote' });

  expect(await cli('explain', 'w-0', 'containerLogMaxFiles')).toMatchObject(
    exits(0, "revision 2 wait for this cluster's wave; see `nodesync diff --against 1`"),
  );

  const fix = ['push', ...folder(gates, logs, tier(['r7'])), '--wait'];
  expect(await cli(...fix)).toMatchObject(exits(1, 'wave 1 is manual'));
  expect(await cli(...fix, '--now')).toMatchObject(exits(0, 'yet to reach prod'));
  expect([await withLabel('tier'), await configured()]).toEqual([['w-0', 'w-1'], []]);
  expect(await driven(['promote', '--kubelet', '--wait'], agents('prod'))).toMatchObject(
    exits(0, 'has landed'),
  );
  expect(await cli('kubelet', 'audit')).toMatchObject(exits(0, /^11 nodes/));
  await cli('rollout', 'pause', '-m', 'a freeze');
  expect(await cli('history')).toMatchObject(
    exits(0, /rollout is paused, by \S+ \(a freeze\)[^]*promoted the kubelet change of revision 3 to wave 1/),
  );
});

it('7: is told of a hold, and approves a part of it', async () => {
  const { cli, folder, published, d } = await deployed();
  const removePods = await addPods('shop', NODES);
  const evicting = rule('old', {
    match: { clusters: ['prod'] },
    taints: [{ key: 'old', effect: 'NoExecute' }],
  });
  const pushed = await cli('push', ...folder(evicting), '--wait');
  const [{ command, hold, workloads }] = published('Change Held');
  expect([pushed, workloads]).toMatchObject([exits(1, command), [{ namespace: 'shop', name: 'web' }]]);
  const events = await list(clusters.prod, '/api/v1/events');
  expect(events.find(({ reason }) => reason === 'ChangeHeld').message).toContain(command);

  expect(await cli('status', 'prod')).toMatchObject(
    exits(1, `mistake, .* nodesync push --revision 1\n +If this is intended: ${command}`),
  );

  const tainted = () => having(({ spec }) => spec.taints?.length > 0);
  expect((await cli('approve', hold, '--selector', 'rack=r7', '-m', 'rack 7 first')).status).toBe(0);
  await d.sweep();
  expect([await tainted(), (await d.status('prod')).holds]).toMatchObject([['w-0', 'w-1'], [{ nodes: 8 }]]);
  expect(await cli('history')).toMatchObject(
    exits(0, /approved a part of .* on w-0, w-1, by \S+@\S+ \(rack 7 first\)/),
  );
  await removePods();
});

it('8: applies the agent and the access from Git, upgrades, prunes, and sees versions and health', async () => {
  const { cli, d } = await deployed(rule('logs', { kubelet: { containerLogMaxFiles: 7 } }));
  const { prod } = clusters;
  const run = (args, input?) => kubectl(site.world, ['--context', 'prod', ...args], input);
  const sync = (manifests) => run(['apply', '--server-side', '--force-conflicts', '-f', '-'], manifests);
  const check = () => cli('cluster', 'check', 'prod');

  run(['delete', 'clusterrolebinding', 'nodesync']);
  onTestFinished(() => grantAccess(prod));
  await eventually(async () => expect(await check()).toMatchObject(exits(1, 'missing permission')));
  sync((await cli('cluster', 'join', 'prod', '--print')).stdout);
  const arn = 'arn:aws:eks:eu-central-1:111122223333:cluster/prod';
  expect(await cli('cluster', 'join', 'prod', '--eks', arn, '--print')).toMatchObject(
    exits(0, 'kind: Group'),
  );
  await eventually(async () => expect(await check()).toMatchObject(exits(0, 'no node has an agent')));
  expect(await cli('doctor', 'prod')).toMatchObject(
    exits(0, /no node has an agent.*\n +remedy: install the agent/),
  );

  const overlay = newFolder();
  const render = (newTag) => {
    const images = [{ name: 'localhost/nodesync', newName: 'registry.example.com/nodesync', newTag }];
    const patch = JSON.stringify([
      { op: 'add', path: '/spec/template/spec/imagePullSecrets', value: [{ name: 'pull' }] },
    ]);
    const patches = [{ target: { kind: 'DaemonSet' }, patch }];
    const resources = [relative(overlay, 'deploy')];
    writeFileSync(join(overlay, 'kustomization.yaml'), JSON.stringify({ resources, images, patches }));
    return run(['kustomize', overlay]);
  };
  const agentsRun = async (version, image) => {
    sync(image);
    const report = { v: 1, version, state: 'idle', current: null };
    await handOver(prod, 'w-0').annotate({ 'nodesync.io/agent': JSON.stringify(report) });
    await d.sweep();
    return (await cli('status')).stdout;
  };
  const [old, upgraded] = [render('0.0.9'), render(VERSION)];
  expect(await agentsRun('0.0.9', old)).toContain(' 1/1 0.0.9 ');
  expect(await cli('doctor', 'prod')).toMatchObject(exits(0, /warning +1 agent at 0\.0\.9, in prod/));
  expect(run(['diff', '--server-side', '-f', '-'], old)).toBe('');
  expect(difference(upgraded.split('\n'), old.split('\n'))).toEqual([
    expect.stringContaining(`image: registry.example.com/nodesync:${VERSION}`),
  ]);
  expect(await agentsRun(VERSION, upgraded)).toContain(` 1/1 ${VERSION} `);
  expect(JSON.parse(run(['get', 'daemonsets', '-A', '-o', 'json'])).items).toMatchObject([
    {
      spec: {
        template: { spec: { imagePullSecrets: [{ name: 'pull' }], containers: [{ readinessProbe: {} }] } },
      },
    },
  ]);

  run(['delete', '-f', '-'], upgraded);
  expect([run(['get', 'daemonsets', '-A', '-o', 'name']), await check()]).toMatchObject([
    '',
    exits(0, 'may manage labels'),
  ]);
});
