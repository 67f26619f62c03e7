// A Pod's log has no cursor. It can be read again, with a timestamp before each line.
// `sinceTime` would lose lines when a node's clock is set back, so a read starts at the top or some lines from the end.

const TIMESTAMP = /^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?(Z|[-+]\d\d:\d\d) /;
const PART_OF_TIMESTAMP = /^[-+:.\dTZ]+$/;
const MAX_TIMESTAMP_BYTES = 36;
const NEWLINE = 0x0a;
const NOTHING = Buffer.alloc(0);
const SECOND = 1_000_000_000n;
/** Stdout and stderr are stamped apart, so lines of one time need not be next to each other. */
const MAX_DISORDER = 10n * SECOND;
const MAX_COUNTED_TIMES = 4096;

/** Its time in nanoseconds, and its place among the lines of that same time. Every read gives a line the same. */
interface Line {
  readonly time: bigint;
  readonly nth: number;
}

/** `line` is set where one starts. Text with no timestamp, such as a kubelet's error, counts as more of the line before. */
export interface Piece {
  readonly line: Line | undefined;
  readonly text: Buffer;
}

/** Takes the timestamps off one answer. It holds back no more than a timestamp, however long a line is. */
export class Splitter {
  private held: Buffer = NOTHING;
  private isAtStart = true;
  private counts = new Map<bigint, number>();
  private olderCounts = new Map<bigint, number>();

  *split(chunk: Buffer): Generator<Piece> {
    let rest = this.held.length > 0 ? Buffer.concat([this.held, chunk]) : chunk;
    this.held = NOTHING;
    while (rest.length > 0) {
      const start = this.isAtStart ? rest.toString('latin1', 0, MAX_TIMESTAMP_BYTES) : '';
      if (start.length < MAX_TIMESTAMP_BYTES && PART_OF_TIMESTAMP.test(start)) {
        this.held = rest;
        return;
      }
      const [stamp = '', seconds, fraction = '', zone] = TIMESTAMP.exec(start) ?? [];
      const ms = stamp ? Date.parse(`${seconds}${zone}`) : Number.NaN;
      const line = Number.isNaN(ms)
        ? undefined
        : this.count(BigInt(ms / 1000) * SECOND + BigInt(fraction.padEnd(9, '0')));
      const end = rest.indexOf(NEWLINE) + 1 || rest.length;
      this.isAtStart = rest[end - 1] === NEWLINE;
      yield { line, text: rest.subarray(line ? stamp.length : 0, end) };
      rest = rest.subarray(end);
    }
  }

  private count(time: bigint): Line {
    if (this.counts.size >= MAX_COUNTED_TIMES) [this.olderCounts, this.counts] = [this.counts, new Map()];
    const nth = (this.counts.get(time) ?? this.olderCounts.get(time) ?? 0) + 1;
    this.counts.set(time, nth);
    return { time, nth };
  }
}

/** How far a log has been given to the reader. */
export class LogPosition {
  line: Line | undefined;
  /** Of that line. */
  bytes = 0;
  /** No line up to here has a later time. */
  newest = 0n;

  /** How many lines are known to be before it. */
  depth = 0;

  /** Whether an answer that begins with this line has all the lines that share this one's time. */
  isWellAfter(first: Line): boolean {
    return this.line !== undefined && first.time < this.line.time - MAX_DISORDER;
  }

  /** For a log that does not have this position: all of it is new. */
  rewind(): void {
    Object.assign(this, new LogPosition());
  }

  /** Moves to `count` lines before the end of an answer, if it has that many. */
  async moveToTail(chunks: AsyncIterable<Buffer>, count: number): Promise<void> {
    const splitter = new Splitter();
    let lines: { line: Line; bytes: number; depth: number }[] = [];
    let depth = 0;
    for await (const chunk of chunks) {
      for (const { line, text } of splitter.split(chunk)) {
        if (line) lines.push({ line, bytes: 0, depth: depth++ });
        if (line && line.time > this.newest) this.newest = line.time;
        const last = lines.at(-1);
        if (last) last.bytes += text.length;
      }
      if (lines.length > 2 * (count + 1)) lines = lines.slice(-count - 1);
    }
    Object.assign(this, lines.at(-count - 1));
  }
}

/** One answer, which starts at or before a position. It gives what lies after that, and moves it on. */
export class Replay {
  /** Whether the answer has come to the position, or past it. */
  hasArrived: boolean;
  /** Lines that it has passed over. */
  skipped = 0;
  private bytesToSkip: number;

  constructor(private readonly position: LogPosition) {
    this.hasArrived = position.line === undefined;
    this.bytesToSkip = this.hasArrived ? position.bytes : Infinity;
  }

  /** Whether later lines start here, though the position has not come. They are of another run, or another file. */
  isGap({ line }: Piece): boolean {
    return line !== undefined && !this.hasArrived && line.time > this.position.newest;
  }

  /** For an answer that starts `tailLines` before the end: whether that has turned out to be too late. */
  cannotArrive(piece: Piece, tailLines: number): boolean {
    const { line } = piece;
    if (this.hasArrived || !line) return false;
    return (
      this.isGap(piece) ||
      this.skipped >= tailLines ||
      (this.skipped === 0 && !this.position.isWellAfter(line))
    );
  }

  take(piece: Piece, output: LogOutput): void {
    const { position } = this;
    const { line, text } = piece;
    this.hasArrived ||= this.isGap(piece);
    if (line && this.hasArrived) {
      position.line = line;
      position.depth++;
      position.bytes = this.bytesToSkip = 0;
      if (line.time > position.newest) position.newest = line.time;
      output.startLine();
    } else if (line && line.time === position.line?.time && line.nth === position.line.nth) {
      this.hasArrived = true;
      this.bytesToSkip = position.bytes;
    } else if (line) this.skipped++;
    const known = Math.min(this.bytesToSkip, text.length);
    this.bytesToSkip -= known;
    position.bytes += text.length - known;
    if (known < text.length) output.write(text.subarray(known));
  }
}

/** Gathers what is taken. A line that its container never finished is ended before the next starts. */
export class LogOutput {
  private parts: Buffer[] = [];
  private isMidLine = false;

  startLine(): void {
    if (this.isMidLine) this.write(Buffer.of(NEWLINE));
  }

  write(text: Buffer): void {
    this.parts.push(text);
    this.isMidLine = text.at(-1) !== NEWLINE;
  }

  flush(): Buffer {
    const { parts } = this;
    this.parts = [];
    return Buffer.concat(parts);
  }
}
