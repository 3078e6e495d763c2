import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { chardet } from 'jschardet';
import { InputError } from '../../util/problem.ts';

const includeEncodings = ['ascii', 'utf-8', 'utf-16-le', 'utf-16-be', 'cp1252'];

/** Text from UTF-8, UTF-16 or Windows-1252, without a byte-order mark. Errors read on from a file's name. */
export function decodeText(bytes: Uint8Array): string {
  const { encoding } = chardet.detect(bytes, { includeEncodings, maxBytes: bytes.length + 1 });
  // The decoder spells it "utf-16le".
  const text = legacyHookDecode(bytes, encoding?.replace('16-', '16'));
  const nul = text.indexOf('\0');
  if (nul < 0) return text;
  const line = text.slice(0, nul).split('\n').length;
  throw new InputError(`has a NUL character on line ${line}; expected text in UTF-8, UTF-16 or Windows-1252`);
}
