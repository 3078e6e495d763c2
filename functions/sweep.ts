import type { Context } from 'aws-lambda';
import * as z from 'zod';
import { probeSchema } from '../lib/model/stored/probe.ts';
import { probeSweep } from '../lib/service/probe/sweep.ts';
import { setUpFunction } from '../lib/service/setup.ts';
import { pullSources } from '../lib/service/sweep/pull.ts';
import { sweep } from '../lib/service/sweep/sweep.ts';

const { invocation, asHandler } = setUpFunction(process.env);

/** The schedule sends neither field. `nodesync sweep` sets `readAllSources`, and a webhook's call leads to `pull`. */
const requestSchema = z.object({
  readAllSources: z.boolean().optional(),
  pull: z.array(z.string()).optional(),
});

function handle(event: unknown, context: Context): Promise<unknown> {
  const probe = probeSchema.safeParse(event).data;
  if (probe) return probeSweep(probe, invocation(context));
  const request = requestSchema.parse(event);
  return request.pull ? pullSources(request.pull, invocation(context)) : sweep(invocation(context), request);
}

export const handler = asHandler(handle);
