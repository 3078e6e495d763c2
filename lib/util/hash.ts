import { hash } from 'node:crypto';

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** Orders by code unit, so that no result depends on the locale. */
export function compareText(a: string, b: string): number {
  return a < b ? -1 : Number(a > b);
}

/** JSON with sorted keys: equal values give equal text. */
export function canonicalJson(value: unknown, indent?: number): string {
  const sorted = (_key: string, item: unknown): unknown =>
    isRecord(item) ? Object.fromEntries(Object.entries(item).sort(([a], [b]) => compareText(a, b))) : item;
  return JSON.stringify(value, sorted, indent);
}

export function hashText(text: string, length = 16): string {
  return hash('sha256', text).slice(0, length);
}

export function hashValue(value: unknown, length?: number): string {
  return hashText(canonicalJson(value), length);
}
