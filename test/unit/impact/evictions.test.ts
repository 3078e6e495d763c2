import { describe, expect, it } from 'vitest';
import { budget, daemonSet, pod } from '../../support/workloads.ts';
import { cordon, label, model, node, podNames, taint } from './support.ts';

const nodes = [node('a', { role: 'db' }), node('b', { role: 'db' }), node('c')];
const forever = { key: 't', operator: 'Exists' };
const forAWhile = { ...forever, effect: 'NoExecute', tolerationSeconds: 300 };

describe('a NoExecute taint', () => {
  it.each([
    ['no toleration', [], true],
    ['a toleration', [forever], false],
    ['a time limit', [forAWhile], true],
    ['a time limit first', [forAWhile, forever], true],
    ['a time limit second', [forever, forAWhile], false],
  ])('and a pod with %s', (_what, tolerations, isEvicted) => {
    const { evicted } = model(nodes, [pod('p', { node: 'a', tolerations })]).impactOf([taint('a')]);
    expect(evicted).toHaveLength(Number(isEvicted));
  });

  it('evicts when its value changes, and not when it is written again', () => {
    const tainted = node('a', {}, { taints: [{ key: 't', value: 'x', effect: 'NoExecute' }] });
    const pods = [
      pod('p', { node: 'a', tolerations: [{ key: 't', value: 'x' }] }),
      pod('going', { node: 'a' }),
    ];
    expect(podNames(model([tainted], pods).impactOf([taint('a', 'NoExecute', 'y')]).evicted)).toContain('p');
    expect(model([tainted], pods).impactOf([taint('a', 'NoExecute', 'x')]).evicted).toEqual([]);
  });

  it('harms no finished, terminating or static pod', () => {
    const pods = [
      { status: { phase: 'Succeeded' } },
      { status: { phase: 'Failed' } },
      { metadata: { deletionTimestamp: '2026-01-01T00:00:00Z' } },
      { metadata: { annotations: { 'kubernetes.io/config.mirror': '' } } },
    ].map((options, index) => pod(`p${index}`, { node: 'a', ...options }));
    expect(model([node('a')], pods).impactOf([taint('a')])).toMatchObject({ evicted: [], stranded: [] });
  });

  it('is reported by workload, the largest share first, with the very edits that evict', () => {
    const web = (name, more) => pod(name, { owner: 'ReplicaSet/web', ...more });
    const pods = [
      web('web-2', { node: 'b' }),
      web('web-1', { node: 'a' }),
      web('web-3', { node: 'c' }),
      web('web-4', { nodeSelector: { role: 'db' } }),
      web('web-5', {}),
      pod('zed', { node: 'a' }),
    ];
    const edits = [taint('a'), taint('b'), label('a', 'rack', 'r1')];
    const { evicted } = model(nodes, pods).impactOf(edits);
    expect(podNames(evicted)).toEqual(['zed', 'web-1', 'web-2']);
    expect(evicted[1]).toMatchObject({ size: 5, unschedulable: 1, causes: edits.slice(0, 2) });
    expect(evicted[1].causes[0]).toBe(edits[0]);
  });
});

describe('a DaemonSet', () => {
  const nodeSelector = { role: 'db' };
  const pods = ['a', 'b'].map((name) =>
    pod(`ds-${name}`, { node: name, owner: 'DaemonSet/ds', nodeSelector }),
  );
  const daemonSets = [daemonSet('ds', { nodeSelector, status: { desiredNumberScheduled: 40 } })];
  const impactOf = (...edits) => model(nodes, pods, { daemonSets }).impactOf(edits);

  it('follows its label, and is never stranded', () => {
    expect(impactOf(label('a', 'role'), label('b', 'role', 'web'), label('c', 'role', 'db'))).toMatchObject({
      evicted: [{ size: 40, pods }],
      stranded: [],
      daemonSets: [{ name: 'ds', gains: 1, loses: 2 }],
    });
  });

  it('keeps its pods under NoSchedule and a cordon, and starts one only under the cordon', () => {
    const gain = label('c', 'role', 'db');
    expect(impactOf(taint('a', 'NoSchedule'), cordon('b'), gain, taint('c', 'NoSchedule'))).toMatchObject({
      evicted: [],
      daemonSets: [],
    });
    expect(impactOf(gain, cordon('c')).daemonSets).toMatchObject([{ gains: 1, loses: 0 }]);
  });

  it('replaces a pod that is older than the toleration in its template', () => {
    const changed = [daemonSet('ds', { nodeSelector, tolerations: [forever] })];
    const impact = model(nodes, pods, { daemonSets: changed }).impactOf([taint('a')]);
    expect([podNames(impact.evicted), impact.daemonSets]).toEqual([['ds-a'], []]);
  });

  it('is judged by its pods where its template is not known', () => {
    expect(podNames(model(nodes, pods).impactOf([label('a', 'role'), cordon('b')]).evicted)).toEqual([
      'ds-a',
    ]);
  });
});

describe('a budget', () => {
  const [ready, unready, starting] = [undefined, { phase: 'Running' }, { phase: 'Pending' }];
  const selector = { matchLabels: { app: 'web' } };
  const allowing = (disruptionsAllowed, currentHealthy = 2 + disruptionsAllowed) => ({
    status: { disruptionsAllowed, currentHealthy, desiredHealthy: 2 },
  });

  it.each([
    ['as many as it allows', [ready, unready], allowing(1), false],
    ['one more', [ready, ready], allowing(1), true],
    ['an unready pod while it is met', [unready], allowing(0), false],
    ['an unready pod while it is short', [unready], allowing(0, 1), true],
    [
      'the same with AlwaysAllow',
      [unready],
      { ...allowing(0, 1), unhealthyPodEvictionPolicy: 'AlwaysAllow' },
      false,
    ],
    ['a pod that has not started', [starting], allowing(0, 1), false],
    ['a pod before its new spec is counted', [ready], { ...allowing(5), metadata: { generation: 2 } }, true],
    ['a pod under an empty selector', [ready], { selector: {} }, true],
    ['a pod under no selector', [ready], { selector: undefined }, false],
    ['a pod with other labels', [ready], { selector: { matchLabels: { app: 'web', tier: 'x' } } }, false],
    ['a pod of another namespace', [ready], { metadata: { namespace: 'other' } }, false],
  ])('that loses %s', (_what, states, options, isBroken) => {
    const pods = states.map((status, index) =>
      pod(`p${index}`, { node: 'a', labels: { app: 'web' }, status }),
    );
    const { budgets } = model(nodes, pods, { budgets: [budget('b', { selector, ...options })] }).impactOf([
      taint('a'),
    ]);
    expect(budgets).toMatchObject(isBroken ? [{ name: 'b', pods, causes: [taint('a')] }] : []);
  });
});
