// One real API server, and the way to note and restore what nodesync keeps in it and on its nodes.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { startClusters } from '../../support/cluster.ts';
import { startStandInNode } from '../../support/kubelet-stand-in.ts';
import { grantAccess } from '../../support/pipeline.ts';
import { proxyFor } from '../../support/proxy.ts';
import { entriesOf } from './fixtures.ts';
import { lastingIdentities } from './identities.ts';

const CONFIG_MAPS = '/api/v1/namespaces/nodesync-system/configmaps';

const mapValues = (map = {}, change) =>
  Object.fromEntries(Object.entries(map).map(([key, value]) => [key, change(value)]));
const stateFile = (host) => join(host.stateDir, 'state.json');

function kubeconfigFor({ name, server, ca, token }) {
  const cluster = { server, 'certificate-authority-data': Buffer.from(ca).toString('base64') };
  return JSON.stringify({
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': name,
    clusters: [{ name, cluster }],
    users: [{ name, user: { token } }],
    contexts: [{ name, context: { cluster: name, user: name } }],
  });
}

const notedNode = ({ metadata: { labels, annotations }, spec, status }) => ({
  labels,
  annotations: mapValues(annotations, (text) => (text.startsWith('{') ? JSON.parse(text) : text)),
  spec,
  conditions: status.conditions.map((one) =>
    Object.fromEntries(Object.entries(one).filter(([, value]) => value)),
  ),
});

export async function startSite() {
  const world = await startClusters(['fra']);
  const [cluster] = world.clusters;
  const [proxy, token] = [await proxyFor(cluster), await grantAccess(cluster)];
  proxy.intercept = lastingIdentities(cluster.entry());
  /** The nodes that have a stand-in kubelet, by name. */
  const hosts = new Map();

  async function addHost(name) {
    hosts.set(name, await startStandInNode(world, name));
    return hosts.get(name);
  }

  async function note() {
    const noted = {};
    for (const node of await cluster.nodes()) noted[`node ${node.metadata.name}`] = notedNode(node);
    for (const { metadata, immutable, data } of (await cluster.call('GET', CONFIG_MAPS)).items)
      noted[`configmap ${metadata.name}`] = { labels: metadata.labels, immutable, data };
    const read = (path) => (existsSync(path) ? readFileSync(path, 'utf8') : undefined);
    for (const [name, host] of hosts)
      noted[`host ${name}`] = {
        state: JSON.parse(read(stateFile(host)) ?? 'null') ?? undefined,
        dropIn: read(host.dropIn),
      };
    return noted;
  }

  async function restoreHost(name, { state, dropIn }) {
    const host = await addHost(name);
    await cluster.deleteNode(name);
    mkdirSync(dirname(stateFile(host)), { recursive: true });
    if (state) writeFileSync(stateFile(host), `${JSON.stringify(state, null, 2)}\n`);
    if (dropIn) writeFileSync(host.dropIn, dropIn);
  }

  function restoreNode(name, { labels, annotations, spec, conditions }) {
    const texts = mapValues(annotations, (one) => (typeof one === 'string' ? one : JSON.stringify(one)));
    return cluster.addNode(name, { labels, annotations: texts, ...spec, status: { conditions } });
  }

  /** No agent is started. */
  async function restore(stage) {
    const each = (kind, put) => Promise.all(entriesOf(stage, kind).map((entry) => put(...entry)));
    await each('host', restoreHost);
    await each('node', restoreNode);
    await each('configmap', (name, { labels, ...rest }) =>
      cluster.call('POST', CONFIG_MAPS, { metadata: { name, labels }, ...rest }),
    );
  }

  async function clear() {
    await Promise.all([...hosts.values()].map((host) => host.stop()));
    hosts.clear();
    await Promise.all([cluster.deleteNodes(), cluster.call('DELETE', CONFIG_MAPS)]);
    proxy.requests = [];
  }

  async function stop() {
    await clear();
    proxy.stop();
    await world.stop();
  }
  const kubeconfig = kubeconfigFor(cluster.entry({ server: proxy.url, token }));
  return { world, cluster, proxy, kubeconfig, hosts, addHost, note, restore, clear, stop };
}
