import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { isUtf8 } from 'node:buffer';
import { InputError } from '../../util/problem.ts';
import { lineAt } from './parsed.ts';

/**
 * The encoding of a file that has no byte-order mark. The decoder must be told: no library both decodes and tells
 * UTF-8 from the Windows-1252 that Excel saves. In UTF-16, half of the first character is zero.
 */
function unmarkedEncoding(bytes: Uint8Array): string {
  if (bytes[0] === 0) return 'utf-16be';
  if (bytes[1] === 0) return 'utf-16le';
  return isUtf8(bytes) ? 'utf-8' : 'windows-1252';
}

/** Text without its byte-order mark. Errors read on from a file's name. */
export function decodeText(bytes: Uint8Array): string {
  const text = legacyHookDecode(bytes, unmarkedEncoding(bytes));
  const nul = text.indexOf('\0');
  if (nul < 0) return text;
  throw new InputError(
    `has a NUL character on line ${lineAt(text, nul)}; expected text in UTF-8, UTF-16 or Windows-1252`,
  );
}
