import * as z from 'zod';

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

const UNITS: Record<string, number> = { ns: 1e-6, us: 1e-3, µs: 1e-3, ms: 1, s: SECOND, m: MINUTE, h: HOUR };
const PART = /(\d+(?:\.\d*)?|\.\d+)(ns|us|µs|ms|s|m|h)/g;
const GO_DURATION = new RegExp(`^(0|(${PART.source})+)$`);
/** Our own settings take no unit below a millisecond. */
const DURATION = /^(0|(\d+(\.\d+)?(ms|s|m|h))+)$/;

/** Milliseconds in a duration such as `30s` or `1h30m`. */
export function milliseconds(duration: string): number {
  const parts = [...duration.matchAll(PART)];
  return parts.reduce((sum, [, amount, unit = '']) => sum + Number(amount) * (UNITS[unit] ?? 0), 0);
}

/** Milliseconds, or undefined for text that Go does not read as a duration. */
export const parseGoDuration = (text: string): number | undefined =>
  GO_DURATION.test(text) ? milliseconds(text) : undefined;

const EXPECTED = 'expected a duration such as 30s, 5m or 1h30m';
export const durationSchema = z.string(EXPECTED).regex(DURATION, EXPECTED);

/** The largest whole unit: `45s`, `12m`, `3h`, `20d`. */
export function formatDuration(ms: number): string {
  if (ms >= 2 * DAY) return `${Math.floor(ms / DAY)}d`;
  if (ms >= 2 * HOUR) return `${Math.floor(ms / HOUR)}h`;
  if (ms >= 2 * MINUTE) return `${Math.floor(ms / MINUTE)}m`;
  return `${Math.max(0, Math.round(ms / SECOND))}s`;
}

export const isoTime = (ms: number): string => new Date(ms).toISOString().replace(/\.\d+Z$/, 'Z');
