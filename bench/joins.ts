// What a cluster of 1,000 costs while a Node joins every 10 s and one machine never does.
import { setTimeout as sleep } from 'node:timers/promises';
import { listNodes } from '../lib/kubernetes/nodes.ts';
import { KubeApi } from '../lib/kubernetes/api.ts';
import { fleet, rule, upsert } from '../test/support/documents.ts';
import { proxyFor } from '../test/support/proxy.ts';
import { deployFor, rules } from './deployment.ts';
import { heading, row, until } from './measure.ts';
import { growTo, machine, nodeName, nodeNames, realisticNode } from './nodes.ts';

const [SIZE, MINUTES, SWEEP_MINUTES] = [1000, 2, 5];
const SELECTED = rule('pool', {
  match: { nodeSelector: { pool: 'web' } },
  labels: { 'example.com/pool': 'web' },
});

/** Calls `act` at even steps until the run is over. */
async function every(milliseconds, act) {
  const startedAt = Date.now();
  const work = [];
  for (let index = 0; index * milliseconds < MINUTES * 60_000; index++) {
    await sleep(startedAt + index * milliseconds - Date.now());
    work.push(act(index));
  }
  return Promise.all(work);
}

/** Every other Node has a machine, whose event comes 5 s before it. Returns the seconds until each is labelled. */
function joinNodes({ cluster }, d, prefix) {
  return every(10_000, async (index) => {
    const [name, hasMachine] = [`${prefix}-${index}`, index % 2 === 0];
    if (hasMachine) await d.send(upsert(machine(name)));
    await sleep(5000);
    const node = realisticNode(name);
    if (!hasMachine) node.metadata.labels.pool = 'web';
    const joinedAt = Date.now();
    await cluster.call('POST', '/api/v1/nodes', node);
    const write = () => d.logs.findLast((entry) => entry.node === name && entry.changes);
    await until(write);
    return (Date.parse(write().timestamp) - joinedAt) / 1000;
  });
}

/** A kubelet writes its status every five minutes. */
function beatHearts({ cluster }) {
  return every((5 * 60_000) / SIZE, (index) => {
    const conditions = [{ type: 'Ready', lastHeartbeatTime: new Date().toISOString() }];
    const contentType = 'application/strategic-merge-patch+json';
    return cluster.call(
      'PATCH',
      `/api/v1/nodes/${nodeName(index)}/status`,
      { status: { conditions } },
      { contentType },
    );
  });
}

export async function joins(bench) {
  await growTo(bench, SIZE);
  const proxy = await proxyFor(bench.cluster);
  const d = await deployFor(bench, nodeNames(SIZE), proxy.url);
  const bytesOf = async (work) => {
    const before = proxy.bytes;
    await work();
    return proxy.bytes - before;
  };
  const listing = await bytesOf(() =>
    listNodes(new KubeApi('bench', { ...bench.cluster.server.endpoint(), server: proxy.url })),
  );
  const sweep = await bytesOf(d.pass);
  const [{ metadata }] = await bench.cluster.nodes();

  async function run(name, { watch, heartbeats }) {
    // The sweep is counted at its share, rather than by whether one falls into the run.
    await d.push(
      fleet({ watch, sweepInterval: '100h' }),
      SELECTED,
      ...rules(metadata.labels['example.com/version']),
    );
    // A long watch is still running when it is ended below.
    const startWatch = () => void d.watch().catch(() => undefined);
    startWatch();
    await sleep(5000);
    await d.send(upsert(machine(`never-${name}`)));
    let delays;
    const read = await bytesOf(async () => {
      const ticks = sleep(55_000).then(() => every(60_000, () => (startWatch(), d.tick())));
      [delays] = await Promise.all([joinNodes(bench, d, name), heartbeats && beatHearts(bench), ticks]);
      await sleep(5000);
    });
    await d.functions.watch.kill();
    return { listings: (read / MINUTES + sweep / SWEEP_MINUTES) / listing, slowest: Math.max(...delays) };
  }

  heading('A cluster of 1,000 with a join every 10 s, and a machine that never joins');
  row('one listing, compressed', listing / 1000, { unit: 'KB' });
  const quiet = await run('quiet', { watch: false });
  row("listings' worth of bytes a minute", quiet.listings, { atMost: 0.5 });
  const beating = await run('beating', { watch: false, heartbeats: true });
  row("the same with kubelets' status updates", beating.listings);
  row('slowest join', Math.max(quiet.slowest, beating.slowest), { unit: 's', atMost: 70 });
  const watched = await run('watched', { watch: true, heartbeats: true });
  row('the same with status updates and `watch: true`', watched.listings);
  row('slowest join with `watch: true`', watched.slowest, { unit: 's', atMost: 3 });

  await d.stop();
  proxy.stop();
  for (const { metadata } of await bench.cluster.nodes())
    if (!metadata.name.startsWith('node-')) await bench.cluster.deleteNode(metadata.name);
}
