import { isUtf8 } from 'node:buffer';
import { z } from 'zod';

/** The most of a workload's text in one result. */
export const MAX_BYTES = 32 * 1024;

export const encoding = z.enum(['utf8', 'base64']).default('utf8');
export type Encoding = z.output<typeof encoding>;

/** How many bytes fill a result. */
export function roomFor(wanted: Encoding): number {
  return wanted === 'base64' ? (MAX_BYTES / 4) * 3 : MAX_BYTES;
}

/** Keeps the last bytes of a stream, and counts the others. */
export class Tail {
  bytes = Buffer.alloc(0);
  cutBytes = 0;

  constructor(private readonly maxBytes = MAX_BYTES) {}

  add(chunk: Buffer | string): void {
    const all = Buffer.concat([this.bytes, typeof chunk === 'string' ? Buffer.from(chunk) : chunk]);
    this.bytes = all.subarray(-this.maxBytes);
    this.cutBytes += all.length - this.bytes.length;
  }
}

/** Bytes, and how many before them are left out. */
export type End = Readonly<{ bytes: Buffer; cutBytes: number }>;

/** The end of a command's output or of a log. One stray byte must not hide the error around it. */
export function showOutput(end: End): { notes: (string | false)[]; body: string } {
  const { bytes, cutBytes } = fromWholeCharacter(end);
  const body = bytes.toString();
  const replaced = 'Each \ufffd stands for bytes that are not UTF-8.';
  return { notes: [cutNote(cutBytes), body.includes('\ufffd') && replaced], body };
}

export function cutNote(cutBytes: number): string | false {
  return cutBytes > 0 && `The first ${cutBytes} bytes were cut.`;
}

/** Less the rest of a character whose first byte was cut. */
export function fromWholeCharacter({ bytes, cutBytes }: End): End {
  let start = 0;
  while (cutBytes > 0 && start < 3 && isContinuation(bytes[start])) start++;
  return { bytes: bytes.subarray(start), cutBytes: cutBytes + start };
}

/** Less a last character whose other bytes are still to come. */
export function toWholeCharacter(bytes: Buffer): Buffer {
  let start = bytes.length - 1;
  while (start > bytes.length - 4 && isContinuation(bytes[start])) start--;
  // A first byte begins with as many ones as its character has bytes.
  const length = Math.clz32(~((bytes[start] ?? 0) << 24));
  return length >= 2 && length <= 4 && start + length > bytes.length ? bytes.subarray(0, start) : bytes;
}

function isContinuation(byte = 0): boolean {
  return byte >> 6 === 0b10;
}

/** NUL is valid UTF-8, but it marks UTF-16 and most binary formats. */
export function isText(bytes: Buffer): boolean {
  return isUtf8(bytes) && !bytes.includes(0);
}
