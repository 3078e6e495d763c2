import { difference, intersection } from 'es-toolkit';
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import * as z from 'zod';
import { PERMISSIONS, missingPermissions } from '../../lib/kubernetes/access.ts';
import { KubeApi } from '../../lib/kubernetes/api.ts';
import { publishKubeletConfig } from '../../lib/kubernetes/kubelet-configs.ts';
import { manifestsYaml } from '../../lib/kubernetes/manifests/index.ts';
import {
  AGENT_CONDITION,
  POINTER_ANNOTATION,
  REPORT_ANNOTATION,
} from '../../lib/model/stored/kubelet-annotations.ts';
import { OWNERSHIP_ANNOTATION } from '../../lib/model/stored/ownership.ts';
import { manifestsFor } from '../../lib/operations/joining/roles.ts';
import { startClusters } from '../support/cluster.ts';
import { eventually } from '../support/eventually.ts';
import { CLI, handOver } from '../support/kubelet-agent.ts';
import { createAgentPod, installManifests, kubectl } from '../support/kubelet-manifests.ts';
import { grantAccess } from '../support/pipeline.ts';

const SYSTEM = '/api/v1/namespaces/nodesync-system';
const RECORDS = { [OWNERSHIP_ANNOTATION]: 'ours', [POINTER_ANNOTATION]: 'ours' };
const annotations = (values) => ({ metadata: { annotations: values } });
const condition = (type, status) => ({ status: { conditions: [{ type, status }] } });

let world, cluster, agent, kubelet, newKubelet, revisionPath;

function client(token) {
  const api = new KubeApi('lab', cluster.server.endpoint(token));
  const call = (method, path, body?, contentType?) =>
    api.request({ method, path, body, contentType }, z.any());
  const patch = (path, body) =>
    call('PATCH', `/api/v1/nodes/${path}`, body, 'application/strategic-merge-patch+json');
  return { call, patch, close: () => api.close() };
}

beforeAll(async () => {
  const users = { 'system:node:w-1': ['system:nodes'], 'system:node:w-3': ['system:nodes'] };
  world = await startClusters(['lab'], { users });
  [cluster] = world.clusters;
  installManifests(world, '--image', 'localhost/nodesync:test');
  installManifests(world, '--systemd');
  await cluster.addNode('w-1', { annotations: RECORDS, labels: { rack: 'r7' } });
  await cluster.addNode('w-2');
  revisionPath = `${SYSTEM}/configmaps/kubelet-${await handOver(cluster, 'w-1').publish({ maxPods: 9 })}`;

  const { metadata } = await createAgentPod(cluster, 'w-1');
  const boundObjectRef = { kind: 'Pod', apiVersion: 'v1', name: metadata.name, uid: metadata.uid };
  const { status } = await cluster.call('POST', `${SYSTEM}/serviceaccounts/nodesync-agent/token`, {
    spec: { boundObjectRef },
  });
  [agent, kubelet, newKubelet] = [
    status.token,
    ...Object.keys(users).map((user) => cluster.server.token(user)),
  ].map(client);
  // A policy takes a moment to come into force.
  await eventually(() =>
    expect(agent.patch('w-2/status', annotations({ [REPORT_ANNOTATION]: 'x' }))).rejects.toThrow('runs on'),
  );
});
afterAll(async () => {
  for (const user of [agent, kubelet, newKubelet]) user?.close();
  await world?.stop();
});

describe("the agent's service account", () => {
  test('reads revisions and reports on its own Node', async () => {
    expect((await agent.call('GET', revisionPath)).data).toHaveProperty(['kubelet.json']);
    const node = await agent.patch('w-1/status', {
      ...annotations({ [REPORT_ANNOTATION]: 'hello' }),
      ...condition(AGENT_CONDITION, 'True'),
    });
    expect(node.metadata.annotations).toEqual({ ...RECORDS, [REPORT_ANNOTATION]: 'hello' });
  });

  test.each([
    [
      "another Node's report",
      'w-2/status',
      annotations({ [REPORT_ANNOTATION]: 'y' }),
      'the Node that it runs on',
    ],
    ['the pointer', 'w-1/status', annotations({ [POINTER_ANNOTATION]: 'mine' }), 'denied request'],
    ['another annotation', 'w-1/status', annotations({ note: 'x' }), 'may change only'],
    ['a label', 'w-1/status', { metadata: { labels: { rack: null } } }, 'may change only'],
    ['a finalizer', 'w-1/status', { metadata: { finalizers: ['example.com/hold'] } }, 'may change only'],
    ['readiness', 'w-1/status', condition('Ready', 'False'), 'may change only'],
    ['capacity', 'w-1/status', { status: { capacity: { pods: '1' } } }, 'may change only'],
    ['the spec', 'w-1', { spec: { unschedulable: true } }, 'cannot patch resource "nodes"'],
  ])('cannot change %s', async (_what, path, body, refusal) => {
    await expect(agent.patch(path, body)).rejects.toThrow(refusal);
  });

  test('cannot publish a revision or read a secret', async () => {
    await expect(agent.call('POST', `${SYSTEM}/configmaps`, { metadata: { name: 'x' } })).rejects.toThrow(
      'forbidden',
    );
    await expect(agent.call('GET', `${SYSTEM}/secrets/x`)).rejects.toThrow('forbidden');
  });
});

