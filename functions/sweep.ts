import middy from '@middy/core';
import type { Context } from 'aws-lambda';
import * as z from 'zod';
import { setUpFunction } from '../lib/service/setup.ts';
import { pullSources } from '../lib/service/sweep/pull.ts';
import { sweep } from '../lib/service/sweep/sweep.ts';

const { telemetry, invocation } = setUpFunction(process.env);

/** The schedule sets nothing; `nodesync sweep` asks for every source, and a webhook for its own alone. */
const requestSchema = z.object({
  readAllSources: z.boolean().optional(),
  pull: z.array(z.string()).optional(),
});

function handle(event: unknown, context: Context): Promise<void> {
  const request = requestSchema.parse(event);
  return request.pull ? pullSources(request.pull, invocation(context)) : sweep(invocation(context), request);
}

export const handler = middy(handle).use(telemetry.middleware());
