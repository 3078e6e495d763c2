// Names, addresses and provider ids in one spelling each, so that they can be compared by meaning.
import { orUndefined } from '../../util/problem.ts';

export const isAddress = (text: string): boolean => /^[\d.]+(\/\d+)?$|:/.test(text);

export const canonicalName = (name: string): string => name.trim().toLowerCase().replace(/\.$/, '');

/** Without brackets, zone, prefix length or leading zeros. An IPv4 address inside an IPv6 one is the former. */
export function canonicalAddress(text: string): string {
  const bare = canonicalName(text).replace(/^\[|[\]%/].*$/g, '');
  if (/^\d+(\.\d+){3}$/.test(bare)) return bare.replace(/\b0+(?=\d)/g, '');
  if (!bare.includes(':')) return bare;
  const shortest = orUndefined(() => new URL(`http://[${bare}]`).hostname.slice(1, -1)) ?? bare;
  const mapped = /^::ffff:(\w+):(\w+)$/.exec(shortest)?.slice(1);
  return mapped?.flatMap((half) => [parseInt(half, 16) >> 8, parseInt(half, 16) & 255]).join('.') ?? shortest;
}

/** Ids come in either case, AWS's with or without scheme and zone, and OpenStack's with or without a region. */
export function canonicalProviderId(id: string): string {
  return id
    .trim()
    .toLowerCase()
    .replace(/\/+$/, '')
    .replace(/^(?:aws:\/\/.*\/|aws:\/\/)?(i-\w+)$/, 'aws:///$1')
    .replace(/^openstack:\/\/[^/]*\//, 'openstack:///')
    .replace(/:\/+/, '://');
}
