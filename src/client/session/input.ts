import { Writable } from 'node:stream';
import { CHANNEL } from '../../protocol/channels.js';
import { WINDOW_BYTES } from '../../protocol/resumable.js';

const MESSAGE_BYTES = 64 * 1024;
/** Each costs the agent more than its bytes. */
const MAX_MESSAGES = 1024;
const END = Buffer.of(CHANNEL.close, CHANNEL.stdin);

/** A command's stdin. What is written is kept until the command has taken it, so that it can be sent again. */
export class Input {
  readonly stream = new Writable({
    writev: (chunks, done) => {
      const [first] = chunks;
      const bytes =
        first && chunks.length === 1 ? first.chunk : Buffer.concat(chunks.map(({ chunk }) => chunk));
      this.waiting = { bytes, done };
      this.flush();
    },
    final: (done) => {
      this.hasEnded = true;
      this.send?.(END, this.end);
      done();
    },
  });
  /** The offset of the first byte that is kept. */
  start = 0;
  private end = 0;
  /** Each with its channel's byte. */
  private readonly messages: Buffer[] = [];
  private waiting: { bytes: Buffer; done: () => void } | undefined;
  private hasEnded = false;

  /** `send` is also given the offset after the message. */
  constructor(private send: ((message: Buffer, end: number) => void) | undefined) {}

  acknowledge(offset: number): void {
    for (
      let [first] = this.messages;
      first && this.start + first.length - 1 <= offset;
      [first] = this.messages
    ) {
      this.start += first.length - 1;
      this.messages.shift();
    }
    this.flush();
  }

  /** For a new connection. */
  resend(): void {
    let offset = this.start;
    for (const message of this.messages) {
      offset += message.length - 1;
      this.send?.(message, offset);
    }
    if (this.hasEnded) this.send?.(END, offset);
  }

  /** A command may well exit with input unread, so the rest is dropped with no error. */
  close(): void {
    this.send = undefined;
    this.acknowledge(Infinity);
  }

  private flush(): void {
    const { waiting, messages, send } = this;
    if (!waiting) return;
    while (send && waiting.bytes.length > 0) {
      if (this.end - this.start >= WINDOW_BYTES || messages.length >= MAX_MESSAGES) return;
      const message = Buffer.concat([Buffer.of(CHANNEL.stdin), waiting.bytes.subarray(0, MESSAGE_BYTES)]);
      waiting.bytes = waiting.bytes.subarray(MESSAGE_BYTES);
      messages.push(message);
      this.end += message.length - 1;
      send(message, this.end);
    }
    this.waiting = undefined;
    waiting.done();
  }
}
