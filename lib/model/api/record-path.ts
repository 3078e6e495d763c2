// Paths into foreign JSON or YAML, as a Source's `records` and `fields` write them.

/** The step that takes every item of a list, or every value of a map. */
export const EVERY = '*';

const STEP = /\.([^.[\]"']+)|\.?\[(?:"([^"]*)"|'([^']*)'|(\d+)|\*?)\]/gy;

/** `spec.hosts`, `labels["example.com/rack"]`, `nics[0].ip`, or `.` for the top. Undefined if it is none of those. */
export function stepsOf(path: string): string[] | undefined {
  const bare = path.replace(/^\$?\.?/, '');
  const text = bare && `.${bare}`;
  const steps = [...text.matchAll(STEP)];
  if (steps.reduce((length, [step]) => length + step.length, 0) < text.length) return undefined;
  return steps.map(([, name, double, single, index]) => name ?? double ?? single ?? index ?? EVERY);
}

/** The steps of a path that starts at `record`. */
export function recordSteps(path: string): string[] | undefined {
  return /^record($|[.[])/.test(path) ? stepsOf(path.slice('record'.length)) : undefined;
}

export function writePath(steps: string[]): string {
  const written = steps.map((step) =>
    /^([\w-]+|\*)$/.test(step) ? `.${step}` : `[${JSON.stringify(step)}]`,
  );
  return written.join('');
}
