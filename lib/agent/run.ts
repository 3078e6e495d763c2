import { MINUTE, SECOND } from '../util/duration.ts';
import { messageOf } from '../util/problem.ts';
import { VERSION } from '../util/version.ts';
import { followNode, type OwnNode } from './cluster/own-node.ts';
import { DROP_IN } from './config/config-files.ts';
import { openContext } from './context.ts';
import { Agent } from './loop/agent.ts';
import type { AgentOptions, Log } from './options.ts';

const BUSY_PACE = SECOND / 4;
const IDLE_PACE = 2 * SECOND;

/** Runs until the process is ended, which is safe at any moment. */
export async function runAgent(options: AgentOptions, output: Log): Promise<never> {
  const log = withoutRepeats(output);
  const context = await openContext(options, output);
  const { kubelet, api } = context;
  const place = kubelet.configDir ? `${kubelet.configDir}/${DROP_IN}` : (kubelet.pathIn('config') ?? '');
  log(`agent ${VERSION} for node ${options.node} manages ${place}`);

  const agent = new Agent({ ...context, log });
  let wake = (): void => undefined;
  const onNode = (node: OwnNode | undefined): void => {
    agent.node = node;
    wake();
  };
  void followNode(api, options.node, onNode, withoutRepeats(output));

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

/** Logs a repeated message once in five minutes, so that an outage does not fill the log. */
function withoutRepeats(log: Log): Log {
  let last = { message: '', at: 0 };
  return (message) => {
    if (message === last.message && Date.now() - last.at < 5 * MINUTE) return;
    last = { message, at: Date.now() };
    log(message);
  };
}
