import { InvokeCommand, LambdaClient, type InvocationType } from '@aws-sdk/client-lambda';
import type { Context } from 'aws-lambda';
import * as z from 'zod';
import { CLIENT_CONFIG, tracked } from '../lib/aws/client-config.ts';
import { Connections } from '../lib/clusters/connections.ts';
import { probeSchema } from '../lib/model/stored/probe.ts';
import { probeWatch } from '../lib/service/probe/watch.ts';
import { setUpFunction } from '../lib/service/setup.ts';
import { watch } from '../lib/service/watch/watch.ts';

const { invocation, asHandler } = setUpFunction(process.env);
const connections = new Connections();
const lambda = tracked(new LambdaClient(CLIENT_CONFIG));

/** The schedule names no clusters. */
const requestSchema = z.object({ clusters: z.array(z.string()).optional() });

function handle(event: unknown, context: Context): Promise<unknown> {
  const handOver = (clusters: string[], type: InvocationType = 'Event'): Promise<unknown> =>
    lambda.send(
      new InvokeCommand({
        FunctionName: context.functionName,
        InvocationType: type,
        Payload: JSON.stringify({ clusters }),
      }),
    );
  const probe = probeSchema.safeParse(event).data;
  if (probe) return probeWatch(probe, invocation(context), () => handOver([], 'DryRun'));
  return watch(invocation(context), { connections, handOver }, requestSchema.parse(event).clusters);
}

export const handler = asHandler(handle);
