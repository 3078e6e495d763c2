import { rmSync, writeFileSync } from 'node:fs';
import * as z from 'zod';
import type { KubeApi } from '../../kubernetes/api.ts';
import {
  AGENT_CONDITION,
  AGENT_HEARTBEAT,
  REPORT_ANNOTATION,
  type AgentReport,
} from '../../model/stored/kubelet-annotations.ts';
import { SECOND, isoTime } from '../../util/duration.ts';
import { messageOf } from '../../util/problem.ts';
import type { Log } from '../options.ts';
import type { OwnNode } from './own-node.ts';

const RETRY_PAUSE = 2 * SECOND;

const CONDITION_REASONS: Record<AgentReport['state'], string> = {
  idle: 'Idle',
  'needs-drain': 'NeedsDrain',
  applying: 'Applying',
  soaking: 'Soaking',
  applied: 'Applied',
  failed: 'Failed',
};

/** Keeps the report and the heartbeat on the Node. It works in the background: no rollback waits for it. */
export class Reporter {
  readonly #api: KubeApi;
  readonly #name: string;
  readonly #log: Log;
  readonly #readyFile?: string;
  #latest?: { report: AgentReport; node: OwnNode };
  #sent = { text: '', at: 0 };
  #failedAt = 0;
  #isSending = false;

  constructor(api: KubeApi, name: string, log: Log, readyFile?: string) {
    this.#api = api;
    this.#name = name;
    this.#log = log;
    this.#readyFile = readyFile;
    this.#setReady(false);
  }

  /** Writes the report if it has changed or a heartbeat is due, so it is cheap to call often. */
  offer(report: AgentReport, node: OwnNode): void {
    this.#latest = { report, node };
    if (!this.#isSending && Date.now() - this.#failedAt >= RETRY_PAUSE) void this.#catchUp();
  }

  async #catchUp(): Promise<void> {
    this.#isSending = true;
    try {
      while (this.#latest && this.#isDue(this.#latest.report, this.#latest.node)) {
        const { report, node } = this.#latest;
        this.#latest = undefined;
        await this.#send(report, node);
        this.#setReady(true);
      }
    } catch (thrown) {
      this.#failedAt = Date.now();
      this.#setReady(false);
      this.#log(`cannot report, and will keep trying: ${messageOf(thrown)}`);
    } finally {
      this.#isSending = false;
    }
  }

  /** The pod's readiness probe looks for this file, which exists while the reports get through. */
  #setReady(isReady: boolean): void {
    if (this.#readyFile === undefined) return;
    if (isReady) writeFileSync(this.#readyFile, '');
    else rmSync(this.#readyFile, { force: true });
  }

  #isDue(report: AgentReport, node: OwnNode): boolean {
    const text = JSON.stringify(report);
    const age = Date.now() - this.#sent.at;
    // Send again if the Node lacks the report, but first give the watch time to show our own write.
    const wasLost = node.annotations[REPORT_ANNOTATION] !== text && age >= RETRY_PAUSE;
    return text !== this.#sent.text || age >= AGENT_HEARTBEAT || wasLost;
  }

  async #send(report: AgentReport, node: OwnNode): Promise<void> {
    const text = JSON.stringify(report);
    const at = Date.now();
    const status = report.state === 'failed' ? 'False' : 'True';
    const wasSame = node.conditions.some(
      (other) => other.type === AGENT_CONDITION && other.status === status,
    );
    const condition = {
      type: AGENT_CONDITION,
      status,
      reason: report.declined ? 'Declined' : CONDITION_REASONS[report.state],
      message:
        report.declined ?? report.reason ?? `last good configuration: ${report.current ?? 'the original'}`,
      lastHeartbeatTime: isoTime(at),
      ...(!wasSame && { lastTransitionTime: isoTime(at) }),
    };
    // The status endpoint takes annotations too. So one write does it, and the agent needs no right to the spec.
    await this.#api.request(
      {
        method: 'PATCH',
        path: `/api/v1/nodes/${this.#name}/status`,
        query: { fieldManager: 'nodesync-agent' },
        contentType: 'application/strategic-merge-patch+json',
        body: {
          metadata: { annotations: { [REPORT_ANNOTATION]: text } },
          status: { conditions: [condition] },
        },
      },
      z.unknown(),
    );
    this.#sent = { text, at };
  }
}
