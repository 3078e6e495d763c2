import { isUtf8 } from 'node:buffer';
import { InputError } from '../../util/problem.ts';

const startsWith = (bytes: Uint8Array, ...mark: number[]): boolean =>
  mark.every((byte, index) => bytes[index] === byte);

function utf16Of(bytes: Uint8Array): string | undefined {
  if (startsWith(bytes, 0xff, 0xfe)) return 'utf-16le';
  if (startsWith(bytes, 0xfe, 0xff)) return 'utf-16be';
  // Without a mark, the zero half of the first character gives the order away.
  if (bytes[0] && bytes[1] === 0) return 'utf-16le';
  return bytes[0] === 0 && bytes[1] ? 'utf-16be' : undefined;
}

function decodeBytes(bytes: Uint8Array): string {
  const utf16 = utf16Of(bytes);
  if (!utf16 && isUtf8(bytes)) return new TextDecoder().decode(bytes);
  if (startsWith(bytes, 0xef, 0xbb, 0xbf))
    throw new InputError('is marked as UTF-8, but is damaged or cut short');
  // Unless it streams, Node 20 reads Windows-1252 as Latin-1, which loses "€" and curly quotes.
  if (!utf16) return new TextDecoder('windows-1252').decode(bytes, { stream: true });
  try {
    return new TextDecoder(utf16, { fatal: true }).decode(bytes);
  } catch {
    throw new InputError('looks like UTF-16, but is damaged or cut short');
  }
}

/** Text from UTF-8, UTF-16 or Windows-1252, without a byte-order mark. Errors read on from a file's name. */
export function decodeText(bytes: Uint8Array): string {
  if (startsWith(bytes, 0x50, 0x4b, 3, 4) || startsWith(bytes, 0xd0, 0xcf, 0x11, 0xe0)) {
    throw new InputError('is a workbook or an archive; save it as CSV');
  }
  if (startsWith(bytes, 0x1f, 0x8b)) throw new InputError('is compressed; unpack it with gunzip');
  const text = decodeBytes(bytes);
  const nul = text.indexOf('\0');
  if (nul < 0) return text;
  const line = text.slice(0, nul).split('\n').length;
  throw new InputError(`has a NUL character on line ${line}; expected text in UTF-8, UTF-16 or Windows-1252`);
}
