import { WEEKDAYS, type MaintenanceWindow } from '../../model/api/policy.ts';
import { MINUTE, milliseconds } from '../../util/duration.ts';

const DAY = 24 * 60;
const WEEK = 7 * DAY;

/** Without windows, any time will do. Windows follow the wall clock of their time zone. */
export function isInWindow(windows: MaintenanceWindow[] | undefined, now: number): boolean {
  return windows?.some((window) => isOpen(window, now)) ?? true;
}

function isOpen(
  { days = [...WEEKDAYS], start, duration, timeZone }: MaintenanceWindow,
  now: number,
): boolean {
  const present = minuteOfWeek(now, timeZone);
  const opens = Number(start.slice(0, 2)) * 60 + Number(start.slice(3));
  const minutesSince = (day: number): number => (present - (day * DAY + opens) + WEEK) % WEEK;
  return days.some((day) => minutesSince(WEEKDAYS.indexOf(day)) < milliseconds(duration) / MINUTE);
}

/** NaN for a time zone that this runtime does not know, which keeps the window shut. */
function minuteOfWeek(now: number, timeZone: string): number {
  try {
    const options = {
      timeZone,
      weekday: 'short',
      hour: 'numeric',
      minute: 'numeric',
      hourCycle: 'h23',
    } as const;
    const parts = new Intl.DateTimeFormat('en-US', options).formatToParts(now);
    const part = (wanted: string): string | undefined => parts.find(({ type }) => type === wanted)?.value;
    const day = WEEKDAYS.findIndex((name) => name === part('weekday'));
    return day * DAY + Number(part('hour')) * 60 + Number(part('minute'));
  } catch {
    return NaN;
  }
}
