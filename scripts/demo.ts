// `npm start`: the whole path from an event to a Node, on this machine.
import { SendMessageCommand } from '@aws-sdk/client-sqs';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { parse } from 'yaml';
import * as z from 'zod';
import { note, paint, print } from '../lib/cli/output/terminal.ts';
import { KubeApi } from '../lib/kubernetes/api.ts';
import { listNodes } from '../lib/kubernetes/nodes.ts';
import { kubernetesBinaries } from '../lib/local/binaries.ts';
import { startLocalClusters } from '../lib/local/clusters.ts';
import { startPipeline, type Pipeline } from '../lib/local/pipeline.ts';
import { labelOf, type Node } from '../lib/model/k8s/node.ts';
import { kindOf } from '../lib/model/stored/ownership.ts';
import { describeValues } from '../lib/plan/report/describe.ts';
import { messageOf } from '../lib/util/problem.ts';

const NODES = {
  'edge-ams': { 'ams-1': {} },
  'edge-fra': { 'fra-1': {}, 'fra-2': { 'node-role.kubernetes.io/storage': '', owner: 'dba' } },
};

const [FRA_1] = parse(readFileSync('examples/machines.yaml', 'utf8')) as [object];

const heading = (text: string): void => print('', paint('bold', text));

class Demo {
  readonly #apis: KubeApi[];
  readonly #pipeline: Pipeline;
  readonly #kubeconfig: string;

  constructor(apis: KubeApi[], pipeline: Pipeline, kubeconfig: string) {
    this.#apis = apis;
    this.#pipeline = pipeline;
    this.#kubeconfig = kubeconfig;
  }

  async run(): Promise<void> {
    heading('1. The nodes before. A script once labelled fra-2.');
    await this.#show();

    heading('2. Push the rules, and send the inventory through the queue.');
    await this.#nodesync('push -c examples/config --now');
    await this.#nodesync('send -i examples/machines.yaml');
    await this.#until((nodes) => nodes.every(({ ownership }) => ownership));
    await this.#show();

    heading('3. One event: fra-2 stops being a storage node, and its hardware has failed.');
    const machine = {
      name: 'fra-2',
      cluster: 'edge-fra',
      roles: ['worker'],
      state: 'failed',
      zone: 'fra-b',
      rack: 'r2',
    };
    const sentAt = Date.now();
    await this.#send(machine);
    await this.#until((nodes) => nodes.some(({ settings }) => settings.has('cordon:')));
    print(`On the node after ${Date.now() - sentAt} ms. The label that is not ours is still there.`);
    await this.#show('fra-2');

    heading('4. Somebody changes the rack of fra-1 by hand. The sweep repairs it.');
    const body = { metadata: { labels: { 'example.com/rack': 'oops' } } };
    await this.#apis.at(-1)?.request({ method: 'PATCH', path: '/api/v1/nodes/fra-1', body }, z.unknown());
    await this.#show('fra-1');
    await this.#nodesync('sweep');
    await this.#until((nodes) => nodes.some((node) => labelOf(node, 'example.com/rack') === 'r7'));
    await this.#show('fra-1');
    await this.#nodesync('history fra-1 --limit 1');

    heading('5. An accident: a typo takes the role gpu from fra-1, the only node on which two pods can run.');
    await this.#addPods();
    await this.#send({ ...FRA_1, roles: ['worker', 'gpus'] });
    await this.#untilHeld(true);
    await this.#nodesync('status edge-fra', 1);

    heading('6. The typo is put right. The hold clears by itself, and fra-1 was never touched.');
    await this.#send(FRA_1);
    await this.#untilHeld(false);
    await this.#show('fra-1');
  }

