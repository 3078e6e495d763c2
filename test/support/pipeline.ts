import { SendMessageCommand } from '@aws-sdk/client-sqs';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import * as z from 'zod';
import { kubeconfigText } from '../../lib/clusters/kubeconfig-text.ts';
import { controllerManifests } from '../../lib/kubernetes/manifests/controller.ts';
import { admissionManifests, namespaceManifest } from '../../lib/kubernetes/manifests/index.ts';
import { applyManifest } from '../../lib/kubernetes/objects.ts';
import { startPipeline } from '../../lib/local/pipeline.ts';
import { fleetStatus } from '../../lib/operations/fleet-status.ts';
import { awaitPasses, requestPasses } from '../../lib/operations/control.ts';
import { push } from '../../lib/operations/push.ts';
import { configOf } from './documents.ts';
import { hostInThreads, reusesThreads } from './threads/pool.ts';

/** Installs what `cluster join` does, and returns a token with exactly those permissions. */
export async function grantAccess({ api }, withKubelet = true) {
  for (const manifest of [
    namespaceManifest(),
    ...controllerManifests('token', withKubelet),
    ...admissionManifests(),
  ]) {
    await applyManifest(api, manifest);
  }
  const path = '/api/v1/namespaces/nodesync-system/serviceaccounts/nodesync/token';
  return (await api.request({ method: 'POST', path, body: { spec: {} } }, z.any())).status.token;
}

/** The built functions on embedded SQS and DynamoDB. `entries` become the kubeconfig that they find clusters in. */
export async function startDeployment(folder, entries, options = {}) {
  const path = join(folder, `deployment-${crypto.randomUUID()}.kubeconfig`);
  const setClusters = (next) => writeFileSync(path, kubeconfigText(next));
  setClusters(entries);
  const logs = [];
  const pipeline = await startPipeline({
    bundles: pathToFileURL('dist/functions/'),
    clusterSources: [{ type: 'kubeconfig', path }],
    onLog: (entry) => logs.push(entry),
    ...options,
    // A test that wants a watch starts it, so that none comes in between a test's requests.
    overrides: {
      watches: false,
      hostWith: reusesThreads() ? hostInThreads : undefined,
      ...options.overrides,
    },
  });
  const { deployment } = pipeline;
  const tick = (request = {}) => pipeline.functions.sweep.invoke(request);

  /** A full pass over every cluster, waited for. */
  async function sweep() {
    const known = (await deployment.clusters.all()).map(({ name }) => name);
    const late = await awaitPasses(deployment, await requestPasses(deployment, known), { timeout: 60_000 });
    if (late.length > 0) throw new Error(`no pass in ${late}: ${JSON.stringify(logs.slice(-5))}`);
  }
  async function send(body) {
    const MessageBody = typeof body === 'string' ? body : JSON.stringify(body);
    await deployment.sqs.send(
      new SendMessageCommand({ QueueUrl: deployment.settings.queueUrl, MessageBody }),
    );
  }
  await tick();
  await sweep();
  return {
    ...pipeline,
    logs,
    tick,
    watch: () => pipeline.functions.watch.invoke({}),
    sweep,
    send,
    setClusters,
    push: (...documents) => push(deployment, configOf(...documents), true).then(sweep),
    status: async (name) => (await fleetStatus(deployment, name)).clusters[0],
    metric: (name) => logs.filter((entry) => entry._aws && name in entry).flatMap((entry) => entry[name]),
  };
}
