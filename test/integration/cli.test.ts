import { SQSClient, SendMessageCommand } from '@aws-sdk/client-sqs';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import * as z from 'zod';
import { KubeconfigFile } from '../../lib/clusters/kubeconfig-file.ts';
import { KubeApi } from '../../lib/kubernetes/api.ts';
import { CLI, configFolder, file, newFolder, spawnNodesync as nodesync } from '../support/cli.ts';
import { cluster, pool, role, rule, upsert } from '../support/documents.ts';
import { eventually } from '../support/eventually.ts';

const EXAMPLES = ['-c', 'examples/config', '-i', 'examples/machines.yaml'];

it('renders the examples, with a reservation computed from memory', async () => {
  const { status, json } = await nodesync(['render', ...EXAMPLES, '-o', 'json']);
  expect(status).toBe(0);
  expect(json.machines[0]).toMatchObject({
    ...{
      id: 'fra-1',
      name: 'fra-1',
      cluster: 'edge-fra',
      roles: ['worker', 'gpu'],
      annotations: {},
      problems: [],
    },
    labels: {
      [role('gpu')]: '',
      'example.com/model': 'poweredge-r750xa',
      'nodesync.io/failure-domain': 'fra-a',
    },
    taints: [{ key: 'example.com/gpu', value: 'true', effect: 'NoSchedule' }],
    kubelet: { maxPods: 200, kubeReserved: { cpu: '500m', memory: '10485Mi' } },
  });
  expect(json.machines[2].kubelet).toBe(null);
});

it('validates, and warns of a fact that no machine has', async () => {
  const config = configFolder([rule('r', { labels: { a: '${machine.attributes.modle}' } })]);
  const { status, stdout } = await nodesync(['validate', '-c', config, '-i', 'examples/machines.yaml']);
  expect([status, stdout]).toEqual([
    0,
    'warning: rule r (config.yaml:1) reads attributes.modle, which no machine has; did you mean "model"?\n1 rule and 3 machines checked: valid.\n',
  ]);
});

