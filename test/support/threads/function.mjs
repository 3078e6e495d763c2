// Runs in a thread that serves one deployment after another. For each it runs the function's own module again, which
// makes the clients, stores and caches. The rest of the bundle stays loaded.
import { useEnvironment } from './environment.mjs';

let current;

export async function handler({ env, request: { deployment, program, event } }, context) {
  if (current?.deployment !== deployment) {
    useEnvironment(env);
    current = { deployment, handler: (await import(program)).default() };
  }
  return current.handler(event, context);
}
