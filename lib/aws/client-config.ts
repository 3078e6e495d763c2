import { SECOND } from '../util/duration.ts';

/** The SDK has no deadlines of its own, and one hung request would use up a whole invocation. */
export const CLIENT_CONFIG = {
  maxAttempts: 5,
  requestHandler: { connectionTimeout: 5 * SECOND, requestTimeout: 10 * SECOND, throwOnRequestTimeout: true },
};
