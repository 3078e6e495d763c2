// One DaemonSet with no flags, from the kustomize base, on nodes that run real systemd. MACHINE_LOG=1 prints their journals.
import { writeFileSync } from 'node:fs';
import { join, relative, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { kubeletRevision } from '../../../lib/kubelet/revision.ts';
import { startClusters } from '../../support/cluster.ts';
import { startControlPlane } from '../../support/control-plane.ts';
import { eventually } from '../../support/eventually.ts';
import { newFolder } from '../../support/files.ts';
import { agentImageArchive } from '../../support/kubelet-image.ts';
import * as layouts from '../../support/kubelet-layouts.ts';
import { OLDER_GATES, kubeletUser, startKubeletMachine } from '../../support/kubelet-machine.ts';
import { installManifests, kubectl, serveInCluster } from '../../support/kubelet-manifests.ts';
import { SANDBOX_IMAGE, SLEEPING } from '../../support/kubelet-runtime.ts';
import { imageArchive } from '../../support/sandbox-image.ts';
import { enterSandbox } from '../../support/sandbox.ts';

const NODES = ['kubeadm', 'al2023', 'mi-0123', 'rke2', 'k3s', 'k0s'];
const PINNING = { cpuManagerPolicy: 'static', reservedSystemCPUs: '0' };
const GUARD = '/etc/systemd/system/nodesync-boot.service';
const PATIENCE = 120_000;

let world, cluster, images, proxy, stopControlPlane;
beforeAll(async () => {
  enterSandbox();
  const users = Object.fromEntries(NODES.map((name) => [kubeletUser(name), ['system:nodes']]));
  [world, ...images] = await Promise.all([
    startClusters(['lab'], { users }),
    agentImageArchive(),
    imageArchive(SANDBOX_IMAGE, SLEEPING),
  ]);
  [cluster] = world.clusters;
  const overlay = newFolder();
  const kustomization = {
    resources: [relative(overlay, resolve('deploy'))],
    images: [{ name: 'localhost/nodesync', newTag: 'test' }],
  };
  writeFileSync(join(overlay, 'kustomization.yaml'), JSON.stringify(kustomization));
  kubectl(world, ['apply', '-f', 'deploy/shared.yaml']);
  kubectl(world, ['apply', '--kustomize', overlay]);
  installManifests(world, '--systemd');
  proxy = await serveInCluster(cluster);
  stopControlPlane = await startControlPlane(world, cluster, ['daemonset']);
}, 400_000);
afterAll(async () => {
  proxy?.close();
  await stopControlPlane?.();
  await world?.stop();
});

async function nodeOf({ onTestFinished }, name, layout, options = {}) {
  const node = await startKubeletMachine(cluster, name, layout, { images, ...options });
  async function powerOff() {
    if (process.env.MACHINE_LOG)
      console.info(name, await node.run('journalctl --no-pager; cat /var/log/pods/*/*/*').catch(String));
    await node.powerOff();
  }
  onTestFinished(powerOff);
  await node.boot();
  await node.reaches(undefined, 'idle', PATIENCE);
  return { ...node, powerOff };
}

const agentPods = async (name) =>
  (
    await cluster.call('GET', '/api/v1/pods', undefined, {
      query: { fieldSelector: `spec.nodeName=${name}` },
    })
  ).items;

/** Gives the node a revision with gates that only its older kubelet takes, upgrades it, and expects it back. */
async function expectToSurvive(node, upgrade) {
  const pointer = await node.give({ maxPods: 150, featureGates: OLDER_GATES });
  await node.reaches(pointer, 'applied', PATIENCE);

  await upgrade();

  const { reason, current } = await node.reaches(pointer, 'failed', PATIENCE);
  expect(reason).toMatch(
    /now runs without featureGates.NodeSwap, featureGates.PodDisruptionConditions: .*(locked to true|unrecognized feature gate)/,
  );
  expect(current).toBe(kubeletRevision({ maxPods: 150 }));
  await node.runs({ maxPods: 150 });
}

const upgradeWhileOff = (node) => async () => {
  await node.powerOff();
  node.upgrade();
  await node.boot();
};

describe.concurrent('the agent', { timeout: 400_000 }, () => {
  test('on kubeadm comes back from an upgrade with a reboot, and leaves nothing behind', async (context) => {
    const node = await nodeOf(context, 'kubeadm', layouts.kubeadm, { isOlder: true });
    const original = node.read('/var/lib/kubelet/config.yaml');

    await expectToSurvive(node, upgradeWhileOff(node));

    const before = await node.show('kubelet', 'MainPID');
    expect((await node.apply({ maxPods: 150 })).distribution).toBe('kubeadm');
    expect(await node.show('kubelet', 'MainPID')).toBe(before);
    await node.apply(null);
    expect([node.read('/var/lib/kubelet/config.yaml'), node.read(GUARD)]).toEqual([original, undefined]);
    await eventually(async () => {
      const [{ status }] = await agentPods('kubeadm');
      expect(status.conditions).toContainEqual(expect.objectContaining({ type: 'Ready', status: 'True' }));
    });
  });

  test('on AL2023 keeps a static CPU policy through boots that write the main file anew', async (context) => {
    const node = await nodeOf(context, 'al2023', layouts.al2023);
    const pointer = await node.give(PINNING, { drain: 'done' });
    await node.reaches(pointer, 'applied');
    // An agent of release 1 leaves a node so, and the next agent sets the guard up.
    await node.run(`rm -r ${GUARD} /var/lib/nodesync/boot && kill $(head -1 /var/lib/nodesync/agent.pid)`);
    await eventually(() => expect(node.read(GUARD)).toBeDefined(), 60_000);

    await node.powerOff();
    await node.boot();
    await node.runs(PINNING);
    await eventually(async () => expect(await node.show('nodesync-boot', 'SubState')).toBe('exited'), 60_000);
    expect(await node.show('kubelet', 'NRestarts')).toBe('0');

    // Now the file comes out otherwise than before, so that only the agent can merge it.
    await node.powerOff();
    node.write({ '/etc/eks/generated.json': JSON.stringify({ ...node.config, eventBurst: 77 }) });
    await node.boot();
    await node.runs({ ...PINNING, eventBurst: 77 });
    await eventually(async () => {
      const { warnings } = await node.reaches(pointer, 'applied');
      expect(warnings).toEqual([expect.stringMatching(/^the kubelet was brought back .*checkpoint/)]);
    });
  });

  test('on RKE2 restarts the kubelet alone, finds its log, and comes back from an upgrade with a reboot', async (context) => {
    const node = await nodeOf(context, 'rke2', layouts.rke2, { isOlder: true });
    const parent = await node.show('rke2-agent', 'MainPID');

    const failure = await node.reaches(
      await node.give({ featureGates: { NoSuchGate: true } }),
      'failed',
      PATIENCE,
    );
    expect(failure).toMatchObject({
      distribution: 'RKE2',
      reason: expect.stringMatching(/gate: NoSuchGate$/),
    });
    expect(await node.show('rke2-agent', 'MainPID')).toBe(parent);

    await expectToSurvive(node, upgradeWhileOff(node));
  });

  test('on k3s heeds its kubelet-arg, and comes back from an upgrade', async (context) => {
    const node = await nodeOf(context, 'k3s', layouts.k3s, { isOlder: true, flags: ['--pods-per-core=90'] });
    await node.annotate({ 'k3s.io/node-args': '["agent","--kubelet-arg","pods-per-core=90"]' });
    const before = await node.show('k3s-agent', 'MainPID');

    expect(await node.apply({ podsPerCore: 5 })).toMatchObject({
      distribution: 'k3s',
      notApplied: ['podsPerCore'],
    });
    expect(await node.show('k3s-agent', 'MainPID')).toBe(before);

    await expectToSurvive(node, () => (node.upgrade(), node.run('systemctl restart k3s-agent')));
  });

  test('on k0s comes back from an upgrade, which writes the main file anew', async (context) => {
    const node = await nodeOf(context, 'k0s', layouts.k0s, { isOlder: true });

    await expectToSurvive(node, () => (node.upgrade(), node.run('systemctl restart k0sworker')));
  });

  test('as a unit on EKS Hybrid finds its Node, and leaves alone a kubelet that is down for other reasons', async (context) => {
    const noPod = ['--node-labels=type=virtual-kubelet'];
    const node = await nodeOf(context, 'mi-0123', layouts.al2023, {
      withUnit: true,
      images: [],
      flags: noPod,
    });
    const pointer = await node.give({ maxPods: 150 });
    await node.reaches(pointer, 'applied');
    const mainFile = () => JSON.parse(node.read('/etc/kubernetes/kubelet/config.json'));

    await node.powerOff();
    node.write({ '/etc/user-data': 'still running' });
    await node.boot();
    await eventually(() => node.run('journalctl --unit nodesync-agent | grep repairing'), 60_000);
    await sleep(3000);
    expect([mainFile().maxPods, await node.show('kubelet', 'ActiveState')]).toEqual([150, 'inactive']);

    await node.run('systemctl stop containerd && rm /etc/user-data');
    await eventually(
      async () => expect((await node.report()).warnings[0]).toMatch(/keeps exiting: .*CRI/),
      60_000,
    );
    expect(mainFile().maxPods).toBe(150);

    await node.run('systemctl start containerd');
    await node.runs({ maxPods: 150 });
    await eventually(
      async () => expect((await node.reaches(pointer, 'applied')).warnings).toBeUndefined(),
      60_000,
    );
    expect(await agentPods('mi-0123')).toEqual([]);

    await node.run('systemctl stop kubelet');
    await eventually(async () => expect((await node.report()).unobserved).toBe('the kubelet is down'));
    await sleep(8000);
    expect([mainFile().maxPods, await node.show('kubelet', 'ActiveState')]).toEqual([150, 'inactive']);
  });
});
