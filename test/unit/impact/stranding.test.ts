import { expect, it } from 'vitest';
import { mounting, pod, requiring, term, volume } from '../../support/workloads.ts';
import { cordon, label, model, node, podNames, taint } from './support.ts';

const ZONE = 'topology.kubernetes.io/zone';
const nodes = [
  node('a', { role: 'db', host: 'a', [ZONE]: 'z1' }),
  node('b', { role: 'db', host: 'b', [ZONE]: 'z2' }),
  node('c', { host: 'c', [ZONE]: 'z2' }),
];
const db = (more = {}) =>
  pod('db', { node: 'a', owner: 'ReplicaSet/db', nodeSelector: { role: 'db' }, ...more });
const stranded = (pods, edits, more?) => model(nodes, pods, more).impactOf(edits).stranded;

it('strands a workload that loses its last node, and blames only the edits that take one', () => {
  const causes = [label('a', 'role'), cordon('b')];
  const others = [label('a', 'rack', 'r1'), taint('b', 'PreferNoSchedule'), cordon('c')];
  expect(stranded([db()], [causes[0], ...others])).toEqual([]);
  expect(stranded([db()], [...others, ...causes])).toMatchObject([
    { workload: { name: 'db' }, pinned: false, causes },
  ]);
});

it('does not blame a label that another label makes up for', () => {
  const either = pod('p', requiring(term('host', 'In', 'a'), term('spare', 'Exists')));
  const edits = [label('a', 'host'), label('a', 'spare', ''), cordon('a')];
  expect(stranded([either], edits)).toMatchObject([{ causes: [cordon('a')] }]);
});

it('strands by an added label', () => {
  const edits = [label('c', 'role', 'db')];
  expect(stranded([pod('p', requiring(term('role', 'DoesNotExist')))], edits)).toMatchObject([
    { causes: edits },
  ]);
});

it('passes over a pod that had no node, and one that tolerates the cordon', () => {
  const tolerations = [{ key: 'node.kubernetes.io/unschedulable', operator: 'Exists' }];
  const pods = [pod('lost', { nodeSelector: { role: 'gpu' } }), db({ tolerations })];
  expect(stranded(pods, [cordon('a'), cordon('b'), cordon('c')])).toEqual([]);
});

it('names the nodes that rescue a workload', () => {
  const losses = [label('a', 'role'), label('b', 'role')];
  const gain = label('c', 'role', 'db');
  expect(model(nodes, [db()]).impactOf([...losses, gain])).toMatchObject({
    stranded: [],
    rescues: [{ losses, gainers: ['c'] }],
  });
  expect(model(nodes, [db()]).impactOf([losses[0], gain]).rescues).toEqual([]);
});

it('lifts the taint that mirrors a cordon together with the cordon', () => {
  const taints = [{ key: 'node.kubernetes.io/unschedulable', effect: 'NoSchedule' }];
  const pair = [node('a'), node('b', {}, { unschedulable: true, taints })];
  const impact = model(pair, [pod('p')]).impactOf([cordon('a'), { node: 'b', id: 'cordon:' }]);
  expect(impact).toMatchObject({ stranded: [], rescues: [{ gainers: ['b'] }] });
});

it('judges each pod of a StatefulSet by its own volume', () => {
  const pods = ['a', 'b'].map((name) =>
    pod(`s-${name}`, { node: name, owner: 'StatefulSet/s', ...mounting(name) }),
  );
  const volumes = {
    a: volume({ terms: [term('host', 'In', 'a')] }),
    b: volume({ labels: { [ZONE]: 'z2__z3' } }),
  };
  expect(stranded(pods, [cordon('a'), cordon('b')], { volumes })).toMatchObject([
    { pods: [pods[0]], pinned: true },
  ]);
  expect(stranded(pods, [label('a', 'host')], { volumes })).toMatchObject([
    { pods: [pods[0]], pinned: false },
  ]);
  expect(stranded(pods, ['a', 'b', 'c'].map(cordon), { volumes })).toMatchObject([{ pods, pinned: false }]);
  // A node without any topology label suits every zone.
  expect(stranded(pods, [cordon('b'), label('c', ZONE)], { volumes })).toEqual([]);
});

it('does not call a pod pinned whose other node is merely closed', () => {
  const pair = [nodes[0], node('b', { role: 'db' }, { unschedulable: true })];
  expect(model(pair, [db()]).impactOf([cordon('a')]).stranded).toMatchObject([{ pinned: false }]);
});

it('ties a pod to its ephemeral volume only until it is scheduled', () => {
  const scratch = { volumes: [{ name: 'tmp', ephemeral: { volumeClaimTemplate: {} } }] };
  const onA = volume({ terms: [term('host', 'In', 'a')] });
  const pods = [pod('running', { node: 'a', ...scratch }), pod('waiting', scratch)];
  const volumes = { 'running-tmp': onA, 'waiting-tmp': onA };
  expect(podNames(stranded(pods, [cordon('a')], { volumes }))).toEqual(['waiting']);
});

it('gives a pod with nodeName in its template that node only, cordoned or not', () => {
  const setBy = (manager) =>
    db({ metadata: { managedFields: [{ manager, fieldsV1: { 'f:spec': { 'f:nodeName': {} } } }] } });
  const fixed = [setBy('kube-controller-manager')];
  expect(stranded(fixed, [cordon('a'), taint('a', 'NoSchedule')])).toEqual([]);
  expect(stranded(fixed, [taint('a')])).toMatchObject([{ pinned: true }]);
  expect(stranded(fixed, [label('a', 'role')])).toMatchObject([{ pinned: false }]);
  expect(stranded([setBy('kubectl-create')], [label('a', 'role')])).toEqual([]);
});

it('ignores annotations and unknown nodes', () => {
  const edits = [{ node: 'a', id: 'annotation:role' }, taint('gone')];
  expect(model(nodes, [db()]).touchesWorkloads(edits)).toBe(false);
});
