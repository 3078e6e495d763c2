import { InvokeCommand, LambdaClient } from '@aws-sdk/client-lambda';
import middy from '@middy/core';
import type { Context } from 'aws-lambda';
import * as z from 'zod';
import { CLIENT_CONFIG } from '../lib/aws/client-config.ts';
import { Connections } from '../lib/clusters/connections.ts';
import { setUpFunction } from '../lib/service/setup.ts';
import { watch } from '../lib/service/watch/watch.ts';

const { telemetry, invocation } = setUpFunction(process.env);
const connections = new Connections();
const lambda = new LambdaClient(CLIENT_CONFIG);

/** The schedule names no clusters. */
const requestSchema = z.object({ clusters: z.array(z.string()).optional() });

function handle(event: unknown, context: Context): Promise<void> {
  const handOver = (clusters: string[]): Promise<unknown> =>
    lambda.send(
      new InvokeCommand({
        FunctionName: context.functionName,
        InvocationType: 'Event',
        Payload: JSON.stringify({ clusters }),
      }),
    );
  return watch(invocation(context), { connections, handOver }, requestSchema.parse(event).clusters);
}

export const handler = middy(handle).use(telemetry.middleware());
