import type { Readable } from 'node:stream';
import * as z from 'zod';
import type { ApiRequest, KubeApi } from './api.ts';
import { RequestError } from './errors.ts';

const eventSchema = z.object({ type: z.string(), object: z.unknown() });
const statusSchema = z.object({ code: z.number().default(500), message: z.string() });

export type WatchEvent = z.infer<typeof eventSchema>;

/**
 * Opens a watch, which yields its events as they come in, several at a time. An error inside the stream, such as
 * the 410 of a resourceVersion that has expired, is thrown as a RequestError. The signal ends it quietly.
 */
export async function openWatch(
  api: KubeApi,
  { query, ...request }: ApiRequest,
  signal: AbortSignal,
): Promise<AsyncIterable<WatchEvent[]>> {
  const input = await api.stream(
    { ...request, query: { ...query, watch: 'true', allowWatchBookmarks: 'true' } },
    signal,
  );
  return eventsOf(input, signal);
}

/** Unlike readline, this turns a broken connection into a rejection at every point. */
async function* eventsOf(input: Readable, signal: AbortSignal): AsyncGenerator<WatchEvent[]> {
  let rest = '';
  try {
    for await (const chunk of input.setEncoding('utf8')) {
      const lines = (rest + String(chunk)).split('\n');
      rest = lines.pop() ?? '';
      const events = lines.map((line) => eventSchema.parse(JSON.parse(line)));
      const failure = events.find(({ type }) => type === 'ERROR');
      yield events.filter((event) => event !== failure);
      if (!failure) continue;
      const { code, message } = statusSchema.parse(failure.object);
      throw new RequestError(code, message);
    }
  } catch (thrown) {
    if (!signal.aborted) throw thrown;
  }
}
