import type { Context } from 'aws-lambda';
import * as z from 'zod';
import { probeSchema } from '../lib/model/stored/probe.ts';
import { probeSweep } from '../lib/service/probe/sweep.ts';
import { setUpFunction } from '../lib/service/setup.ts';
import { sweep } from '../lib/service/sweep/sweep.ts';

const { invocation, asHandler } = setUpFunction(process.env);

/** The schedule sets nothing; `nodesync sweep` asks for every source. */
const requestSchema = z.object({ readAllSources: z.boolean().optional() });

function handle(event: unknown, context: Context): Promise<unknown> {
  const probe = probeSchema.safeParse(event).data;
  return probe
    ? probeSweep(probe, invocation(context))
    : sweep(invocation(context), requestSchema.parse(event));
}

export const handler = asHandler(handle);
