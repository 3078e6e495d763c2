import type { Deployment } from '../aws/deployment.ts';
import { readSecret } from '../aws/secrets.ts';
import type { Telemetry } from '../aws/telemetry.ts';
import { redactMessage } from '../inventory/redact.ts';
import { hasValidSignature, readWebhook, type WebhookResult } from '../inventory/sources/netbox/webhook.ts';
import { sourceNameSchema } from '../model/api/machine.ts';
import type { PullRequest } from '../model/stored/sources.ts';
import { ROUTES, type Finding, type Probe } from '../model/stored/probe.ts';
import { MINUTE } from '../util/duration.ts';
import { jsonOf } from '../util/json.ts';
import { testAs } from './probe/common.ts';

interface WebhookCall {
  method: string;
  path: string;
  signature?: string;
  body: Buffer;
}

interface WebhookAnswer {
  status: number;
  message: string;
}

const NOT_JSON: WebhookResult = { kind: 'rejected', reason: 'the body is not JSON' };

/** Takes NetBox's and Nautobot's calls. A 2xx means that the change is on the queue, or is of no interest. */
export class WebhookReceiver {
  readonly #deployment: Deployment;
  readonly #telemetry: Telemetry;
  /** Kept for a while, so that unsigned calls cost nothing at Secrets Manager. */
  #secret = { value: '', until: 0 };

  constructor(deployment: Deployment, telemetry: Telemetry) {
    this.#deployment = deployment;
    this.#telemetry = telemetry;
  }

  async receive({ method, path, signature, body }: WebhookCall): Promise<WebhookAnswer> {
    if (method !== 'POST') return { status: 405, message: 'use POST' };
    if (!hasValidSignature(body, signature, await this.#readSecret())) {
      return { status: 401, message: 'the X-Hook-Signature header is missing or wrong' };
    }
    const source = sourceNameSchema.safeParse(path.replace(/^\/|\/$/g, '') || 'netbox').data;
    if (source === undefined)
      return { status: 404, message: 'the path must be the name of a source, such as /netbox' };

    const { queues, rules } = this.#deployment;
    const [config, json] = [await rules.current(), jsonOf(body.toString())];
    const result = json === undefined ? NOT_JSON : readWebhook(json, source, config);
    if (result.kind === 'ignored') return { status: 200, message: `ignored: ${result.reason}` };
    if (result.kind === 'events') {
      await queues.sendEvents([{ body: JSON.stringify(result.events) }]);
      return { status: 202, message: 'queued' };
    }
    if (result.kind === 'pull') {
      await queues.sendEvents([
        { body: JSON.stringify({ type: 'nodesync.pull', v: 1, source } satisfies PullRequest) },
      ]);
      return { status: 202, message: 'the source will be read again' };
    }
    const refused = { body: body.toString(), source, reason: `webhook for ${source}: ${result.reason}` };
    await queues.setAside([redactMessage(refused, config)]);
    this.#telemetry.measure('RejectedInput', 1);
    return { status: 422, message: result.reason };
  }

  /** Does what a signed call needs. Only a caller whom IAM allows to invoke the function can ask for this. */
  async probe(probe: Probe): Promise<Finding[]> {
    const { rules, queues, settings } = this.#deployment;
    const body = JSON.stringify({ ...probe, route: ROUTES.webhook });
    const remedy =
      "create the secret that the stack's webhook option names; a key of your own belongs in decryptionKeys";
    const findings = await Promise.all([
      testAs('webhook', 'read its secret', () => readSecret(settings.webhookSecret ?? ''), remedy),
      testAs('webhook', 'read the rules', () => rules.current()),
      testAs('webhook', 'send events', () => queues.sendEvents([{ body }])),
    ]);
    return findings.flat();
  }

  async #readSecret(): Promise<string> {
    const id = this.#deployment.settings.webhookSecret;
    if (id && this.#secret.until < this.#deployment.clock.now())
      this.#secret = { value: (await readSecret(id)).trim(), until: this.#deployment.clock.now() + MINUTE };
    return this.#secret.value;
  }
}
