import { setTimeout as sleep } from 'node:timers/promises';
import { createServer } from 'node:http';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import * as z from 'zod';
import { toEnvironment } from '../../../lib/aws/settings.ts';
import { KubeApi } from '../../../lib/kubernetes/api.ts';
import { listenOnLoopback } from '../../../lib/local/daemon.ts';
import { setUpFunction } from '../../../lib/service/setup.ts';
import { role, upsert } from '../../support/documents.ts';
import { MINUTE, Simulation } from '../../support/simulation/simulation.ts';

describe('an invocation', () => {
  /** A slow server that stands for the table and for a cluster, and refuses the first request so that it is repeated. */
  async function setUp() {
    const seen = [];
    const server = createServer(async ({ headers, method }, response) => {
      await sleep(10);
      seen.push(headers['x-amz-target']?.split('.').pop() ?? method);
      response.writeHead(seen.length === 1 ? 503 : 200).end('{}');
    });
    const url = `http://127.0.0.1:${await listenOnLoopback(server)}`;
    vi.stubEnv('AWS_ENDPOINT_URL_DYNAMODB', url);
    onTestFinished(() => (vi.unstubAllEnvs(), server.close().closeAllConnections()));
    const urls = { queueUrl: url, workQueueUrl: url, deadLetterUrl: url };
    const setup = setUpFunction(
      toEnvironment({ name: 'test', owner: 'test', table: 'table', ...urls, clusterSources: [] }),
    );
    const api = new KubeApi('fra', { server: url, credentials: async () => ({ headers: {} }) });
    return { ...setup, api, seen };
  }
  const context = (remaining) => ({ getRemainingTimeInMillis: () => remaining });

  it('does not answer while a branch that a failure left behind is still at work', async () => {
    const { asHandler, deployment, api, seen } = await setUp();
    const branch = async () => {
      await deployment.clusters.startRound('fra');
      await api.request({ method: 'DELETE', path: '/' }, z.unknown());
      await deployment.clusters.saveStatus('fra', undefined);
    };
    const handler = asHandler(() => Promise.all([branch(), Promise.reject(new Error('the other branch'))]));
    await expect(handler({}, context(MINUTE))).rejects.toThrow('the other branch');
    expect(seen).toEqual(['PutItem', 'PutItem', 'DELETE', 'DeleteItem']);
  });

  it('leaves the timeout to Lambda, which ends the work with it', async () => {
    const { asHandler } = await setUp();
    expect(await asHandler(() => sleep(30, 'finished'))({}, context(6))).toBe('finished');
  });
});

describe('wake-ups', () => {
  const event = (name) => upsert({ name: 'w-1', cluster: 'fra', roles: [name] });
  async function start() {
    const s = await Simulation.start('fra');
    s.clusters.fra.addNode('w-1');
    await s.send(event('first'));
    return s;
  }

  it('do not pile up behind a busy cluster, and the one that waits serves every event', async () => {
    const s = await start();
    for (let batch = 0; batch < 100; batch++) await s.enqueue(event(`r${batch}`)).then(() => s.ingest());
    expect(s.queues.work).toHaveLength(1);
    await s.settle();
    expect(s.clusters.fra.labels('w-1')).toEqual({ [role('r99')]: '' });
  });

  it('are sent for an event that comes just after a pass has read the pending ones', async () => {
    const s = await start();
    const { inventory } = s.deployment;
    const read = inventory.pending.bind(inventory);
    vi.spyOn(inventory, 'pending').mockImplementationOnce(async (names) => {
      const pending = await read(names);
      await s.enqueue(upsert({ name: 'w-1', cluster: 'fra', roles: ['late'] }));
      await s.ingest();
      expect(s.queues.work).toHaveLength(1);
      return pending;
    });
    await s.send(event('early'));
    expect([s.errors(), s.clusters.fra.labels('w-1')]).toEqual([[], { [role('late')]: '' }]);
  });

  it('are sent again a minute after one was lost', async () => {
    const s = await start();
    await s.enqueue(event('lost')).then(() => s.ingest());
    s.queues.work = [];
    await s.clock.advance(MINUTE);
    await s.send(event('next'));
    expect(s.clusters.fra.labels('w-1')).toEqual({ [role('next')]: '' });
  });
});

it('ends a chain of messages for which ingest never has the time', async () => {
  const s = await Simulation.start('fra');
  s.workingTime.ingest = -1;
  await s.enqueue(upsert({ name: 'w-1', cluster: 'fra' }));
  await expect(s.ingest(1000)).rejects.toThrow('time ran out for its events 51 times');
});
