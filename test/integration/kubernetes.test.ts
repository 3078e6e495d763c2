import { createServer, connect } from 'node:net';
import pMap from 'p-map';
import { afterAll, beforeAll, beforeEach, expect, it, onTestFinished } from 'vitest';
import { KubeApi } from '../../lib/kubernetes/api.ts';
import { getNode, listNodes, withoutImages } from '../../lib/kubernetes/nodes.ts';
import { freePort, listenOnLoopback } from '../../lib/local/daemon.ts';
import { startClusters } from '../support/cluster.ts';
import { names } from '../support/documents.ts';
import { onFirst, proxyFor } from '../support/proxy.ts';

let world, cluster, proxy;

beforeAll(async () => {
  world = await startClusters(['edge'], { users: { nobody: [] } });
  [cluster] = world.clusters;
  proxy = await proxyFor(cluster);
  await pMap(names(501), (name) => cluster.addNode(name), { concurrency: 16 });
});
afterAll(() => (proxy.stop(), world.stop()));
beforeEach(() => void Object.assign(proxy, { intercept: undefined, requests: [] }));

function client(endpoint = {}, limits = {}) {
  const api = new KubeApi('edge', { ...cluster.server.endpoint(), server: proxy.url, ...endpoint });
  onTestFinished(() => api.close());
  return api.configure({ concurrency: 8, timeout: '10s', ...limits });
}
/** Gives the client a clock that stands still, and returns the waits that it asks for. */
function waitsOf(api) {
  const waits = [];
  api.throttle.clock = { now: () => 0, sleep: async (ms) => void waits.push(ms) };
  return waits;
}
const as = (token) => ({ credentials: cluster.server.endpoint(token).credentials });

it('lists in pages, and starts again when the continue token has expired', async () => {
  onFirst(
    proxy,
    ({ path }) => path.includes('continue='),
    () => ({ status: 410, body: { message: 'too old' } }),
  );
  expect(new Set((await listNodes(client())).map(({ name }) => name)).size).toBe(501);
  expect(proxy.requests).toHaveLength(4);
});

it.each([
  ['unreachable', async () => client({ server: `https://127.0.0.1:${await freePort()}` })],
  ['timeout', () => ((proxy.intercept = () => 'hang'), client({}, { timeout: '300ms' }))],
  ['tls', () => client({ ca: undefined })],
  ['tls', () => client({ tlsServerName: 'another.example' })],
  ['unauthorized', () => client(as('wrong'))],
  ['forbidden', () => client(as(cluster.server.token('nobody')))],
  [
    'throttled',
    () => (
      (proxy.intercept = () => ({ status: 429, body: 'slow down', headers: { 'retry-after': '0' } })),
      client()
    ),
  ],
  ['server', () => ((proxy.intercept = () => ({ status: 200, body: '<html>' })), client())],
])('names the cluster and the fault: %s', async (fault, make) => {
  await expect(getNode(await make(), 'n0')).rejects.toMatchObject({
    name: 'ClusterError',
    fault,
    message: expect.stringMatching(/^cluster edge: /),
  });
});

it('waits as a 429 asks, and then keeps fewer requests in flight', async () => {
  const api = client();
  const waits = waitsOf(api);
  let [active, most] = [0, 0];
  const burst = async () => {
    most = 0;
    proxy.intercept = async () => {
      most = Math.max(most, ++active);
      await new Promise((resolve) => setTimeout(resolve, 300));
      active--;
    };
    await Promise.all(names(24).map((name) => getNode(api, name)));
    return most;
  };
  expect(await burst()).toBe(8);

  onFirst(
    proxy,
    () => true,
    () => ({ status: 429, body: 'Too many requests', headers: { 'retry-after': '1' } }),
  );
  expect((await getNode(api, 'n0')).name).toBe('n0');
  expect(waits).toEqual([1000]);
  expect(await burst()).toBe(4);
});

it('lists a Node as it reads it alone, whatever stands in or about its images', async () => {
  const plain = [{ names: ['app@sha256:0a', 'app:v1'], sizeBytes: 7 }];
  const annotations = { note: JSON.stringify({ a: 1, images: plain }), images: ',"images":[]' };
  const cases = [plain, [{ names: ['a"],"sizeBytes":1}]', 'b\\'], sizeBytes: 1 }], [{ names: ['a]'] }, {}]];
  const added = names(cases.length, 'images-');
  onTestFinished(() => Promise.all(added.map(cluster.deleteNode)));
  for (const [index, images] of cases.entries())
    await cluster.addNode(added[index], { annotations, status: { images } });

  const api = client();
  const listed = (await listNodes(api)).filter(({ name }) => added.includes(name));
  expect(listed).toEqual(await Promise.all(added.map((name) => getNode(api, name))));
  const cut = async (name) =>
    JSON.parse(withoutImages(JSON.stringify(await cluster.node(name)))).status.images;
  expect(await Promise.all(added.map(cut))).toMatchObject([undefined, { length: 1 }, { length: 2 }]);
});

it('keeps to a rate limit', async () => {
  const api = client({}, { requestsPerSecond: 20 });
  const waits = waitsOf(api);
  await Promise.all(names(11).map((name) => getNode(api, name)));
  expect(waits).toEqual([50, 100, 150, 200, 250, 300, 350, 400, 450, 500]);
});

it('reaches a private endpoint through a proxy, under the name in its certificate', async () => {
  const tunnels = [];
  const gateway = createServer((socket) =>
    socket.once('data', (head) => {
      tunnels.push(String(head).split(' ')[1]);
      const upstream = connect(cluster.server.port, '127.0.0.1', () =>
        socket.write('HTTP/1.1 200 OK\r\n\r\n'),
      );
      socket.pipe(upstream).pipe(socket);
      for (const end of [socket, upstream]) end.on('error', () => end.destroy());
    }),
  );
  const proxyUrl = `http://127.0.0.1:${await listenOnLoopback(gateway)}`;
  onTestFinished(() => void gateway.close());

  // Nothing listens at this address, and the certificate does not cover it.
  const hidden = { server: 'https://127.0.0.9:1', proxyUrl };
  await expect(getNode(client(hidden), 'n0')).rejects.toMatchObject({ fault: 'tls' });
  const api = client({ ...hidden, tlsServerName: 'kubernetes.default' });
  expect([(await getNode(api, 'n0')).name, (await getNode(api, 'n1')).name]).toEqual(['n0', 'n1']);
  expect(tunnels).toEqual(['127.0.0.9:1', '127.0.0.9:1']);
});
