import { execFileSync } from 'node:child_process';
import { statSync } from 'node:fs';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { toEnvironment } from '../lib/aws/settings.ts';
import { Rulebook } from '../lib/rules/intent.ts';
import { configOf, names, rule } from '../test/support/documents.ts';
import { record } from '../test/support/planning.ts';
import { heading, ratios, rounds, row } from './measure.ts';

function fiftyRules() {
  const specs = [
    (n) => ({ match: { racks: [`r${n}*`] }, labels: { [`example.com/rack-${n}`]: '${machine.rack}' } }),
    (n) => ({
      match: { when: `int(machine.attributes.gpus) > ${n % 8}` },
      annotations: { [`example.com/gpu-${n}`]: 'yes' },
    }),
    (n) => ({
      match: { roles: [`role${n % 7}`] },
      taints: [{ key: `example.com/t${n}`, effect: 'NoSchedule' }],
    }),
    (n) => ({
      match: { zones: [`z${n % 3}`] },
      labels: { [`example.com/model-${n}`]: '${slug(machine.attributes.model)}' },
    }),
    (n) => ({
      priority: n,
      match: { roles: [`role${n % 7}`] },
      kubelet: { maxPods: '${100 + int(machine.attributes.gpus)}' },
    }),
  ];
  return configOf(...names(50).map((name, n) => rule(name, specs[n % specs.length](n))));
}

export async function intent(bench) {
  heading('Intent for 100,000 machines and 50 rules');
  setFlagsFromString('--expose-gc');
  const [collect, config] = [runInNewContext('gc'), fiftyRules()];
  const heap = () => (collect(), process.memoryUsage().heapUsed);
  const machines = names(100_000).map((name, n) =>
    record({
      name,
      rack: `r${n % 200}`,
      zone: `z${n % 3}`,
      roles: [`role${n % 7}`],
      attributes: { gpus: n % 9, model: `PowerEdge R${n % 20}50` },
    }),
  );
  const compute = (count) => () => {
    const [rulebook, some, before, startedAt] = [
      new Rulebook(config, 'c'),
      machines.slice(0, count),
      heap(),
      performance.now(),
    ];
    const intents = some.map((one) => rulebook.intentFor(one));
    const time = (performance.now() - startedAt) / 1000;
    return { time, memory: (heap() - before) / 2 ** 20, kept: intents.length };
  };
  compute(10_000)();
  const { small, large } = await rounds(bench.rounds, { small: compute(10_000), large: compute(100_000) });
  for (const [field, unit] of [
    ['time', 's'],
    ['memory', 'MB'],
  ]) {
    const [above, below] = [large, small].map((all) => all.map((one) => one[field]));
    row(field, above, { unit });
    row(`${field} against 10,000 machines`, ratios(above, below), { atMost: 12 });
  }
}

export async function coldImport(bench) {
  heading('Cold import of the reconcile bundle');
  const bundle = './dist/functions/reconcile/index.mjs';
  const url = 'http://127.0.0.1:1';
  const settings = toEnvironment({
    name: 'b',
    owner: 'b',
    table: 'b',
    queueUrl: url,
    workQueueUrl: url,
    deadLetterUrl: url,
    clusterSources: [],
  });
  const importing = (module) => () => {
    const script = `const at = performance.now(); await import('${module}'); console.log(performance.now() - at)`;
    return Number(
      execFileSync(process.execPath, ['--input-type=module', '-e', script], {
        env: { ...process.env, ...settings },
      }),
    );
  };
  const { ours, library } = await rounds(bench.rounds + 4, {
    ours: importing(bundle),
    library: importing('@kubernetes/client-node'),
  });
  row('nodesync', ours, { unit: 'ms' });
  row('against @kubernetes/client-node, unbundled', ratios(ours, library), { atMost: 0.5 });
  row('size', statSync(bundle).size / 1e6, { unit: 'MB', atMost: 2 });
}
