/** Something wrong with one machine or node. It is reported, and the rest of the work goes on. */
export interface Problem {
  severity: 'error' | 'warning';
  code: string;
  message: string;
}

export const error = (code: string, message: string): Problem => ({ severity: 'error', code, message });
export const warning = (code: string, message: string): Problem => ({ severity: 'warning', code, message });
export const isError = (problem: Problem): boolean => problem.severity === 'error';

/** Input that stops a command before it changes anything. The message is written for the user. */
export class InputError extends Error {
  override readonly name = 'InputError';
}

export function messageOf(thrown: unknown): string {
  if (thrown instanceof AggregateError && !thrown.message) return messageOf(thrown.errors[0]);
  return thrown instanceof Error ? thrown.message : String(thrown);
}

/** The result, or undefined if it throws. */
export function orUndefined<T>(attempt: () => T): T | undefined {
  try {
    return attempt();
  } catch {
    return undefined;
  }
}

/** Runs code that may create a great many errors, whose stack traces would cost more than all its other work. */
export function withoutStackTraces<T>(run: () => T): T {
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0;
  try {
    return run();
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
  }
}
