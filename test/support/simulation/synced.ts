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
