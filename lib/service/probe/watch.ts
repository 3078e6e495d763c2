import { ROUTES, type Finding, type Probe } from '../../model/stored/probe.ts';
import type { Invocation } from '../invocation.ts';
import { testAs, testTable } from './common.ts';

/** It shares its role and its network with reconcile, whose probes test the clusters for both. */
export async function probeWatch(
  probe: Probe,
  invocation: Invocation,
  tryHandOver: () => Promise<unknown>,
): Promise<Finding[]> {
  const remedy =
    'in a VPC, give the functions a route to Lambda; until then only 50 clusters, of one `watch` setting, are watched';
  const [table, waking, handing] = await Promise.all([
    testTable(invocation, probe, 'watch'),
    testAs('watch', 'send wake-ups', () =>
      invocation.queues.sendProbes([{ ...probe, route: ROUTES.watchWake }]),
    ),
    testAs('watch', 'start more of itself', tryHandOver, remedy),
  ]);
  // A small fleet never needs that.
  return [
    ...table,
    ...waking,
    ...handing.map((one): Finding => (one.result === 'ok' ? one : { ...one, result: 'warning' })),
  ];
}
