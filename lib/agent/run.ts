import { setTimeout as sleep } from 'node:timers/promises';
import { MINUTE, SECOND } from '../util/duration.ts';
import { messageOf } from '../util/problem.ts';
import { VERSION } from '../util/version.ts';
import { agentEndpoint } from './cluster/credentials.ts';
import { followNode, type OwnNode } from './cluster/own-node.ts';
import { Reporter } from './cluster/reporter.ts';
import { DROP_IN } from './config/config-files.ts';
import { apiOf, nodeNameOf, openContext } from './context.ts';
import { isAccessDenied } from './host/host.ts';
import { Agent } from './loop/agent.ts';
import { whyNodeIsClosed } from './loop/decline.ts';
import type { AgentOptions, Log } from './options.ts';

const BUSY_PACE = SECOND / 4;
const IDLE_PACE = 2 * SECOND;

/** Runs until the process is ended, which is safe at any moment. */
export async function runAgent(options: AgentOptions, output: Log): Promise<never> {
  const log = withoutRepeats(output);
  const context = await openContext(options, output).catch((thrown: unknown) => {
    // Only root declines. Another user's agent was started by mistake, and must not overwrite the real agent's report.
    if (!isAccessDenied(thrown) || process.getuid?.() !== 0) throw thrown;
    return declineForEver(options, thrown, output);
  });
  const { kubelet, api, nodeName } = context;
  const place = kubelet.configDir ? `${kubelet.configDir}/${DROP_IN}` : kubelet.pathIn('config');
  log(`agent ${VERSION} for node ${nodeName}${place ? ` manages ${place}` : ''}`);

  const agent = new Agent({ ...context, log });
  let wake = (): void => undefined;
  const onNode = (node: OwnNode | undefined): void => {
    agent.node = node;
    wake();
  };
  void followNode(api, nodeName, onNode, withoutRepeats(output));

  for (;;) {
    const seen = agent.node;
    await agent.step().catch((thrown: unknown) => log(`error: ${messageOf(thrown)}`));
    if (agent.node !== seen) continue;
    await new Promise<void>((resume) => {
      const timer = setTimeout(resume, agent.isBusy ? BUSY_PACE : IDLE_PACE);
      wake = () => {
        clearTimeout(timer);
        resume();
      };
    });
  }
}

/** For a node that lets the agent keep no files. Exiting would show only as a crash loop, and not on the Node. */
async function declineForEver(options: AgentOptions, denial: unknown, output: Log): Promise<never> {
  const endpoint = await agentEndpoint(options.kubeconfig).catch(() => {
    throw denial;
  });
  const [api, name, log] = [apiOf(endpoint), nodeNameOf(options), withoutRepeats(output)];
  const reporter = new Reporter(api, name, withoutRepeats(output), options.readyFile);
  const seen: { node?: OwnNode } = {};
  void followNode(api, name, (node) => (seen.node = node), withoutRepeats(output));
  for (; ; await sleep(IDLE_PACE)) {
    if (!seen.node) continue;
    const declined =
      whyNodeIsClosed(seen.node) ??
      `The agent may not keep its state (${messageOf(denial)}). Give it another --state-dir.`;
    log(`declining: ${declined}`);
    reporter.offer({ v: 1, state: 'idle', current: null, declined, version: VERSION }, seen.node);
  }
}

/** Logs a repeated message once in five minutes, so that an outage does not fill the log. */
function withoutRepeats(log: Log): Log {
  let last = { message: '', at: 0 };
  return (message) => {
    if (message === last.message && Date.now() - last.at < 5 * MINUTE) return;
    last = { message, at: Date.now() };
    log(message);
  };
}
