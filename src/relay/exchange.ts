import { randomUUID } from 'node:crypto';
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { TLSSocket } from 'node:tls';
import type { Refusal } from '../contract/refusal.js';
import { discardRestOf } from '../support/linger.js';
import type { Upgrade } from './upgrade.js';

const NO_BYTES = Buffer.alloc(0);

/** Whatever is serving an exchange: a relayed request, a splice, a tunnel or an exec call. */
export interface Work {
  /** The caller's side has failed or closed. Release the workload's. It may be called twice. */
  release(): void;
  /** For work that can end more gracefully than by cutting the caller's socket. */
  interrupt?(cause: Refusal): void;
  /** The gateway is stopping. For work that another replica can take up. */
  handOver?(): void;
}

/** The caller's side of one request, from its head to its one ending. */
export abstract class Exchange {
  readonly id = randomUUID();
  /** Zero until an answer has begun. */
  status = 0;
  /** The length that a relayed answer states, which `responseHeaders` puts last. */
  statedLength: number | undefined;
  bytesIn = 0;
  bytesOut = 0;
  /** Why the gateway answered in the workload's place, or cut its answer short. */
  failure: Refusal | undefined;
  /** Whether the answer had begun when it failed. */
  cut = false;
  ended = false;
  work: Work | undefined;

  constructor(
    readonly request: IncomingMessage,
    readonly response: ServerResponse,
    readonly upgrade: Upgrade | undefined,
  ) {
    response.on('close', () => this.end());
  }

  get socket(): Socket {
    return this.request.socket;
  }

  /** Whether it still wants serving. */
  get isOpen(): boolean {
    return !this.ended && !this.failure;
  }

  /** How long a caller may keep the gateway waiting. */
  abstract get patienceMs(): number;

  /** Bytes that count as activity have moved. */
  abstract noteActivity(): void;

  /** Called exactly once, however the exchange ends. */
  protected abstract record(): void;

  /** Answers `Expect: 100-continue`, which waits until the request is allowed. */
  inviteBody(): void {
    const { headers, httpVersion } = this.request;
    if (headers.expect !== undefined && httpVersion === '1.1' && !this.upgrade) this.response.writeContinue();
  }

  /** `headers` is a flat list of names and values. */
  writeHead(status: number, headers: string[]): void {
    this.statedLength = headers.at(-2) === 'Content-Length' ? Number(headers.at(-1)) : undefined;
    headers.push('X-Request-Id', this.id);
    this.response.writeHead(status, headers);
    this.status = status;
  }

  /** Sends the head now. Node's flushHeaders() would encode its bytes as UTF-8. */
  flushHead(): void {
    this.response.write(NO_BYTES);
  }

  answerJson(status: number, json: string, headers: Record<string, string> = {}): void {
    const body = Buffer.from(json);
    const own = {
      'Content-Type': 'application/json',
      'Content-Length': `${body.length}`,
      'Cache-Control': 'no-store',
    };
    // A workload's head that Node would not take may have left its reason phrase behind.
    this.response.statusMessage = '';
    this.writeHead(status, Object.entries({ ...own, ...headers }).flat());
    this.bytesOut = body.length;
    this.response.end(body);
    if (this.response.writableFinished) return;
    // These answers have no other deadline, and their caller may never read.
    const timer = setTimeout(() => this.socket.destroy(), this.patienceMs);
    this.response.once('close', () => clearTimeout(timer));
  }

  /** Answers with the refusal or, once an answer has begun, cuts that. */
  fail(refusal: Refusal): void {
    if (!this.isOpen || this.response.writableFinished) return;
    this.failure = refusal;
    this.cut = this.status !== 0 || this.response.headersSent;
    if (!this.cut) this.answerJson(refusal.code, refusal.body(), refusal.headers());
    else if (this.work?.interrupt) this.work.interrupt(refusal);
    else this.sever();
    // Not only at the close: a caller who does not read could put that off.
    this.work?.release();
  }

  private sever(): void {
    const { socket } = this;
    socket.uncork();
    // HTTP/1.0 ends a body by closing, so only a reset can show that this one is not whole.
    if (this.request.httpVersion === '1.0' && !(socket instanceof TLSSocket)) socket.resetAndDestroy();
    else socket.destroy();
  }

  private end(): void {
    if (this.ended) return;
    this.ended = true;
    this.work?.release();
    discardRestOf(this.request);
    this.record();
  }
}
