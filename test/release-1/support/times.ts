// Finds the times in JSON by their form, wherever they are: in keys, values and JSON within JSON.

const ISO = /\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z/g;
const EPOCH = /(?<=[:,[])[1-9](\d{15}|\d{12}|\d{9})(?=[,}\]])/g;
const PER_SECOND = { 10: 1, 13: 1e3, 16: 1e6 };

/** The same data as if it had been written just now, so that no approval, import or pointer has run out. */
export function movedToNow(value, capturedAt) {
  const seconds = Math.floor((Date.now() - capturedAt) / 1000);
  const text = JSON.stringify(value)
    .replace(EPOCH, (time) => Number(time) + seconds * PER_SECOND[time.length])
    .replace(ISO, (time, fraction = '') =>
      new Date(Date.parse(time) + seconds * 1000).toISOString().replace(/\.\d+/, fraction),
    );
  return JSON.parse(text);
}

/** Keeps only each time's form, so that seconds cannot turn into milliseconds unnoticed. */
export function withoutTime(value) {
  if (typeof value === 'string') return value.replace(ISO, '<time>');
  return typeof value === 'number' && value > 1e9 ? `<time of ${String(value).length} digits>` : value;
}
