import process from 'node:process';

/** A thread has an environment of its own. */
export function useEnvironment(env) {
  for (const name of Object.keys(process.env)) delete process.env[name];
  for (const [name, value] of Object.entries(env)) if (value !== undefined) process.env[name] = value;
}
