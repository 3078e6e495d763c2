import type { IncomingMessage } from 'node:http';
import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import * as z from 'zod';
import type { Policy } from '../model/api/policy.ts';
import { SECOND, formatDuration, milliseconds } from '../util/duration.ts';
import { track } from '../util/in-flight.ts';
import { messageOf } from '../util/problem.ts';
import { readAnswer, statusMessage, type Answer } from './answer.ts';
import { Connection, type Exchange } from './connection.ts';
import type { Credentials, Endpoint } from './endpoint.ts';
import { ClusterError, RequestError, hasStatus } from './errors.ts';
import { Throttle } from './throttle.ts';

export interface ApiRequest {
  method?: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  path: string;
  query?: Record<string, string>;
  /** Sent as JSON; with PATCH, as a merge patch unless `contentType` says otherwise. */
  body?: unknown;
  contentType?: string;
  accept?: string;
  /** Hands a 429 or 500 to the caller: the Eviction API uses them to speak of disruption budgets. */
  concernsOneObject?: boolean;
}

interface ListOptions {
  accept?: string;
  /** Cuts from a page's text what the schema does not read. */
  shorten?: (page: string) => string;
}

const ATTEMPTS = 4;
const PAGE_SIZE = 500;
const RBAC_DENIAL = /is forbidden: User ".*" cannot \w+ resource|^forbidden: User/;
const TLS_FAILURE = /CERT|SSL|TLS|SIGNATURE|EPROTO/;

export const METADATA_ONLY = 'application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json';

export const METADATA_LIST = METADATA_ONLY.replace('Metadata', 'MetadataList');

const pageSchema = z.object({
  metadata: z.object({ continue: z.string().optional() }),
  items: z.array(z.unknown()).nullable(),
});

/** One cluster's API, with deadlines, retries, paging and pacing. */
export class KubeApi {
  readonly cluster: string;
  readonly throttle = new Throttle({ concurrency: 16 });
  timeout = 15 * SECOND;
  readonly #connection: Connection;

  constructor(cluster: string, endpoint: Endpoint) {
    this.cluster = cluster;
    this.#connection = new Connection(endpoint);
  }

  configure({ timeout, ...limits }: Policy['api']): this {
    this.throttle.limits = limits;
    this.#connection.limitTo(limits.concurrency);
    this.timeout = milliseconds(timeout);
    return this;
  }

  async request<T>(request: ApiRequest, schema: z.ZodType<T>): Promise<T> {
    return this.#parse(await track(this.#fetch(request)), schema);
  }

