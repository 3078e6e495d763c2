import { InvokeCommand, LambdaClient } from '@aws-sdk/client-lambda';
import { CLIENT_CONFIG, tracked } from '../../aws/client-config.ts';
import { sourceSettings, type Config } from '../../model/api/config.ts';
import { isPulled } from '../../model/api/source.ts';
import { messageOf } from '../../util/problem.ts';
import type { Invocation } from '../invocation.ts';

let lambda: LambdaClient | undefined;

/**
 * Stores that a source is to be read, and starts the sweep function, which alone may read it. A bulk edit starts
 * it once: a reading that is under way looks for a request when it ends, and so does each tick.
 */
export async function requestPull(
  source: string,
  config: Config,
  { sources, settings, telemetry, clock }: Invocation,
): Promise<void> {
  if (!isPulled(sourceSettings(config, source))) return;
  const state = await sources.update(source, (present) =>
    present.isRequested ? undefined : { ...present, isRequested: true },
  );
  if (!state || state.busyUntil >= clock.now() || !settings.sweepFunction) return;

  const Payload = JSON.stringify({ pull: [source] });
  await (lambda ??= tracked(new LambdaClient(CLIENT_CONFIG)))
    .send(new InvokeCommand({ FunctionName: settings.sweepFunction, InvocationType: 'Event', Payload }))
    .catch((thrown: unknown) =>
      telemetry.log.warn('the source will be read at the next tick', { source, cause: messageOf(thrown) }),
    );
}
