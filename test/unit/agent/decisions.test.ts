import { describe, expect, test } from 'vitest';
import { staleCheckpoints } from '../../../lib/agent/host/checkpoints.ts';
import { parseFlags, withFlags } from '../../../lib/agent/config/flags.ts';
import { exitReasonIn } from '../../../lib/agent/host/kubelet-log.ts';
import { isAllOverridden, unappliedFields } from '../../../lib/agent/config/overrides.ts';
import { healthzUrlOf } from '../../../lib/agent/host/probes.ts';
import { protectedChanges } from '../../../lib/agent/config/protection.ts';
import { withoutRefused } from '../../../lib/agent/config/refused.ts';
import { describeRunning, withDefaults } from '../../../lib/agent/config/running.ts';
import { kubeletRevision, kubeletText } from '../../../lib/kubelet/revision.ts';

const pinning = (kubeReserved) => ({ cpuManagerPolicy: 'static', kubeReserved });
const fromFlags = (line) => withFlags({}, parseFlags(line.split(' ')));

test('flags are read in every spelling', () => {
  const flags = parseFlags(
    '--config /a --node_labels=x=y --rotate-certificates --oom-score-adj -999 -v 2'.split(' '),
  );
  expect(Object.fromEntries(flags)).toEqual({
    config: '/a',
    'node-labels': 'x=y',
    'rotate-certificates': 'true',
    'oom-score-adj': '-999',
    v: '2',
  });
});

describe('a protected field', () => {
  const present = {
    staticPodPath: '/etc/pods',
    authentication: { x509: { clientCAFile: '/ca' }, webhook: { cacheTTL: '0s' } },
    ...fromFlags('--cluster-dns=10.0.0.1,10.0.0.2 --port 10260'),
  };

  test.each([
    { staticPodPath: '/etc/pods', maxPods: 5 },
    { clusterDNS: ['10.0.0.1', '10.0.0.2'], port: 10260 },
    { authentication: { anonymous: { enabled: false }, webhook: { cacheTTL: '2m0s' } } },
    { readOnlyPort: 0, address: '0.0.0.0', containerRuntimeEndpoint: '', staticPodURLHeader: {} },
  ])('may repeat the present value: %j', (wanted) => {
    expect(protectedChanges(wanted, present)).toEqual([]);
  });

  test.each([
    [{ staticPodPath: '' }, 'staticPodPath'],
    [{ STATICPODPATH: '/tmp' }, 'staticPodPath'],
    [{ clusterDNS: ['10.0.0.1'] }, 'clusterDNS'],
    [{ readOnlyPort: 10255 }, 'readOnlyPort'],
    [{ authentication: { anonymous: { enabled: true } } }, 'authentication'],
    [{ authentication: { Anonymous: { enabled: true } } }, 'authentication'],
    [{ authentication: null }, 'authentication'],
  ])('may not change: %j', (wanted, name) => {
    expect(protectedChanges(wanted, present)).toEqual([name]);
  });
});

test.each([
  [{}, { cpuManagerPolicy: 'none', reservedSystemCPUs: '0' }, []],
  [{ cpuManagerPolicy: 'static' }, {}, ['cpu_manager_state']],
  [{ cpuManagerPolicy: 'static' }, { cpuManagerPolicy: 'static', maxPods: 5 }, []],
  [
    { cpuManagerPolicy: 'static' },
    { cpuManagerPolicy: 'static', reservedSystemCPUs: '1' },
    ['cpu_manager_state'],
  ],
  [pinning({ cpu: '1' }), pinning({ cpu: '1100m' }), ['cpu_manager_state']],
  [pinning({ cpu: '1' }), pinning({ cpu: '500m', memory: '1Gi' }), []],
  [{ kubeReserved: { cpu: '1' } }, { kubeReserved: { cpu: '3' } }, []],
  [{}, { memoryManagerPolicy: 'Static' }, ['memory_manager_state']],
])('from %j to %j, a drain must clear %j', (before, after, files) => {
  expect(staleCheckpoints(before, after).map(({ file }) => file)).toEqual(files);
});

test.each([
  [{}, 'http://127.0.0.1:10248/healthz'],
  [fromFlags('--healthz-port=9000 --healthz-bind-address=0.0.0.0'), 'http://127.0.0.1:9000/healthz'],
  [{ healthzBindAddress: '::1' }, 'http://[::1]:10248/healthz'],
  [{ healthzPort: 0 }, undefined],
])('with %j, health is checked at %s', (effective, url) => {
  expect(healthzUrlOf(effective)).toBe(url);
});

