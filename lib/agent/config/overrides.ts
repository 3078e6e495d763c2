import type { KubeletFields } from '../../model/stored/kubelet-annotations.ts';
import { isUnset, leavesOf, sameValue, valueAt } from './fields.ts';
import { pathOfFlag, type Flags } from './flags.ts';

export interface Observed {
  flags: Flags;
  /** All files and flags merged. */
  effective: KubeletFields;
  /** From /configz, where it could be read. */
  running?: KubeletFields;
}

// /configz masks the first, and writes the second in another unit than it was given.
const INCOMPARABLE = ['staticPodURLHeader', 'logging.flushFrequency'];
const MOST_WARNINGS = 10;

const show = (value: unknown): string => JSON.stringify(value).slice(0, 100);
// /configz leaves these out, or shows the default that they stand for.
const isZero = (value: unknown): boolean =>
  isUnset(value) || value === 0 || value === false || sameValue(value, []);

/** A warning for each wanted value that the kubelet does not run with. */
export function overriddenFields(wanted: KubeletFields, { flags, effective, running }: Observed): string[] {
  const warnings = leavesOf(wanted).flatMap((path) => {
    const name = path.join('.');
    const value = valueAt(wanted, path);
    if (INCOMPARABLE.some((prefix) => name.startsWith(prefix))) return [];
    const actual = valueAt(running ?? effective, path);
    if (sameValue(value, actual)) return [];

    const flag = flagBehind(path, flags);
    if (flag) return [`${name} is overridden by the kubelet's flag --${flag}`];
    if (!sameValue(value, valueAt(effective, path))) return [`${name} is overridden by a later drop-in`];
    if (isZero(value)) return [];
    if (actual === undefined) return [`${name} is ignored by this kubelet`];
    return [`${name} is ${show(actual)} in the running kubelet, not ${show(value)}`];
  });
  return warnings.slice(0, MOST_WARNINGS);
}

function flagBehind(path: string[], flags: Flags): string | undefined {
  return [...flags].find(([flag, text]) => {
    // Unlike every other map, gates from the flag merge with those from files.
    if (flag === 'feature-gates') return path[0] === 'featureGates' && text.includes(`${path[1] ?? ''}=`);
    return pathOfFlag(flag).every((key, index) => key === path[index]);
  })?.[0];
}
