// Commands that lose their output, their cluster or their user half-way.
import { once } from 'es-toolkit';
import { openSync } from 'node:fs';
import { expect, it } from 'vitest';
import { kubeconfigText } from '../../lib/clusters/kubeconfig-text.ts';
import { configFolder, file, startNodesync } from '../support/cli.ts';
import { fleet, names, upsert } from '../support/documents.ts';
import { eventually } from '../support/eventually.ts';
import { useFleet } from '../support/fleet.ts';
import { startProxy } from '../support/proxy.ts';

const { clusters, deploy } = useFleet(['fra']);
const MACHINES = names(30).map((name) => ({ name, cluster: 'fra', roles: ['a'] }));
const labelled = async () => (await clusters.fra.nodes()).filter(({ metadata }) => metadata.labels).length;

/** Starts `apply`, and from its tenth write on lets `act` see each one first. */
async function applyWith(act, ...more) {
  const { fra } = clusters;
  await Promise.all(MACHINES.map(({ name }) => fra.addNode(name)));
  const kubeconfig = file(kubeconfigText([fra.joined()]));
  const config = configFolder([fleet({ api: { concurrency: 1 } })]);
  const run = startNodesync([
    'apply',
    '--kubeconfig',
    kubeconfig,
    '-i',
    file(MACHINES),
    '-c',
    config,
    ...more,
  ]);
  let patches = 0;
  fra.proxy.intercept = ({ method }) => (method === 'PATCH' && ++patches >= 10 ? act(run) : undefined);
  return run.result;
}

const untilStopping = async (run) => {
  run.child.kill('SIGINT');
  await eventually(() => expect(run.stderr()).toContain('Stopping'));
};

it('apply finishes the write in flight after Ctrl-C, and says what it did and what is left', async () => {
  const { status, stdout } = await applyWith(once(untilStopping));
  expect([status, await labelled()]).toEqual([130, 10]);
  expect(stdout).toMatch(/Cut short \(interrupted\), with 20 nodes left.*10 of 30 nodes changed/s);
});

it('apply says the same when the API server goes away', async () => {
  const { status, stdout } = await applyWith(
    () => Promise.reject(new Error('drop the connection')),
    '-o',
    'json',
  );
  const {
    clusters: [{ cutShort, counts }],
    errors,
  } = JSON.parse(stdout);
  expect([status, await labelled(), counts.inSync, cutShort.left, errors]).toMatchObject([
    1,
    9,
    9,
    21,
    [{ cluster: 'fra' }],
  ]);
});

it('apply finishes its work when nobody reads its output any more', async () => {
  await Promise.all(MACHINES.map(({ name }) => clusters.fra.addNode(name)));
  // Without -c it has something to say on stderr before it writes.
  const run = startNodesync([
    'apply',
    '--kubeconfig',
    file(kubeconfigText([clusters.fra.joined()])),
    '-i',
    file(MACHINES),
  ]);
  for (const pipe of [run.child.stdout, run.child.stderr]) pipe.destroy();
  expect([(await run.result).status, await labelled()]).toEqual([0, 30]);
});

it.runIf(process.platform === 'linux')('a command fails when its output cannot be written', async () => {
  const run = startNodesync(['render', '-i', file(MACHINES), '-o', 'json'], {}, openSync('/dev/full', 'w'));
  expect(await run.result).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('cannot write the output: ENOSPC'),
  });
});

it('send closes its import after Ctrl-C, and says how far it came', async () => {
  const d = await deploy();
  // The queue takes the messages and loses them, so that only what was never sent can count as done.
  const queue = await startProxy(d.env.AWS_ENDPOINT_URL_SQS);
  const run = startNodesync(['send', '-i', file(names(5200).map((name) => ({ name, cluster: 'fra' })))], {
    ...d.env,
    AWS_ENDPOINT_URL_SQS: queue.url,
  });
  const stopped = once(() => untilStopping(run));
  queue.intercept = () => stopped().then(() => ({ status: 200, body: { Successful: [], Failed: [] } }));
  expect(await run.result).toMatchObject({
    status: 130,
    stderr: expect.stringContaining('interrupted after 5000 of 5,200 events'),
  });
  queue.stop();
  expect((await d.cli('status', '-o', 'json')).json.imports).toMatchObject([{ parts: 52, received: 2 }]);
});

it('send names the machines that a time in the future has frozen, and explain shows that time', async () => {
  const d = await deploy();
  await clusters.fra.addNode('n0');
  const time = new Date(Date.now() + 240_000).toISOString();
  await d.send(upsert(MACHINES[0], { time }));
  await eventually(async () => expect((await d.status('fra')).inSync).toBe(1));
  expect(await d.cli('send', '-i', file([{ ...MACHINES[0], state: 'failed' }]))).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/will not change n0.*--force/),
  });
  expect((await d.cli('explain', 'n0')).stdout).toContain(`order: time ${time}`);
});