describe('a kubelet', () => {
  test.each(Object.keys(RECORDS))('can neither change, remove nor bring %s', async (key) => {
    const refusal = `may not change the annotation ${key}`;
    await expect(kubelet.patch('w-1', annotations({ [key]: 'mine' }))).rejects.toThrow(refusal);
    await expect(kubelet.patch('w-1/status', annotations({ [key]: null }))).rejects.toThrow(refusal);
    const node = { metadata: { name: 'w-3', annotations: { [key]: 'mine' } } };
    await expect(newKubelet.call('POST', '/api/v1/nodes', node)).rejects.toThrow(refusal);
  });

  test('still registers, reports its status and reads revisions', async () => {
    await newKubelet.call('POST', '/api/v1/nodes', { metadata: { name: 'w-3' } });
    const node = await kubelet.patch('w-1/status', {
      ...annotations({ own: 'x' }),
      ...condition('Ready', 'False'),
    });
    expect(node.metadata.annotations).toMatchObject({ ...RECORDS, own: 'x' });
    expect((await kubelet.call('GET', revisionPath)).kind).toBe('ConfigMap');
  });
});

describe('the kustomize base', () => {
  const objectsIn = (text) => parseAllDocuments(text).map((document) => document.toJS());
  const base = () => objectsIn(kubectl(world, ['kustomize', 'deploy']));
  const all = () => [...objectsIn(readFileSync('deploy/shared.yaml', 'utf8')), ...base()];
  const title = ({ kind, metadata }) => `${kind} ${metadata.name}`;
  const joined = manifestsFor([{ owner: 'o', identity: 'token', withKubelet: true }]);

  test('is, with shared.yaml, what `nodesync manifests` prints', () => {
    const { items } = JSON.parse(
      execFileSync(process.execPath, [CLI, 'manifests', '-o', 'json'], { stdio: 'pipe' }),
    );
    const remedy = 'copy the changes in `nodesync manifests` to deploy/shared.yaml and deploy/agent.yaml';
    expect(new Set(all()), remedy).toEqual(new Set(items));
  });

  test('tells Argo CD and Flux to keep all that a joined deployment has too, and nothing else', () => {
    const isKept = ({ metadata: { annotations = {} } }) =>
      annotations['kustomize.toolkit.fluxcd.io/prune'] === 'disabled' &&
      annotations['argocd.argoproj.io/sync-options'] === 'Prune=false,Delete=false';
    const kept = all().filter(isKept).map(title);
    expect(kept).toEqual(intersection(all().map(title), joined.map(title)));
    expect(kept).toContain('Namespace nodesync-system');
  });

  test('installs on a new cluster, and can be deleted whole without cutting a deployment off', async () => {
    const fresh = await startClusters(['fresh']);
    onTestFinished(() => fresh.stop());
    const daemonSets = () => kubectl(fresh, ['get', 'daemonsets', '-A', '-o', 'name']).trim();
    kubectl(fresh, ['apply', '-f', 'deploy/shared.yaml']);
    kubectl(fresh, ['apply', '-k', 'deploy']);
    expect(daemonSets()).toBe('daemonset.apps/nodesync-agent');
    const [one] = fresh.clusters;
    const deployment = new KubeApi('fresh', one.server.endpoint(await grantAccess(one)));
    onTestFinished(() => deployment.close());

    kubectl(fresh, ['delete', '-k', 'deploy', '--wait=false']);

    expect(daemonSets()).toBe('');
    // A namespace that is being deleted would refuse the ConfigMap.
    await eventually(() => publishKubeletConfig(deployment, '0123abcd', { maxPods: 9 }, 'o'));
    expect(await missingPermissions(deployment, PERMISSIONS)).toEqual([]);
    const left = kubectl(
      fresh,
      ['get', '--ignore-not-found', '-o', 'json', '-f', '-'],
      manifestsYaml(joined),
    );
    expect(difference(joined.map(title), JSON.parse(left).items.map(title))).toEqual([
      'ValidatingAdmissionPolicy nodesync-agent',
      'ValidatingAdmissionPolicyBinding nodesync-agent',
    ]);
  });
});

test('the output reads the same as YAML 1.1, as YAML 1.2 and as JSON', () => {
  const args = [
    CLI,
    'manifests',
    '--image',
    'x',
    '--agent-arg',
    'no',
    '--agent-arg',
    '1:30',
    '--agent-arg',
    'kill $(pidof x)',
  ];
  const output = (...more) => execFileSync(process.execPath, [...args, ...more], { encoding: 'utf8' });
  const { items } = JSON.parse(output('-o', 'json'));
  for (const version of ['1.1', '1.2']) {
    expect(parseAllDocuments(output(), { version }).map((document) => document.toJS())).toEqual(items);
  }
  expect(items.at(-1).spec.template.spec.containers[0].args.slice(-3)).toEqual([
    'no',
    '1:30',
    'kill $$(pidof x)',
  ]);
  expect(manifestsYaml([{ on: 'n' }])).toBe('"on": "n"\n');
});
