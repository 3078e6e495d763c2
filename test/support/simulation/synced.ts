import { names, rule, upsert } from '../documents.ts';
import { Simulation } from './simulation.ts';

export const RULES = [
  rule('racks', { labels: { rack: '${machine.rack}' } }),
  rule('failed', { match: { states: ['failed'] }, cordon: true }),
];

/**
 * Cluster `fra`, with day-old nodes n0, n1, ... that are in sync with RULES and any more documents, as revision 1.
 * `fieldsOf` gives each machine's fields by its number. There is also an empty cluster, `ams`.
 */
export async function synced(size, { fieldsOf = () => ({}), documents = [] } = {}) {
  const sim = await Simulation.start('fra', 'ams');
  const { fra } = sim.clusters;
  const machines = names(size).map((name, index) => ({
    name,
    cluster: 'fra',
    rack: 'r1',
    ...fieldsOf(index),
  }));
  for (const { name } of machines) fra.addNode(name);
  await sim.push(...RULES, ...documents);
  await sim.sendFile(machines);
  fra.requests.length = 0;
  return {
    sim,
    fra,
    machines,
    /** Pushes these documents beside the first ones. */
    pushAlso: (...more) => sim.push(...RULES, ...documents, ...more),
    /** The event that gives this machine other fields. */
    event: (index, fields) => upsert({ ...machines[index], ...fields }),
    holds: async () => (await sim.status('fra')).holds,
  };
}

/** Pushes a kubelet rule as revision 2, and has n0, the only node with an agent, fail on it. */
export async function failCanary({ sim, fra, pushAlso }, reason = 'the kubelet exited') {
  async function report(fields) {
    const text = JSON.stringify({ v: 1, version: 'test', current: null, ...fields });
    fra.edit('n0', { metadata: { annotations: { 'nodesync.io/agent': text } } });
    await sim.fullPass('fra');
  }
  await report({ state: 'idle' });
  await pushAlso(rule('logs', { kubelet: { containerLogMaxFiles: 7 } }));
  await report({ id: fra.annotation('n0', 'kubelet-config').id, state: 'failed', reason });
}
