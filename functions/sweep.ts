import middy from '@middy/core';
import type { Context } from 'aws-lambda';
import * as z from 'zod';
import { setUpFunction } from '../lib/service/setup.ts';
import { sweep } from '../lib/service/sweep/sweep.ts';

const { telemetry, invocation } = setUpFunction(process.env);

/** The schedule sets nothing; `nodesync sweep` asks for every source. */
const requestSchema = z.object({ readAllSources: z.boolean().optional() });

function handle(event: unknown, context: Context): Promise<void> {
  return sweep(invocation(context), requestSchema.parse(event));
}

export const handler = middy(handle).use(telemetry.middleware());
