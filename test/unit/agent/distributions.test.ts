// Each distribution as its sources describe it: what its Node shows, and how its kubelet is started.
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { ConfigFiles } from '../../../lib/agent/config/config-files.ts';
import { Host } from '../../../lib/agent/host/host.ts';
import { k3sOwnArgs, k3sUserArgs } from '../../../lib/agent/host/k3s.ts';
import { Kubelet } from '../../../lib/agent/host/kubelet.ts';
import { Change } from '../../../lib/agent/loop/change.ts';
import { decide } from '../../../lib/agent/loop/decide.ts';
import { whyDeclined } from '../../../lib/agent/loop/decline.ts';
import { StateFile } from '../../../lib/agent/state.ts';
import { whyNoAgent } from '../../../lib/kubelet/distributions.ts';
import { kubeletRevision, kubeletText } from '../../../lib/kubelet/revision.ts';
import { nodeSchema } from '../../../lib/model/k8s/node.ts';
import { newFolder } from '../../support/files.ts';

function agentOn({ args, unit = 'kubelet.service', parent = 'systemd', files = {}, options: given = {} }) {
  const host = new Host(newFolder());
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(host.root, path)), { recursive: true });
    writeFileSync(join(host.root, path), text);
  }
  const store = new StateFile(host, '/');
  if (args) store.save({ launch: { args: args.split(' '), folder: '/', unit: unit || undefined, parent } });
  const options = { stateDir: '/', allowedFields: [], ...given };
  const kubelet = new Kubelet(options, host, store);
  return {
    host,
    store,
    options,
    kubelet,
    files: new ConfigFiles(host, kubelet, store, { set() {} }),
    log() {},
  };
}

const EKS = '--config=/etc/kubernetes/kubelet/config.json';
const GKE = '--config /home/kubernetes/kubelet-config.yaml --max-pods=110';
const AKS = '--node-labels=kubernetes.azure.com/agentpool=a --max-pods=30';
const rancher = (name) => `--config-dir=/var/lib/rancher/${name}/agent/etc/kubelet.conf.d`;
const PLAIN = { labels: { 'kubernetes.io/os': 'linux' }, osImage: 'Ubuntu 24.04' };

test.each([
  ['kubeadm', { args: '--config=/var/lib/kubelet/config.yaml' }],
  ['Kubespray', { args: '--config=/etc/kubernetes/kubelet-config.yaml' }],
  ['EKS', { args: EKS }],
  ['EKS', { args: `${EKS} --config-dir=/etc/kubernetes/kubelet/config.json.d` }],
  ['k3s', { args: rancher('k3s'), unit: 'k3s.service', parent: 'k3s' }],
  ['RKE2', { args: rancher('rke2'), unit: 'rke2-server.service', parent: 'rke2' }],
  ['k0s', { args: '--config=/run/k0s/kubelet/config.yaml', unit: '', parent: 'k0s' }],
  [
    'Canonical Kubernetes',
    { args: '--config-dir=/var/snap/k8s/common/conf.d', unit: 'snap.k8s.kubelet.service' },
  ],
  ['GKE', { args: GKE }],
  ['AKS', { args: `${AKS} --config /etc/default/kubeletconfig.json` }],
  [
    'Platform9',
    { args: '--config=/var/opt/pf9/kube/kubelet-config/bootstrap-config.yaml', unit: 'pf9-kubelet.service' },
  ],
  [
    undefined,
    { args: '--config=/k.yaml', unit: '', files: { '/lib/systemd/system/kubelet.service': '[Unit]' } },
  ],
  [
    undefined,
    { args: '--config=/k.yaml', unit: '', options: { restartCommand: 'rc-service kubelet restart' } },
  ],
])('the agent works on %s with %j', (name, launch) => {
  const agent = agentOn(launch);
  expect([agent.kubelet.profile.name, whyDeclined(agent, PLAIN)]).toEqual([name, undefined]);
});

test.each([
  [{ args: '--kubeconfig=/k', unit: 'k3s-agent.service', parent: 'k3s' }, /of k3s reads no .* kubelet-arg/],
  [{ args: '--max-pods=9', unit: 'rke2-agent.service', parent: 'rke2' }, /of RKE2 reads no .* kubelet-arg/],
  [
    { args: '--max-pods=9', unit: 'snap.k8s.kubelet.service' },
    /of Canonical .*\/var\/snap\/k8s\/common\/args/,
  ],
  [{ args: AKS }, /of AKS reads no .* custom kubelet configuration/],
  [{ args: '--config=/k.yaml', unit: '' }, /no systemd unit .* --restart-command/],
  [{}, /sees no kubelet process/],
])('the agent declines a kubelet with %j', (launch, reason) => {
  expect(whyDeclined(agentOn(launch), PLAIN)).toMatch(reason);
});