  /** For an answer that may never be looked at. */
  async requestLazily<T>(request: ApiRequest, schema: z.ZodType<T>): Promise<() => T> {
    const text = await track(this.#fetch(request));
    return () => this.#parse(text, schema);
  }

  /** Repeating is safe: our writes carry a resourceVersion or a fixed name. */
  async #fetch(request: ApiRequest): Promise<string> {
    for (let attempt = 1; ; attempt++) {
      const answer = await this.throttle.run(() => this.#exchange(request)).catch(asClusterError);
      if (!(answer instanceof ClusterError) && answer.status < 300) return answer.text;

      const failure =
        answer instanceof ClusterError ? answer : this.#refusal(answer, request.concernsOneObject);
      if (!(failure instanceof ClusterError) || !isWorthRepeating(failure, attempt)) throw failure;
      if (failure.fault === 'throttled' && 'retryAfter' in answer) this.throttle.slowDown(answer.retryAfter);
      else await sleep((attempt - 1) * 200 * (1 + Math.random()));
    }
  }

  /** Every item of one consistent listing, or an error; never a part. */
  async list<T>(
    path: string,
    itemSchema: z.ZodType<T>,
    query: Record<string, string> = {},
    { accept, shorten }: ListOptions = {},
  ): Promise<T[]> {
    for (let attempt = 1; ; attempt++) {
      try {
        return await track(this.#listOnce({ path, query, accept }, itemSchema, shorten));
      } catch (thrown) {
        // A 410 means that the continue token expired, and the listing must start again.
        if (hasStatus(thrown, 410) && attempt < ATTEMPTS) continue;
        if (!(thrown instanceof RequestError)) throw thrown;
        throw new ClusterError(this.cluster, 'server', `listing ${path} failed: ${thrown.message}`);
      }
    }
  }

  async #listOnce<T>(
    request: ApiRequest,
    itemSchema: z.ZodType<T>,
    shorten = (page: string) => page,
  ): Promise<T[]> {
    const schema = pageSchema.extend({ items: z.array(itemSchema).nullable() });
    const fetchPage = (token?: string): Promise<string> =>
      this.#fetch({
        ...request,
        query: { ...request.query, limit: String(PAGE_SIZE), ...(token && { continue: token }) },
      });
    const items: T[] = [];
    for (let next = fetchPage(); ;) {
      const text = await next;
      // The token stands before the items, so the server can make the next page while we parse this one.
      const guess = /"continue":"([\w=+/-]+)"/.exec(text.slice(0, 2000))?.[1];
      const early = guess === undefined ? undefined : track(fetchPage(guess));
      early?.catch(() => undefined);
      await setImmediate();

      const { metadata, items: some } = this.#parse(shorten(text), schema);
      items.push(...(some ?? []));
      if (!metadata.continue) return items;
      next = early && metadata.continue === guess ? early : fetchPage(metadata.continue);
    }
  }

  /** An open response, for a watch. The caller's signal is its only deadline. */
  async stream(request: ApiRequest, signal: AbortSignal): Promise<IncomingMessage> {
    const credentials = await this.#credentials();
    const open = async (): Promise<IncomingMessage> => {
      signal.throwIfAborted();
      const { response, cancel } = this.#send(request, credentials);
      const forget = (): void => signal.removeEventListener('abort', cancel);
      signal.addEventListener('abort', cancel);
      response.then((opened) => opened.once('close', forget), forget);
      return response;
    };
    const response = await open().catch((thrown: unknown) => {
      throw this.#networkFailure(thrown, false);
    });
    if (response.statusCode === 200) return response;
    throw this.#refusal(await readAnswer(response));
  }

  close(): void {
    this.#connection.close();
  }

  async #credentials(): Promise<Credentials> {
    try {
      return await this.#connection.credentials();
    } catch (thrown) {
      this.#connection.forgetCredentials();
      throw new ClusterError(this.cluster, 'credentials', `no credentials: ${messageOf(thrown)}`);
    }
  }

  async #exchange(request: ApiRequest): Promise<Answer> {
    const credentials = await this.#credentials();
    let hasTimedOut = false;
    let timer: NodeJS.Timeout | undefined;
    try {
      const { response, cancel } = this.#send(request, credentials);
      timer = setTimeout(() => {
        hasTimedOut = true;
        cancel();
      }, this.timeout);
      return await readAnswer(await response);
    } catch (thrown) {
      throw this.#networkFailure(thrown, hasTimedOut);
    } finally {
      clearTimeout(timer);
    }
  }

  #send(request: ApiRequest, credentials: Credentials): Exchange {
    const { method = 'GET', query, accept = 'application/json' } = request;
    const headers: Record<string, string> = { accept, 'user-agent': 'nodesync' };
    if (query?.limit) headers['accept-encoding'] = 'gzip';
    const body = request.body === undefined ? undefined : JSON.stringify(request.body);
    if (body !== undefined) {
      const usualType = method === 'PATCH' ? 'application/merge-patch+json' : 'application/json';
      headers['content-type'] = request.contentType ?? usualType;
      headers['content-length'] = String(Buffer.byteLength(body));
    }
    const path = query ? `${request.path}?${new URLSearchParams(query).toString()}` : request.path;
    return this.#connection.send({ method, path, headers, body }, credentials);
  }

  #parse<T>(text: string, schema: z.ZodType<T>): T {
    try {
      return schema.parse(JSON.parse(text));
    } catch {
      throw new ClusterError(this.cluster, 'server', 'the answer is not from a Kubernetes API server');
    }
  }

  #networkFailure(thrown: unknown, timedOut: boolean): ClusterError {
    if (timedOut) {
      return new ClusterError(this.cluster, 'timeout', `no answer within ${formatDuration(this.timeout)}`);
    }
    const isTls = TLS_FAILURE.test((thrown as NodeJS.ErrnoException).code ?? '');
    const [fault, what] = isTls
      ? (['tls', 'TLS failed'] as const)
      : (['unreachable', 'cannot connect'] as const);
    return new ClusterError(this.cluster, fault, `${what}: ${messageOf(thrown)}`);
  }

  #refusal({ status, text }: Answer, concernsOneObject = false): ClusterError | RequestError {
    const message = statusMessage(text);
    if (status === 401) {
      this.#connection.forgetCredentials();
      return new ClusterError(this.cluster, 'unauthorized', 'the credentials were refused (401)');
    }
    // Any other 403 comes from admission, and concerns one object.
    if (status === 403 && RBAC_DENIAL.test(message))
      return new ClusterError(this.cluster, 'forbidden', message);
    if (concernsOneObject) return new RequestError(status, message);
    if (status === 429) return new ClusterError(this.cluster, 'throttled', 'too many requests (429)');
    if (status >= 500) return new ClusterError(this.cluster, 'server', `${message} (${status})`);
    return new RequestError(status, message);
  }
}

function asClusterError(thrown: unknown): ClusterError {
  if (thrown instanceof ClusterError) return thrown;
  throw thrown;
}

function isWorthRepeating({ fault }: ClusterError, attempt: number): boolean {
  if (fault === 'unauthorized') return attempt === 1;
  return ['unreachable', 'throttled', 'server'].includes(fault) && attempt < ATTEMPTS;
}
