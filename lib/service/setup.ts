import type { Context } from 'aws-lambda';
import { openDeployment, type Deployment } from '../aws/deployment.ts';
import { readSettings } from '../aws/settings.ts';
import { Telemetry } from '../aws/telemetry.ts';
import type { Invocation } from './invocation.ts';

export interface FunctionSetup {
  deployment: Deployment;
  telemetry: Telemetry;
  invocation: (context: Context) => Invocation;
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
  };
}
