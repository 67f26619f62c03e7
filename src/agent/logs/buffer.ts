import { randomBytes } from 'node:crypto';

const NEWLINE = 0x0a;

/** The latest output, addressed by offset since the agent started. It keeps bytes, so no line is too long for it. */
export class LogBuffer {
  readonly epoch = randomBytes(6).toString('hex');
  readonly listeners = new Set<() => void>();
  /** The offset of the next byte to come. */
  end = 0;
  private readonly ring: Buffer;

  constructor(capacity: number) {
    this.ring = Buffer.alloc(capacity);
  }

  /** The offset of the oldest byte that is kept. */
  get start(): number {
    return Math.max(0, this.end - this.ring.length);
  }

  append(chunk: Buffer): void {
    for (let done = 0; done < chunk.length; ) {
      const copied = chunk.copy(this.ring, this.end % this.ring.length, done);
      done += copied;
      this.end += copied;
    }
    for (const listener of this.listeners) listener();
  }

  /** A copy of some of the bytes from `from` up to `to`, which must be kept ones. */
  read(from: number, to: number): Buffer {
    const position = from % this.ring.length;
    return Buffer.from(this.ring.subarray(position, position + to - from));
  }

  /** Where the oldest whole line begins, unless what is kept is all one line. */
  firstLine(): number {
    if (this.start === 0) return 0;
    const next = this.lineFrom(this.start + 1);
    return next < this.end ? next : this.start;
  }

  /** Where the first line begins that does not begin before `from`. */
  lineFrom(from: number): number {
    if (from <= this.start) return this.firstLine();
    let offset = from;
    while (offset < this.end && this.byteAt(offset - 1) !== NEWLINE) offset++;
    return offset;
  }

  /** Where the last `count` lines begin. An unfinished line counts as one. */
  lastLines(count: number): number {
    if (count === 0) return this.end;
    let found = 0;
    for (let offset = this.end - 2; offset >= this.start; offset--) {
      if (this.byteAt(offset) === NEWLINE && ++found === count) return offset + 1;
    }
    return this.firstLine();
  }

  private byteAt(offset: number): number | undefined {
    return this.ring[offset % this.ring.length];
  }
}
