import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { kubeconfigText } from '../../lib/clusters/kubeconfig-text.ts';
import { Daemon } from '../../lib/local/daemon.ts';

/**
 * Starts the real scheduler and, if any `controllers` are named, a controller manager that runs only those, such as
 * `taint-eviction-controller`, `daemonset`, `replicaset` and `disruption`. Neither opens a port. Returns a function
 * that stops both.
 *
 * The taint eviction controller finds a node's pods by an index that only the `daemonset` controller adds.
 * The scheduler needs Nodes with `status.allocatable.pods`. Pods need their namespace's `default` service account, which
 * the `serviceaccount` controller makes, and vanish without a kubelet only with `terminationGracePeriodSeconds: 0`.
 */
export async function startControlPlane(world, cluster, controllers: string[]) {
  const kubeconfig = join(cluster.server.folder, 'control-plane.kubeconfig');
  await writeFile(kubeconfig, kubeconfigText([cluster.entry()]), { mode: 0o600 });

  const programs = {
    'kube-scheduler': [],
    ...(controllers.length > 0 && { 'kube-controller-manager': [`--controllers=${controllers.join()}`] }),
  };
  const daemons: Daemon[] = [];
  const stop = async () => void (await Promise.all(daemons.map((daemon) => daemon.stop())));

  async function start([program, flags]) {
    const path = join(world.binaries, program);
    if (!existsSync(path)) throw new Error(`${path} is missing; conda-forge's kubernetes-server has it`);
    // With no port to probe, taking a lease is the sign of life. A new one each time needs no old one to expire.
    const lease = `${program}-${randomUUID()}`;
    const daemon = new Daemon(path, [
      `--kubeconfig=${kubeconfig}`,
      '--secure-port=0',
      '--kube-api-qps=2000',
      '--kube-api-burst=2000',
      `--leader-elect-resource-name=${lease}`,
      '--leader-elect-lease-duration=20m',
      '--leader-elect-renew-deadline=10m',
      ...flags,
    ]);
    daemons.push(daemon);
    await daemon.ready(() =>
      cluster.call('GET', `/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/${lease}`),
    );
  }

  try {
    await Promise.all(Object.entries(programs).map(start));
  } catch (thrown) {
    await stop();
    throw thrown;
  }
  return stop;
}
