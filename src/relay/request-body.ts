import { Readable } from 'node:stream';
import { Refusal } from '../contract/refusal.js';
import type { Exchange } from './exchange.js';

/**
 * The caller's body, for undici. undici destroys the stream that it is given when a request fails,
 * which for the request itself would take the caller's socket, and the 502, with it.
 */
export class RequestBody extends Readable {
  private attached = false;
  private stall: NodeJS.Timeout | undefined;

  /** On a `streaming` verb, a chunked body may be one side of a conversation, and so be silent for any time. */
  constructor(
    private readonly exchange: Exchange,
    private readonly streaming: boolean,
  ) {
    super({ highWaterMark: 0 });
    // undici reports a failure through its handler.
    this.on('error', () => {});
  }

  /** Nothing is taken from the caller before there is a connection, so a failed connect can be retried. */
  override _read(): void {
    const { request } = this.exchange;
    if (!this.attached) this.attach();
    this.stall?.refresh();
    request.resume();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    clearTimeout(this.stall);
    if (this.attached) this.exchange.request.off('data', this.onData).off('end', this.onEnd).resume();
    done(error);
  }

  private attach(): void {
    const { request } = this.exchange;
    this.attached = true;
    request.on('data', this.onData).on('end', this.onEnd);
    // After an h2c offer Node reports no fault in the chunks; it only falls silent.
    if (this.streaming && request.headers['transfer-encoding'] && !request.headers.upgrade) return;
    this.stall = setTimeout(
      () => request.isPaused() || request.complete || this.exchange.fail(tooSlow()),
      this.exchange.patienceMs,
    );
  }

  private readonly onData = (chunk: Buffer): void => {
    this.exchange.bytesIn += chunk.length;
    this.exchange.noteActivity();
    if (!this.push(chunk)) this.exchange.request.pause();
  };

  private readonly onEnd = (): void => {
    this.push(null);
  };
}

function tooSlow(): Refusal {
  return new Refusal(408, 'parse', 'the body came too slowly');
}

/** For the one body that the gateway reads itself. */
export function readWholeBody(exchange: Exchange, maxBytes: number): Promise<Buffer> {
  const { request, response } = exchange;
  const tooLarge = (): Refusal => new Refusal(413, 'parse', `the body is over ${maxBytes} bytes`);
  if (Number(request.headers['content-length']) > maxBytes) return Promise.reject(tooLarge());
  exchange.inviteBody();

  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    const giveUp = (): void => reject(tooSlow());
    const timer = setTimeout(giveUp, exchange.patienceMs);
    response.once('close', () => {
      clearTimeout(timer);
      giveUp();
    });
    request.on('end', () => resolve(Buffer.concat(chunks.splice(0))));
    request.on('data', (chunk: Buffer) => {
      exchange.bytesIn += chunk.length;
      if (exchange.bytesIn <= maxBytes) chunks.push(chunk);
      else if (!exchange.failure) reject(tooLarge());
    });
  });
}
