import type { Deployment } from '../aws/deployment.ts';
import type { Telemetry } from '../aws/telemetry.ts';

/** What a function hands to its use case. */
export interface Invocation extends Deployment {
  telemetry: Pick<Telemetry, 'log' | 'measure' | 'flush'>;
  /** No new work starts after this time, which leaves room to record what was done. */
  deadline: number;
}