  async #send(machine: object): Promise<void> {
    const { sqs, settings } = this.#pipeline.deployment;
    const MessageBody = JSON.stringify({ type: 'machine.upserted', machine });
    print(paint('dim', MessageBody));
    await sqs.send(new SendMessageCommand({ QueueUrl: settings.queueUrl, MessageBody }));
  }

  async #addPods(): Promise<void> {
    const create = async (resource: string, body: object): Promise<unknown> =>
      this.#apis
        .at(-1)
        ?.request({ method: 'POST', path: `/api/v1/namespaces/default/${resource}`, body }, z.unknown());
    await create('serviceaccounts', { metadata: { name: 'default' } });
    const ownerReferences = [
      { apiVersion: 'apps/v1', kind: 'StatefulSet', name: 'inference', uid: 'demo', controller: true },
    ];
    const spec = {
      nodeName: 'fra-1',
      nodeSelector: { 'node-role.kubernetes.io/gpu': '' },
      tolerations: [{ key: 'example.com/gpu', operator: 'Exists' }],
      containers: [{ name: 'model', image: 'none' }],
    };
    for (const name of ['inference-0', 'inference-1'])
      await create('pods', { metadata: { name, ownerReferences }, spec });
  }

  #untilHeld(isHeld: boolean): Promise<void> {
    const { clusters } = this.#pipeline.deployment;
    return this.#until(async () => ((await clusters.get('edge-fra')).status.hold !== undefined) === isHeld);
  }

  async #nodesync(command: string, expected = 0): Promise<void> {
    print(paint('cyan', `$ nodesync ${command}`));
    const own = Object.entries(process.env).filter(([name]) => !name.startsWith('AWS_'));
    const env = { ...Object.fromEntries(own), ...this.#pipeline.env, KUBECONFIG: this.#kubeconfig };
    const child = spawn(process.execPath, ['dist/cli/nodesync.mjs', ...command.split(' ')], {
      env,
      stdio: 'inherit',
    });
    const [status] = (await once(child, 'exit')) as [number];
    if (status !== expected) throw new Error(`nodesync ${command} ended with status ${status}`);
  }

  async #until(holds: (nodes: Node[]) => boolean | Promise<boolean>): Promise<void> {
    for (const giveUpAt = Date.now() + 60_000; Date.now() < giveUpAt; await sleep(20)) {
      if (await holds((await Promise.all(this.#apis.map(listNodes))).flat())) return;
    }
    throw new Error('the nodes did not change within a minute');
  }

  async #show(only?: string): Promise<void> {
    for (const api of this.#apis) {
      for (const { name, settings } of (await listNodes(api)).filter(
        (node) => node.name === (only ?? node.name),
      )) {
        const shown = [...settings]
          .filter(([id]) => kindOf(id) !== 'annotation')
          .map(([id, after]) => describeValues({ id, after }));
        print(
          `  ${api.cluster}/${name}`,
          ...(shown.length > 0 ? shown : ['no labels']).map((line) => `    ${line}`),
        );
      }
    }
  }
}

async function main(): Promise<void> {
  const binaries = await kubernetesBinaries(note);
  print('Starting two real kube-apiservers on etcd, an embedded SQS and DynamoDB, and the built functions.');
  print(
    'The nodes here are API objects with no kubelet behind them, so kubelet configuration is not applied.',
  );
  const clusters = await startLocalClusters(Object.keys(NODES), { binaries });
  const apis = clusters.servers.map((server) => new KubeApi(server.name, server.endpoint()));
  for (const api of apis) {
    for (const [name, labels] of Object.entries(NODES[api.cluster as keyof typeof NODES])) {
      await api.request(
        { method: 'POST', path: '/api/v1/nodes', body: { metadata: { name, labels } } },
        z.unknown(),
      );
    }
  }
  const pipeline = await startPipeline({
    bundles: pathToFileURL('dist/functions/'),
    clusterSources: [{ type: 'kubeconfig', path: clusters.kubeconfig }],
    onLog: (entry) => (entry.level === 'ERROR' ? note(JSON.stringify(entry)) : undefined),
  });
  await pipeline.functions.sweep.invoke({});

  await new Demo(apis, pipeline, clusters.kubeconfig).run();
  await pipeline.stop();
  await clusters.stop();
  heading('Done, and cleaned up. `npx nodesync dev -c examples/config` keeps such a pipeline running.');
}

process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';
// Exit handlers stop the API servers and remove their files.
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));
await main().catch((thrown: unknown) => {
  note(`error: ${messageOf(thrown)}`);
  process.exit(1);
});
