// The notations that Kubernetes uses for amounts: quantities, percentages and CPU lists.

const QUANTITY = /^([+-]?(?:\d+(?:\.\d*)?|\.\d+))(?:([KMGTPE]i|[numkMGTPE])|[eE]([+-]?\d+))?$/;
const DECIMAL_EXPONENTS: Record<string, number> = {
  n: -9,
  u: -6,
  m: -3,
  k: 3,
  M: 6,
  G: 9,
  T: 12,
  P: 15,
  E: 18,
};

/** `500m` is 0.5 and `1Ki` is 1024. */
export function parseQuantity(text: string): number | undefined {
  const [, digits, suffix = '', exponent] = QUANTITY.exec(text) ?? [];
  if (digits === undefined) return undefined;
  const amount = suffix.endsWith('i')
    ? Number(digits) * 1024 ** ('KMGTPE'.indexOf(suffix.charAt(0)) + 1)
    : Number(`${digits}e${exponent ?? DECIMAL_EXPONENTS[suffix] ?? 0}`);
  return Number.isFinite(amount) ? amount : undefined;
}

/** `7.5%` is 7.5. */
export function parsePercent(text: string): number | undefined {
  return /^(\d+(\.\d*)?|\.\d+)%$/.test(text) ? Number(text.slice(0, -1)) : undefined;
}

/** The highest CPU in a list such as `0-3,8`. */
export function highestCpu(list: string): number | undefined {
  if (!/^\d+(-\d+)?(,\d+(-\d+)?)*$/.test(list)) return undefined;
  const ranges = list.split(',').map((range) => range.split('-').map(Number));
  return ranges.every(([first = 0, last = first]) => first <= last) ? Math.max(...ranges.flat()) : undefined;
}
