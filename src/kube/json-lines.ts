import type { Turns } from '../contract/collection.js';
import { jsonIn } from '../contract/dot-path.js';
import { atMost } from '../support/deadline.js';
import { yieldIfDue } from '../support/time-slice.js';

/** JSON's escapes can make an object six times the size that etcd holds, which is 1.5 MiB by default. */
export const MAX_DOCUMENT_BYTES = 64 * 1024 * 1024;
const SMALL_BYTES = 16 * 1024;
/** A connection that stalls in a document must not hold up the others. */
const MAX_TURN_MS = 250;
const SLICE_MS = 2;
const NEWLINE = 10;

export class DocumentTooLarge extends Error {}

/**
 * The JSON on each line, or undefined for a line that is none. It reads nothing ahead.
 * A large one waits for one of `turns`, so that many streams do not hold theirs in memory together.
 */
export async function* documentsIn(stream: AsyncIterable<Buffer>, turns?: Turns): AsyncGenerator<unknown> {
  const chunks = stream[Symbol.asyncIterator]();
  const line = new Line(chunks);
  try {
    while (!line.isLast) {
      let isWhole = await line.readUpTo(turns ? SMALL_BYTES : MAX_DOCUMENT_BYTES);
      if (!isWhole && turns) isWhole = await inTurn(turns, () => line.readUpTo(MAX_DOCUMENT_BYTES));
      if (!isWhole) throw new DocumentTooLarge();
      if (line.bytes > 0 || !line.isLast) yield jsonIn(line.take());
    }
  } finally {
    await chunks.return?.();
  }
}

async function inTurn(turns: Turns, read: () => Promise<boolean>): Promise<boolean> {
  const { reading } = await turns.run(async () => {
    await yieldIfDue(SLICE_MS);
    const reading = read();
    await atMost(MAX_TURN_MS, reading);
    return { reading };
  });
  return reading;
}

class Line {
  bytes = 0;
  isLast = false;
  private parts: Buffer[] = [];
  private unread: Buffer | undefined;

  constructor(private readonly chunks: AsyncIterator<Buffer, undefined>) {}

  /** Whether its end has come. If not, it can be asked to read on. */
  async readUpTo(maxBytes: number): Promise<boolean> {
    while (this.bytes <= maxBytes) {
      const chunk = this.unread ?? (await this.chunks.next()).value;
      this.isLast = !chunk;
      if (!chunk) return true;
      const end = chunk.indexOf(NEWLINE);
      const part = end < 0 ? chunk : chunk.subarray(0, end);
      this.unread = end < 0 || end + 1 === chunk.length ? undefined : chunk.subarray(end + 1);
      this.parts.push(part);
      this.bytes += part.length;
      if (end >= 0) return true;
    }
    return false;
  }

  take(): string {
    const text = Buffer.concat(this.parts).toString();
    this.parts = [];
    this.bytes = 0;
    return text;
  }
}
