// What is not pinned: times, random ids, counts of passes, versions, and sentences for people.
import { withoutTime } from './times.ts';

const UUID = /[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/g;

const SENTENCES = /^(cause|message|change|detail|error|blocked|rolloutBlocked|waitingFor|nextWaveWaitsFor)$/;
const SCHEDULING = /^(requests?|answered|checkRequest|takeOverRequest|dueAt|followUpsUntil|hops)$/;

/** Only a machine's copies are ordered by their sequence numbers. The others count writes. */
const ORDERED = /^(source|members|pending)#/;

function isFree(key, value, holder) {
  if (SCHEDULING.test(key)) return typeof value === 'number';
  if (key === 'seq') return !ORDERED.test(holder.pk);
  if (typeof value !== 'string') return false;
  // A change's reason names its rule, and that of a cluster's condition is a code.
  if (key === 'reason') return !('action' in holder || 'since' in holder);
  // A pointer's id, and the agent's answers to it.
  if (key === 'id')
    return 'soakSeconds' in holder || /^(applied|failed|soaking|needs-drain)$/.test(holder.state);
  return key === 'version' || SENTENCES.test(key);
}

/** Replaces what is not pinned by its type. Compact JSON within text is opened, so that it may gain fields too. */
export function blur(value) {
  if (typeof value === 'string' && /^\[?\{"/.test(value)) return blur(JSON.parse(value));
  if (Array.isArray(value)) return value.map(blur);
  if (typeof value !== 'object' || value === null)
    return withoutTime(typeof value === 'string' ? value.replace(UUID, '<id>') : value);
  return Object.fromEntries(
    Object.entries(value).map(([key, one]) => [key, isFree(key, one, value) ? `<${typeof one}>` : blur(one)]),
  );
}
