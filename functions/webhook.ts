import type { APIGatewayProxyStructuredResultV2 as HttpResponse } from 'aws-lambda';
import * as z from 'zod';
import { SIGNATURE_HEADER } from '../lib/inventory/sources/netbox/webhook.ts';
import { probeSchema, type Finding } from '../lib/model/stored/probe.ts';
import { setUpFunction } from '../lib/service/setup.ts';
import { WebhookReceiver } from '../lib/service/webhook.ts';

const { deployment, telemetry, asHandler } = setUpFunction(process.env);
const receiver = new WebhookReceiver(deployment, telemetry);

const requestSchema = z.object({
  rawPath: z.string(),
  headers: z.record(z.string(), z.string()),
  requestContext: z.object({ http: z.object({ method: z.string() }) }),
  body: z.string().default(''),
  isBase64Encoded: z.boolean().default(false),
});

async function handle(event: unknown): Promise<HttpResponse | Finding[]> {
  // A call to the URL is always wrapped in a request, so it cannot pass for a probe.
  const probe = probeSchema.safeParse(event).data;
  if (probe) return receiver.probe(probe);

  const { rawPath, headers, requestContext, body, isBase64Encoded } = requestSchema.parse(event);
  const { status, message } = await receiver.receive({
    method: requestContext.http.method,
    path: rawPath,
    signature: headers[SIGNATURE_HEADER],
    body: Buffer.from(body, isBase64Encoded ? 'base64' : 'utf8'),
  });
  return {
    statusCode: status,
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify({ message }),
  };
}

export const handler = asHandler(handle);
