import { once, setMaxListeners } from 'node:events';
import { Duplex } from 'node:stream';
import { messageOf } from '../../contract/refusal.js';
import { oneLine } from '../terminal.js';

/** An SSH channel, as far as its flow control goes. ssh2's types leave this out, so package.json pins its version. */
interface Windowed {
  readonly outgoing: { readonly window: number; readonly state: string };
}

/** The pipes to ssh: the connection on stdin and stdout, and its user's stderr. */
export class Link {
  private readonly leaving = new AbortController();
  /** Aborted when ssh has left. */
  readonly signal: AbortSignal = this.leaving.signal;
  readonly closed = once(this.signal, 'abort');
  private waiting: (() => void)[] = [];
  private holds = 0;
  private lastMessage = '';

  /** What is written needs no backpressure, since each channel keeps within its window. */
  readonly socket = new Duplex({
    read() {},
    write(chunk, _encoding, done) {
      // ssh2 writes each packet in three parts, and each write to the pipe would wake ssh.
      if (process.stdout.writableCorked === 0) {
        process.stdout.cork();
        setImmediate(() => process.stdout.uncork());
      }
      process.stdout.write(chunk);
      done();
    },
  });

  constructor() {
    setMaxListeners(0, this.signal);
    process.stderr.on('error', () => {});
    process.stdout.removeAllListeners('error').on('error', () => this.close());
    this.socket.on('finish', () => this.close());
  }

  start(): void {
    process.stdin
      .on('data', (chunk) => {
        this.socket.push(chunk);
        for (const wake of this.waiting.splice(0)) wake();
      })
      .on('error', () => this.close())
      .on('end', () => this.close());
  }

  /** Stops reading from ssh until `work` is done. All channels wait. */
  holdInput(work: Promise<unknown>): void {
    const release = (): unknown => --this.holds === 0 && process.stdin.resume();
    this.holds++;
    process.stdin.pause();
    work.then(release, release);
  }

  close(): void {
    this.leaving.abort(new Error('ssh has left'));
    for (const wake of this.waiting.splice(0)) wake();
  }

  /** How many bytes the channel may send, once that is any. Zero if it has closed. */
  async roomIn(channel: object): Promise<number> {
    const { outgoing } = channel as Windowed;
    while (outgoing.state === 'open' && !this.signal.aborted) {
      if (outgoing.window > 0) return outgoing.window;
      await new Promise<void>((resolve) => this.waiting.push(resolve));
    }
    return 0;
  }

  /**
   * Writes to a channel, or to its stderr, and never past the window. ssh2 would keep the rest, and then
   * send an old part of stdout again when stderr has to wait. False if the channel has closed.
   */
  async send(channel: object, to: { write(bytes: Buffer): unknown }, bytes: Buffer): Promise<boolean> {
    const { outgoing } = channel as Windowed;
    for (let rest = bytes; rest.length > 0; ) {
      if ((await this.roomIn(channel)) === 0) return false;
      // The other stream may have taken the room meanwhile.
      const part = rest.subarray(0, outgoing.window);
      if (part.length > 0) to.write(part);
      rest = rest.subarray(part.length);
    }
    return true;
  }

  /** SSH's refusals have no words that ssh would show. One that repeats, as for each request of a program, is told once. */
  tell(problem: unknown): void {
    const message = lineOf(problem, process.stderr.isTTY);
    if (message !== this.lastMessage && !this.signal.aborted) process.stderr.write(message);
    this.lastMessage = message;
  }
}

/** A terminal that ssh has made raw needs the carriage return. */
export function lineOf(problem: unknown, isTerminal: boolean): string {
  return `sluice: ${oneLine(messageOf(problem))}${isTerminal ? '\r\n' : '\n'}`;
}

/** ssh2 decodes all text as UTF-8, and puts U+FFFD for other bytes. So two names could become one. */
export function isMangled(text: string): boolean {
  return text.includes('\uFFFD');
}