it('says in JSON and in Markdown why a configuration cannot be used', async () => {
  const broken = ['-c', configFolder([rule('r', { lables: {} })]), '-i', 'examples/machines.yaml'];
  const { status, json } = await nodesync(['validate', ...broken, '-o', 'json']);
  const problems = [{ message: expect.stringContaining('lables') }];
  expect([status, json]).toMatchObject([2, { valid: false, problems }]);
  expect(
    await nodesync(['plan', ...broken, '-o', 'markdown', '--kubeconfig', file('contexts: []')]),
  ).toMatchObject({
    status: 2,
    stdout: expect.stringMatching(/^### nodesync plan[^]*lables/),
  });
});

it('warns of files and names that would silently do nothing', async () => {
  const config = configFolder([rule('r', { match: { roles: ['GPU'] } })]);
  for (const name of ['empty.yaml', 'fleet.yaml.txt']) writeFileSync(join(config, name), '');
  const { stdout } = await nodesync(['validate', '-c', config, '-i', 'examples/machines.yaml']);
  expect(stdout).toMatch(
    /fleet.yaml.txt is not read.*empty.yaml is empty.*no machine has the role "GPU"; did you mean "gpu"/s,
  );
});

it('exits 3 for invalid values, and never lets their text drive the terminal', async () => {
  const inventory = file([{ name: 'w-1', roles: ['\u001b[2J\u009b'], rack: '\u202e\u001b]0;x\u0007' }]);
  const config = configFolder([rule('r', { annotations: { a: '${machine.rack}' } })]);
  for (const command of ['render', 'validate', 'render -o json']) {
    const { status, stdout } = await nodesync([...command.split(' '), '-c', config, '-i', inventory]);
    expect(status).toBe(3);
    expect(stdout.replaceAll('\n', '')).not.toMatch(/[\p{Cc}\u202e]/u);
  }
});

describe('exits 2 with one clear message and no stack trace', () => {
  it.each([
    ['rendr', /unknown command 'rendr'.*render/s],
    ['render', /required option '-i/],
    ['render -i /nonexistent', /cannot read the inventory \/nonexistent/],
    ['render -i examples', /cannot read the inventory examples/],
    ['render -i examples/machines.yaml -o xml', /Allowed choices are text, json/],
    ['render -i examples/config/rules.yaml', /a configuration goes with -c/],
    ['validate -c /nonexistent', /cannot read the configuration/],
    ['validate -c examples/machines.yaml', /machines.yaml:1: kind: is required/],
    ['plan -i examples/machines.yaml', /no kubeconfig at .*pass --kubeconfig FILE/],
    ['plan -i examples/machines.yaml --kubeconfig LICENSE', /LICENSE is not a valid kubeconfig/],
    ['status', /cannot find the deployment "nodesync"/],
    ['rollout skip a=b=c', /is not a selector/],
  ])('%s', async (command, message) => {
    const { status, stdout, stderr } = await nodesync(command.split(' '));
    expect([status, stdout, stderr]).toEqual([2, '', expect.stringMatching(message)]);
    expect(stderr).not.toMatch(/^\s+at /m);
  });
});

it('writes a starting configuration that is valid and only observes, and overwrites nothing', async () => {
  const folder = join(newFolder(), 'config');
  await nodesync(['init', folder]);
  expect((await nodesync(['validate', '-c', folder, '-i', 'examples/machines.yaml'])).stdout).toBe(
    '2 rules and 3 machines checked: valid.\n',
  );
  expect(readFileSync(join(folder, 'fleet.yaml'), 'utf8')).toContain('mode: observe');
  expect((await nodesync(['init', folder])).status).toBe(2);
});

it('shows placement as a grid, and names the next domain and the machine to retire', async () => {
  const pools = [
    pool('cp', { cluster: 'c', replicas: 3, spread: true }),
    pool('db', { cluster: 'c', replicas: 2 }),
    pool('web', { cluster: 'c', replicas: 1 }),
  ];
  const machines = [
    ...[...'aab'].map((zone, index) => ({ name: `cp${index}`, pool: 'cp', zone })),
    { name: 'db0', pool: 'db' },
    { name: 'web0', pool: 'web' },
  ];
  const options = [
    '-c',
    configFolder([cluster('c', { failureDomains: ['a', 'b', 'z'] }), ...pools]),
    '-i',
    file(machines),
    '--cluster',
    'c',
  ];
  expect((await nodesync(['placement', ...options])).stdout.split('\n')).toEqual([
    'cluster c',
    'POOL  MEMBERS  a   b   z    NO ZONE  PLACEMENT',
    'cp    3/3       2   1   .   .        spread',
    'db    1/2       .   .   .   1        waiting for 1 member',
    'web   1/1       .   .  [0]  1        automatic',
    '',
    "Members by zone. [ ] marks the pool's domain.",
    'skewed: c: pool cp: skewed by 2 (a 2, b 1, z 0): cp0, cp1',
    '',
  ]);
  expect((await nodesync(['placement', 'next', 'cp', ...options, '-o', 'json'])).json).toMatchObject({
    failureDomain: 'z',
  });
  expect((await nodesync(['placement', 'remove', 'cp', ...options])).stdout).toBe('cp0\n');
});

it('runs dev with its own API server, for any SQS client, and cleans up when stopped', async () => {
  const envFile = join(newFolder(), 'dev.env');
  const dev = spawn(CLI, ['dev', '--env-file', envFile], { stdio: 'ignore' });
  onTestFinished(() => void dev.kill());
  const lines = await eventually(() => readFileSync(envFile, 'utf8').trim().split('\n'), 90_000);
  const env = Object.fromEntries(lines.map((line) => line.split(/=(.*)/)));

  const api = new KubeApi('dev', await (await KubeconfigFile.load(env.KUBECONFIG)).endpoint('dev'));
  const request = (more) => api.request({ path: '/api/v1/nodes/w-1', ...more }, z.any());
  await request({ method: 'POST', path: '/api/v1/nodes', body: { metadata: { name: 'w-1' } } });
  const MessageBody = JSON.stringify(upsert({ name: 'w-1', cluster: 'dev', roles: ['gpu'] }));
  await new SQSClient({ endpoint: env.AWS_ENDPOINT_URL_SQS }).send(
    new SendMessageCommand({ QueueUrl: env.NODESYNC_QUEUE_URL, MessageBody }),
  );
  await eventually(async () => expect((await request()).metadata.labels).toEqual({ [role('gpu')]: '' }));
  expect((await nodesync(['sweep', '-o', 'json'], env)).json.clusters).toMatchObject([
    { name: 'dev', reachable: true, inSync: 1 },
  ]);

  dev.kill('SIGINT');
  expect(await once(dev, 'exit')).toEqual([0, null]);
  expect([existsSync(envFile), existsSync(env.KUBECONFIG)]).toEqual([false, false]);
  await expect(request()).rejects.toMatchObject({ fault: 'unreachable' });
});

it('warns of a Platform9 ConfigMap that applies to no machine', async () => {
  const chosen = { cluster: 'some-uuid', 'worker-default': 'true', 'node-apply-all': 'true' };
  const labels = Object.fromEntries(
    Object.entries(chosen).map(([key, value]) => [`pf9.io/kubelet-config-${key}`, value]),
  );
  const map = { kind: 'ConfigMap', metadata: { name: 'm', labels }, data: { kubelet: 'maxPods: 9' } };
  const validate = async (...more) =>
    (await nodesync(['validate', '-c', configFolder([map, ...more]), '-i', 'examples/machines.yaml'])).stdout;
  expect(await validate()).toContain('ConfigMap m (config.yaml:1) applies to no machine');
  expect(await validate(cluster('edge-fra', { aliases: ['some-uuid'] }))).not.toContain('warning');
});
