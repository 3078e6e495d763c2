import type { ClusterFault } from '../model/stored/status.ts';

/** The cluster as a whole cannot be worked on for now. */
export class ClusterError extends Error {
  override readonly name = 'ClusterError';
  readonly cluster: string;
  readonly fault: ClusterFault;

  constructor(cluster: string, fault: ClusterFault, cause: string) {
    super(`cluster ${cluster}: ${cause}`);
    this.cluster = cluster;
    this.fault = fault;
  }
}

/** The API server is well, and refused one request: not found, a conflict, an admission policy. */
export class RequestError extends Error {
  override readonly name = 'RequestError';
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

export const hasStatus = (thrown: unknown, ...statuses: number[]): thrown is RequestError =>
  thrown instanceof RequestError && statuses.includes(thrown.status);

/** Turns the given refusals into undefined: `await api.request(...).catch(ignoring(404))`. */
export function ignoring(...statuses: number[]): (thrown: unknown) => undefined {
  return (thrown) => {
    if (hasStatus(thrown, ...statuses)) return undefined;
    throw thrown;
  };
}

/** Returns the error of a request that the cluster refuses for good, such as one that RBAC denies. Throws any other. */
export function asRefusal(thrown: unknown): Error {
  if (thrown instanceof RequestError || (thrown instanceof ClusterError && thrown.fault === 'forbidden'))
    return thrown;
  throw thrown;
}
