import pMap from 'p-map';
import type { Deployment } from '../../aws/deployment.ts';
import type { CheckResult } from '../../model/stored/status.ts';
import { MINUTE, SECOND } from '../../util/duration.ts';
import { requestPasses } from '../control.ts';

export interface Checked {
  name: string;
  findings: CheckResult['findings'];
}

const NO_ANSWER: Checked['findings'] = [
  { result: 'error', message: 'the reconcile function did not answer within 3m; see its log' },
];

export const hasFailed = ({ findings }: Checked): boolean =>
  findings.some(({ result }) => result === 'error');

/** Has the reconcile function test each cluster's route, credentials and permissions. */
export async function checkClusters(deployment: Deployment, names: string[]): Promise<Checked[]> {
  const { clusters, clock } = deployment;
  const requests = await requestPasses(deployment, names, ({ requests }) => ({ checkRequest: requests }));
  const giveUpAt = clock.now() + 3 * MINUTE;
  const answer = async (name: string): Promise<Checked> => {
    for (;;) {
      const result = await clusters.check(name);
      if (result && result.request >= (requests.get(name) ?? 0)) return { name, findings: result.findings };
      if (clock.now() > giveUpAt) return { name, findings: NO_ANSWER };
      await clock.sleep(250);
    }
  };
  return pMap(names, answer, { concurrency: 16 });
}

const DEAD_ENTRY =
  'an access entry stops working when its role is deleted and made anew; if that happened, join again with --replace-entry';

/** An access entry takes some seconds to work, so a check that fails is repeated for a while. */
export async function awaitEksAccess(
  deployment: Deployment,
  name: string,
  timeout: number,
): Promise<Checked[]> {
  const { clusters, clock } = deployment;
  const giveUpAt = clock.now() + timeout;
  for (let pause = SECOND; ; pause = Math.min(2 * pause, 8 * SECOND)) {
    const checked = await checkClusters(deployment, [name]);
    if (!checked.some(hasFailed)) return checked;
    if (clock.now() < giveUpAt) {
      await clock.sleep(pause);
      continue;
    }
    const isRefused = (await clusters.get(name)).status.failure?.fault === 'unauthorized';
    const advice: Checked['findings'] = isRefused ? [{ result: 'warning', message: DEAD_ENTRY }] : [];
    return checked.map(({ findings }) => ({ name, findings: [...findings, ...advice] }));
  }
}
