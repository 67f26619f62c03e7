import { randomFillSync } from 'node:crypto';

const UUID_BYTES = 16;
const DIGITS = Buffer.from('0123456789abcdef');
/** Where each byte's two digits go. */
const PLACES = [0, 2, 4, 6, 9, 11, 14, 16, 19, 21, 24, 26, 28, 30, 32, 34];

const text = Buffer.alloc(36, '-');
const entropy = Buffer.alloc(256 * UUID_BYTES);
let used = entropy.length;

/**
 * A random UUID (RFC 9562, version 4), for the hot path. Node's `randomUUID` gives a string of twenty pieces,
 * which V8 joins anew for each head that it is written in.
 */
export function uuid(): string {
  if (used === entropy.length) {
    randomFillSync(entropy);
    used = 0;
  }
  for (let index = 0; index < UUID_BYTES; index++) {
    const random = entropy[used++] as number;
    const byte = index === 6 ? 0x40 | (random & 0x0f) : index === 8 ? 0x80 | (random & 0x3f) : random;
    const place = PLACES[index] as number;
    text[place] = DIGITS[byte >> 4] as number;
    text[place + 1] = DIGITS[byte & 0x0f] as number;
  }
  return text.toString('latin1');
}
