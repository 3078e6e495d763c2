import { expect, it } from 'vitest';
import { admit, roomAfter, starvationErrors } from '../../../lib/kubelet/admission.ts';
import { nodeSchema } from '../../../lib/model/k8s/node.ts';
import { wireNode } from '../../support/planning.ts';
import { pod } from '../../support/workloads.ts';

const MI = 2 ** 20;
const capacity = { cpu: '8', memory: '8000Mi', 'ephemeral-storage': '100Gi', pods: '110' };
const node = (allocatable = {}, more = {}) =>
  nodeSchema.parse(
    wireNode('n', {
      status: { capacity: { ...capacity, ...more }, allocatable: { ...capacity, ...allocatable } },
    }),
  );
const range = (room, resource, unit = 1) => [room.least[resource] / unit, room.most[resource] / unit];

it.each([
  [{ maxPods: 20 }, 'pods', 20],
  [{ podsPerCore: 2 }, 'pods', 16],
  [{ maxPods: 10, podsPerCore: 2 }, 'pods', 10],
  [{ kubeReserved: { cpu: '1500m' }, systemReserved: { cpu: '1' } }, 'cpu', 5500],
  [{ reservedSystemCPUs: '0-2,7', kubeReserved: { cpu: '1' } }, 'cpu', 4000],
  [{ evictionHard: { 'memory.available': '25%' } }, 'memory', 6000 * MI],
  [{ evictionHard: { 'nodefs.available': '10Gi' } }, 'ephemeral-storage', 90 * 1024 * MI],
])('%j leaves a node without reservations this much %s', (fields, resource, amount) => {
  expect(range(roomAfter(node(), {}, fields), resource)).toEqual([amount, amount]);
});

it("gives a range where a value of ours may or may not replace one of the node's own", () => {
  const reserving = (memory) => ({ kubeReserved: { memory } });
  expect(range(roomAfter(node({ memory: '7400Mi' }), {}, reserving('1000Mi')), 'memory', MI)).toEqual([
    6400, 7000,
  ]);
  const second = roomAfter(node({ memory: '6900Mi' }), reserving('1000Mi'), reserving('2000Mi'));
  expect(range(second, 'memory', MI)).toEqual([5900, 5900]);
  const huge = node({ memory: '7000Mi' }, { 'hugepages-2Mi': '1000Mi' });
  expect(range(roomAfter(huge, {}, reserving('500Mi')), 'memory', MI)).toEqual([6500, 6500]);
});

it('finds nothing where no room goes', () => {
  const before = { kubeReserved: { cpu: '1' }, maxPods: 110 };
  const changes = [
    { ...before, podPidsLimit: 9000 },
    { ...before, maxPods: 200 },
    { ...before, kubeReserved: { cpu: '500m' } },
  ];
  expect(changes.filter((after) => roomAfter(node({ cpu: '7' }), before, after))).toEqual([]);
});

it('adds up requests as Kubernetes does', () => {
  const container = (cpu, more) => ({ resources: { requests: { cpu } }, ...more });
  const cpuOf = (spec) => pod('p', spec).requests.cpu;
  const sidecar = container('200m', { restartPolicy: 'Always' });
  expect([
    cpuOf({ containers: [container('1'), container('500m'), {}], overhead: { cpu: '10m' } }),
    cpuOf({ containers: [container('1')], initContainers: [sidecar, container('2')] }),
    cpuOf({ containers: [container('1')], initContainers: [container('1100m'), sidecar] }),
    cpuOf({ containers: [container('1')], resources: { requests: { cpu: '3' } } }),
  ]).toEqual([1510, 2200, 1200, 3000]);
});

it('turns away a pod whose unsafe sysctl is allowed no longer', () => {
  const using = (name) => pod(name, { node: 'n', securityContext: { sysctls: [{ name }] } });
  const room = roomAfter(
    node(),
    { allowedUnsafeSysctls: ['net.*', 'kernel.msg*'] },
    { allowedUnsafeSysctls: ['kernel.msg*'] },
  );
  const pods = ['net.core.somaxconn', 'kernel.msgmax', 'net.ipv4.tcp_syncookies'].map(using);
  expect(admit(pods, room.least).unfit.map(({ name }) => name)).toEqual(['net.core.somaxconn']);
});

it('refuses reservations that leave next to nothing, and allows a small share of a large node', () => {
  const errorsOf = (memory, size) =>
    starvationErrors({ kubeReserved: { memory } }, node({}, { memory: size })).map(({ message }) => message);
  expect(errorsOf('7500Mi', '7700Mi')).toEqual([
    expect.stringContaining("leave 200Mi of the node's 7700Mi for pods"),
  ]);
  expect([errorsOf('6000Mi', '7700Mi'), errorsOf('990Gi', '1000Gi')]).toEqual([[], []]);
});

it('refuses reservations that fit the capacity, but not beside the huge pages', () => {
  const errorsOf = (memory) =>
    starvationErrors({ kubeReserved: { memory } }, node({}, { 'hugepages-2Mi': '4000Mi' }));
  expect(errorsOf('5000Mi')).toMatchObject([{ message: expect.stringContaining('leave 0Mi') }]);
  expect(errorsOf('2000Mi')).toEqual([]);
});
