import { SECOND } from '../util/duration.ts';
import { track } from '../util/in-flight.ts';
import { getOrAdd } from '../util/lists.ts';

/** The SDK has no deadlines of its own, and one hung request would use up a whole invocation. */
export const CLIENT_CONFIG = {
  maxAttempts: 5,
  requestHandler: { connectionTimeout: 5 * SECOND, requestTimeout: 10 * SECOND, throwOnRequestTimeout: true },
};

interface Client {
  send: (...args: never[]) => Promise<unknown>;
}

/** Makes a function wait for this client's requests, retries included, before its invocation ends. */
export function tracked<T extends Client>(client: T): T {
  const send = client.send.bind(client);
  return Object.assign(client, { send: (...args: never[]) => track(send(...args)) });
}

/** Undefined for a plain name, which is in our own region and account. */
export function placeOf(nameOrArn: string): { region?: string; account?: string } {
  const [, , , region, account] = nameOrArn.startsWith('arn:') ? nameOrArn.split(':') : [];
  return { region, account };
}

/** A service knows a resource only in that resource's region, so this keeps one client for each region. */
export function regional<T extends Client>(create: (region?: string) => T): (nameOrArn?: string) => T {
  const clients = new Map<string | undefined, T>();
  return (nameOrArn = '') => {
    const { region } = placeOf(nameOrArn);
    return getOrAdd(clients, region, () => tracked(create(region)));
  };
}

/** Each service has its own name for a refusal by IAM. */
export const isDenied = (thrown: unknown): boolean =>
  thrown instanceof Error && /^(AccessDenied|UnauthorizedOperation|AuthorizationError)/.test(thrown.name);

/** Turns a service's "not found" into undefined: `await client.send(...).catch(absentAs(NotFound))`. */
export function absentAs(Absent: abstract new (...args: never[]) => Error): (thrown: unknown) => undefined {
  return (thrown) => {
    if (thrown instanceof Absent) return undefined;
    throw thrown;
  };
}
