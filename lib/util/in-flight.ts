// When one branch of a `Promise.all` fails, the others go on. Lambda would freeze them with the process and thaw
// them in a later invocation, where they would write from an old view and outside their cluster's lock.
// So every request, and every pause before a retry, is counted here, and a function waits for them all.

const inFlight = new Set<Promise<unknown>>();

export function track<T>(work: Promise<T>): Promise<T> {
  const forget = (): boolean => inFlight.delete(ended);
  const ended: Promise<unknown> = work.then(forget, forget);
  inFlight.add(ended);
  return work;
}

/** Resolves when nothing is in flight, and nothing that has just ended has started more. */
export async function untilIdle(): Promise<void> {
  do {
    await Promise.all(inFlight);
    await new Promise((resolve) => setImmediate(resolve));
  } while (inFlight.size > 0);
}