const COMPUTE_TYPE = 'eks.amazonaws.com/compute-type';

test.each([
  [{ [COMPUTE_TYPE]: 'fargate' }, 'Amazon Linux 2', /^Fargate/],
  [{ [COMPUTE_TYPE]: 'auto' }, 'Bottlerocket (EKS Auto) 2025.9.1', /^EKS Auto Mode.* NodeClass/],
  [{}, 'Bottlerocket OS 1.26.1 (aws-k8s-1.31)', /^Bottlerocket.* settings.kubernetes/],
  [{}, 'Talos (v1.11.2)', /^Talos.* machine.kubelet.extraConfig/],
  [{ 'node.openshift.io/os_id': 'rhel' }, 'Red Hat Enterprise Linux 9.4', /^OpenShift.* KubeletConfig/],
  [{}, 'Red Hat Enterprise Linux CoreOS 418.94', /^OpenShift/],
  [{ 'microk8s.io/cluster': 'true' }, 'Ubuntu 24.04', /^MicroK8s.*args\/kubelet/],
  [{ 'kubernetes.io/os': 'windows' }, '', /Windows/],
  [{ [COMPUTE_TYPE]: 'hybrid' }, 'Amazon Linux 2023', undefined],
  [{ 'kubernetes.io/os': 'linux' }, 'Flatcar Container Linux by Kinvolk 4230.2.0', undefined],
])('a Node with %j and %j is closed to the agent for %s', (labels, osImage, reason) => {
  const metadata = {
    name: 'n',
    uid: 'u',
    resourceVersion: '1',
    creationTimestamp: '2026-01-01T00:00:00Z',
    labels,
  };
  const node = nodeSchema.parse({ metadata, spec: {}, status: { nodeInfo: { osImage } } });
  const expected = reason && expect.stringMatching(reason);
  expect([whyNoAgent(node), whyDeclined(agentOn({ args: EKS }), { labels, osImage })]).toEqual([
    expected,
    expected,
  ]);
});

test('naming the drop-in folder overrules the distribution', () => {
  const agent = agentOn({ args: EKS, options: { kubeletConfigDir: '/etc/openshift/kubelet.conf.d' } });
  expect(whyDeclined(agent, { labels: { 'node.openshift.io/os_id': 'rhcos' } })).toBeUndefined();
});

test('on GKE, where no boot guard outlasts a boot, a static policy is refused', async () => {
  const agent = agentOn({ args: GKE, files: { '/home/kubernetes/kubelet-config.yaml': 'eventBurst: 9' } });
  const decisionOn = (fields) => {
    const api = { request: async () => ({ data: { 'kubelet.json': kubeletText(fields) } }) };
    return decide({ revision: kubeletRevision(fields) }, { ...agent, api });
  };
  expect(await decisionOn({ cpuManagerPolicy: 'static' })).toMatchObject({
    action: 'refuse',
    reason: expect.stringContaining("node pool's system configuration"),
  });
  expect((await decisionOn({ eventBurst: 5 })).action).toBe('apply');
});

test('the way back to what a recovery left of a revision needs no ConfigMap', async () => {
  const agent = agentOn({ args: '--config=/k.yaml', files: { '/k.yaml': 'eventBurst: 9' } });
  const layerOf = (fields) => ({ revision: kubeletRevision(fields), text: kubeletText(fields) });
  const [remainder, harmful] = [layerOf({ maxPods: 90 }), layerOf({ maxPods: 80 })];
  for (const layer of [remainder, harmful, harmful]) new Change(agent).write('id', layer);
  const api = { request: async () => undefined };
  expect(await decide(remainder, { ...agent, api })).toMatchObject({ action: 'apply', target: remainder });
});

test("k3s's folders are found from its program, and its Node cannot move them", () => {
  const { host } = agentOn({ files: { '/srv/k3s/agent/etc/kubelet.conf.d/00-k3s-defaults.conf': '' } });
  expect(k3sOwnArgs(host, '/srv/k3s/data/0a1b/bin/k3s')).toEqual([
    '--config-dir=/srv/k3s/agent/etc/kubelet.conf.d',
    '--kubeconfig=/srv/k3s/agent/kubelet.kubeconfig',
  ]);
  const given = [
    'max-pods=200',
    '--kube-reserved=cpu=1',
    'config-dir=/etc',
    'pod-manifest-path=/tmp',
    'address=::1',
  ];
  const annotation = JSON.stringify([
    'server',
    '--token',
    '****',
    ...given.flatMap((arg) => ['--kubelet-arg', arg]),
  ]);
  expect(k3sUserArgs(annotation)).toEqual(['--max-pods=200', '--kube-reserved=cpu=1']);
  expect(k3sUserArgs('{')).toEqual([]);
});
