import middy from '@middy/core';
import type { Context } from 'aws-lambda';
import { openDeployment, type Deployment } from '../aws/deployment.ts';
import { readSettings } from '../aws/settings.ts';
import { Telemetry } from '../aws/telemetry.ts';
import { untilIdle } from '../util/in-flight.ts';
import type { Invocation } from './invocation.ts';

type Handler<Event, Result> = (event: Event, context: Context) => Promise<Result>;

export interface FunctionSetup {
  deployment: Deployment;
  telemetry: Telemetry;
  invocation: (context: Context) => Invocation;
  /** Makes the function's handler, which leaves no work behind when it answers. */
  asHandler: <Event, Result>(handle: Handler<Event, Result>) => Handler<Event, Result>;
}

/** The share of an invocation's time in which work may start. The rest is for requests in flight, and records. */
const WORKING_SHARE = 0.6;

/** Runs once in each instance of a function. */
export function setUpFunction(env: NodeJS.ProcessEnv): FunctionSetup {
  const deployment = openDeployment(readSettings(env));
  const telemetry = new Telemetry(deployment.settings.name);
  const deadline = (context: Context): number =>
    deployment.clock.now() + Math.floor(context.getRemainingTimeInMillis() * WORKING_SHARE);
  return {
    deployment,
    telemetry,
    invocation: (context) => ({ ...deployment, telemetry, deadline: deadline(context) }),
    asHandler: <Event, Result>(handle: Handler<Event, Result>) =>
      // By default Middy answers just before the timeout and lets the work go on. Lambda's own timeout ends it.
      middy<Event, Result>((event: Event, context: Context) => handle(event, context).finally(untilIdle), {
        timeoutEarlyInMillis: 0,
      }).use(telemetry.middleware()),
  };
}