test('overrides are named even where /configz cannot be read', () => {
  const wanted = { maxPods: 50, podPidsLimit: 99, eventBurst: 7, kubeAPIQPS: 9, kubeReserved: { cpu: '1' } };
  const flags = parseFlags([
    '--max-pods=50',
    '--pod-max-pids=10',
    '--kube-api-qps=5',
    '--kube-reserved=memory=1Gi',
  ]);
  const effective = withFlags({ ...wanted, eventBurst: 8 }, flags);
  expect(unappliedFields(wanted, { flags, effective }).map(({ field, why }) => `${field} ${why}`)).toEqual([
    "podPidsLimit is overridden by the kubelet's flag --pod-max-pids",
    'eventBurst is overridden by a later drop-in',
    "kubeAPIQPS is overridden by the kubelet's flag --kube-api-qps",
    "kubeReserved.cpu is overridden by the kubelet's flag --kube-reserved",
  ]);
});

test('a flag that holds a list adds up when it is repeated, and of any other the last counts', () => {
  expect(fromFlags('--cluster-dns=192.0.2.1 --max-pods=1 --cluster-dns 192.0.2.2 --max-pods=2')).toEqual({
    clusterDNS: ['192.0.2.1', '192.0.2.2'],
    maxPods: '2',
  });
});

test('a flag replaces a whole map, but for the gates, and adds up when it is repeated', () => {
  const files = {
    kubeReserved: { cpu: '1' },
    evictionHard: { 'nodefs.available': '9%' },
    featureGates: { A: true },
  };
  const flags =
    '--kube-reserved=memory=1Gi --kube-reserved pid=9 --eviction-hard=memory.available<5% --feature-gates=B=false --node-ip=::1';
  expect(withFlags(files, parseFlags(flags.split(' ')))).toEqual({
    kubeReserved: { memory: '1Gi', pid: '9' },
    evictionHard: { 'memory.available': '5%' },
    featureGates: { A: true, B: 'false' },
  });
});

test.each([
  [{}, { maxPods: 5 }, true],
  [{ maxPods: 5, eventBurst: 1 }, { eventBurst: 1 }, true],
  [{}, { evictionHard: { 'nodefs.available': '1%' }, featureGates: { NodeSwap: true } }, true],
  [{}, { maxPods: 5, eventBurst: 1 }, false],
  [{ eventBurst: 1 }, { maxPods: 5 }, false],
  [{}, { featureGates: { Swap: true } }, false],
  [{}, { maxPodsPerZone: 5 }, false],
])('from %j to %j, that flags override all of the change is %j', (before, after, expected) => {
  const flags = parseFlags([
    '--max-pods=9',
    '--eviction-hard=memory.available<1Gi',
    '--feature-gates=NodeSwap=false',
  ]);
  expect(isAllOverridden(before, after, flags)).toBe(expected);
});

test.each([
  ['unrecognized feature gate: Old', { maxPods: 5, port: 1, featureGates: { OldToo: true } }],
  ['[unrecognized feature gate: Old, cannot set feature gate OldToo to true]', { maxPods: 5, port: 1 }],
  ['invalid configuration: maxPods must be larger', { port: 1, featureGates: { Old: true, OldToo: true } }],
  ['the port is in use', undefined],
])('after a kubelet exits with %j, what is left of its revision is %j', (reason, rest) => {
  const text = kubeletText({ maxPods: 5, port: 1, featureGates: { Old: true, OldToo: true } });
  const expected = rest ? { revision: kubeletRevision(rest), text: kubeletText(rest) } : null;
  expect(withoutRefused({ revision: 'r', text }, reason)).toEqual(expected);
});

test('what is reported of a kubelet has no defaults and no secrets, and gives the rest back', () => {
  const configuration = {
    maxPods: '30',
    failSwapOn: 'false',
    syncFrequency: '1m0s',
    cpuManagerPolicy: '',
    evictionHard: { 'memory.available': '100Mi' },
    staticPodURLHeader: { Authorization: ['secret'] },
  };
  const running = describeRunning('files', configuration, parseFlags(['--max-pods=30', '--node-ip=::1']));
  const { evictionHard } = configuration;
  expect(running).toEqual({
    from: 'files',
    settings: { maxPods: 30, failSwapOn: false, evictionHard },
    flags: { maxPods: 'max-pods' },
  });
  expect(withDefaults(running)).toMatchObject({ maxPods: 30, cpuManagerPolicy: 'none' });
  expect(withDefaults(running).evictionHard).toEqual(evictionHard);
});

test.each([
  [
    'time="t" level=info msg="E0102 03:04:05.6 7 run.go:72] \\"command failed\\" err=\\"no swap\\"" component=kubelet',
    'no swap',
  ],
  ['time="t" level=fatal msg="kubelet exited: no swap"', 'kubelet exited: no swap'],
  [
    'E0102 03:04:05.6 7 run.go:72] "command failed" err="bad \\"x\\", path: &TypeMeta{secret}"\nI0102 later',
    'bad "x"',
  ],
  ['{"ts":1,"msg":"command failed","err":"no swap please"}', 'no swap please'],
  ['E0102 03:04:05.6 7 kubelet.go:1] "Image garbage collection failed once" err="harmless"', undefined],
])('the reason in %j is %j', (log, reason) => {
  expect(exitReasonIn(log)).toBe(reason);
});
