import { describe, expect, test } from 'vitest';
import { staleCheckpoints } from '../../../lib/agent/host/checkpoints.ts';
import { fieldsOfFlags, parseFlags } from '../../../lib/agent/config/flags.ts';
import { exitReasonIn } from '../../../lib/agent/host/kubelet-log.ts';
import { overriddenFields } from '../../../lib/agent/config/overrides.ts';
import { healthzUrlOf } from '../../../lib/agent/host/probes.ts';
import { protectedChanges } from '../../../lib/agent/config/protection.ts';

const pinning = (kubeReserved) => ({ cpuManagerPolicy: 'static', kubeReserved });
const fromFlags = (line) => fieldsOfFlags(parseFlags(line.split(' ')));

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
  const effective = { ...wanted, eventBurst: 8, ...fieldsOfFlags(flags) };
  expect(overriddenFields(wanted, { flags, effective })).toEqual([
    "podPidsLimit is overridden by the kubelet's flag --pod-max-pids",
    'eventBurst is overridden by a later drop-in',
    "kubeAPIQPS is overridden by the kubelet's flag --kube-api-qps",
    "kubeReserved.cpu is overridden by the kubelet's flag --kube-reserved",
  ]);
});

test.each([
  [
    'E0102 03:04:05.6 7 run.go:72] "command failed" err="bad \\"x\\", path: &TypeMeta{secret}"\nI0102 later',
    'bad "x"',
  ],
  ['{"ts":1,"msg":"command failed","err":"no swap please"}', 'no swap please'],
  ['E0102 03:04:05.6 7 kubelet.go:1] "Image garbage collection failed once" err="harmless"', undefined],
])('the reason in %j is %j', (log, reason) => {
  expect(exitReasonIn(log)).toBe(reason);
});
