import * as z from 'zod';

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

const UNITS: Record<string, number> = { ms: 1, s: SECOND, m: MINUTE, h: HOUR };
const PART = /(\d+(?:\.\d+)?)(ms|s|m|h)/g;
const DURATION = /^(0|(\d+(\.\d+)?(ms|s|m|h))+)$/;

/** Milliseconds in a duration such as `30s` or `1h30m`. */
export function milliseconds(duration: string): number {
  const parts = [...duration.matchAll(PART)];
  return parts.reduce((sum, [, amount, unit = '']) => sum + Number(amount) * (UNITS[unit] ?? 0), 0);
}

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
