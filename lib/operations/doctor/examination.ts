import { InvokeCommand, LambdaClient } from '@aws-sdk/client-lambda';
import { randomUUID } from 'node:crypto';
import type * as z from 'zod';
import { isDenied } from '../../aws/client-config.ts';
import type { Deployment } from '../../aws/deployment.ts';
import { PROBE_TYPE, unchecked, type Finding, type Probe, type Sighting } from '../../model/stored/probe.ts';
import { SECOND, formatDuration } from '../../util/duration.ts';
import { messageOf } from '../../util/problem.ts';

/** One run of `doctor`: its probes, and the time that it has for them. */
export class Examination {
  readonly deployment: Deployment;
  /** For messages: `within 2m`. */
  readonly within: string;
  readonly #id = randomUUID();
  readonly #timeout: number;
  #latest?: { sightings: Promise<Sighting[]>; until: number };

  constructor(deployment: Deployment, timeout: number) {
    this.deployment = deployment;
    this.within = `within ${formatDuration(timeout)}`;
    this.#timeout = timeout;
  }

  probe(route: string, subject: Pick<Probe, 'cluster' | 'providerIds'> = {}): Probe {
    return { type: PROBE_TYPE, v: 1, id: this.#id, route, ...subject };
  }

  /** Looks again and again until there is something. Undefined when the time is up. */
  async waitFor<T>(look: () => Promise<T | undefined>): Promise<T | undefined> {
    const { clock } = this.deployment;
    const giveUpAt = clock.now() + this.#timeout;
    for (let pause = 100; ; pause = Math.min(pause * 1.5, 2 * SECOND)) {
      const found = await look();
      if (found !== undefined || clock.now() >= giveUpAt) return found;
      await clock.sleep(pause);
    }
  }

  /** The many checks that wait at once share their reads. */
  sightings(): Promise<Sighting[]> {
    const { probes, clock } = this.deployment;
    if (!this.#latest || this.#latest.until < clock.now()) {
      const latest = {
        until: Infinity,
        sightings: probes.sightings(this.#id).finally(() => (latest.until = clock.now() + 100)),
      };
      this.#latest = latest;
    }
    return this.#latest.sightings;
  }

  async seenBy(by: Sighting['by'], route: string): Promise<Sighting | undefined> {
    return (await this.sightings()).find((one) => one.by === by && one.route === route);
  }

  /** Hands a probe straight to a function, which answers with its findings. */
  async ask<T>(FunctionName: string | undefined, schema: z.ZodType<T>): Promise<T> {
    const command = new InvokeCommand({ FunctionName, Payload: JSON.stringify(this.probe('')) });
    const abortSignal = AbortSignal.timeout(Math.max(this.#timeout, 90 * SECOND));
    const { FunctionError, Payload } = await new LambdaClient({ maxAttempts: 1 }).send(command, {
      abortSignal,
    });
    const text = Payload?.transformToString() ?? '';
    if (FunctionError) throw new Error(text);
    return schema.parse(JSON.parse(text));
  }
}

export const OPERATOR_POLICY = "use credentials that have the stack's NodesyncOperatorPolicy";
export const REDEPLOY = 'run `cdk deploy --revert-drift`';

/** A look at AWS with the operator's credentials. If they cannot take it, nothing is known either way. */
export const inspect = (what: string, look: () => Promise<Finding[]>): Promise<Finding[]> =>
  look().catch((thrown: unknown) => [
    unchecked(`cannot ${what}: ${messageOf(thrown)}`, isDenied(thrown) ? OPERATOR_POLICY : undefined),
  ]);

export const allOf = async (...checks: (Finding[] | Promise<Finding[]>)[]): Promise<Finding[]> =>
  (await Promise.all(checks.map((check) => Promise.resolve(check)))).flat();
