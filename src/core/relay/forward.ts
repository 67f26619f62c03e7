import { asRefusal, Outage, Refusal } from '../../contract/refusal.js';
import type { ByteStream } from '../../http/byte-stream.js';
import {
  type ClientExchange,
  type FailureStage,
  type HttpClient,
  isRepeatable,
  type ResponseHandler,
} from '../../http/client.js';
import type { HeaderList, RawHeaders, ResponseHead } from '../../http/message.js';
import { clock } from '../../support/clock.js';
import type { Endpoint } from '../confinement/endpoints.js';
import { mayBeProxyFailure, proxyFailure } from '../transport/api-server.js';
import { Attempt, type Route } from '../transport/route.js';
import type { Downstream, Upstream } from './downstream.js';
import { headersForCaller, withCredentials } from './headers.js';
import { pipeRequestBody } from './request-body.js';
import { splice } from './splice.js';

const NO_BYTES = Buffer.alloc(0);
const EVENT_STREAM = /^(?:text\/event-stream|application\/grpc)\b/i;

/** Where a request is relayed to, and on what terms. */
export interface Forwarding {
  readonly route: Route;
  /** The path and the query, below the endpoint's base path. */
  readonly target: string;
  /** Without credentials, which the route supplies. */
  readonly headers: RawHeaders;
  /** The answer's head is sent at once, and a chunked body may be one side of a conversation. */
  readonly isStream: boolean;
  /** Whether the workload is asked in HTTP/2. */
  readonly isHttp2?: boolean;
  readonly passesTrailers?: boolean;
  /** For the whole exchange. */
  readonly timeoutSeconds: number | undefined;
  /** For the answer's head alone. It counts from the last byte of the request, so an upload may take longer. */
  readonly headTimeoutSeconds?: number | undefined;
  /** For an answer that must not be passed on. */
  refusalFor?(head: ResponseHead): Refusal | undefined;
  /** The same for any answer but a 200, by the start of its body. */
  refusalIn?(status: number, body: Buffer): Refusal;
  responseHeaders(headers: HeaderList, endpoint: Endpoint): RawHeaders;
}

/** One request on its way upstream, and the answer on its way back. */
export class Forward implements ResponseHandler, Upstream {
  /** False only while it is certain that the workload has none of the request. */
  mayHaveSent = true;
  private readonly attempt: Attempt;
  private exchange: ClientExchange | undefined;
  private deadline: NodeJS.Timeout | undefined;
  private headDeadline: NodeJS.Timeout | undefined;
  /** Held back until the first byte of the body, so that a failure before then is still a clean refusal. */
  private heldHead: ResponseHead | undefined;
  private isResent = false;

  constructor(
    private readonly downstream: Downstream,
    private readonly forwarding: Forwarding,
    private readonly client: HttpClient,
  ) {
    this.attempt = new Attempt(forwarding.route);
  }

  start(): void {
    const { downstream } = this;
    const { timeoutSeconds, headTimeoutSeconds } = this.forwarding;
    downstream.upstream = this;
    downstream.noteActivity();
    downstream.exchange.sendContinue();
    if (timeoutSeconds)
      this.deadline = clock.setTimeout(Forward.onDeadline, timeoutSeconds * 1000, this).unref();
    if (headTimeoutSeconds)
      this.headDeadline = clock.setTimeout(Forward.onHeadDeadline, headTimeoutSeconds * 1000, this).unref();
    this.send(false);
  }

  resume(): void {
    this.exchange?.resume();
  }

  release(): void {
    clock.clear(this.deadline);
    this.stopHeadDeadline();
    this.exchange?.abort();
  }

  /** Nothing is taken from the caller before there is a connection, so a failed connect can be retried. */
  onWritable(exchange: ClientExchange): void {
    pipeRequestBody(this.downstream, exchange, this.forwarding, () => this.headDeadline?.refresh());
  }

  onDrain(): void {
    this.downstream.exchange.resumeBody();
  }

  onBuffered(deltaBytes: number): void {
    this.downstream.onBuffered(deltaBytes);
  }

  onHead(head: ResponseHead): void {
    this.stopHeadDeadline();
    if (head.status === 401) this.attempt.route.invalidateCredentials();
    const refusal = this.forwarding.refusalFor?.(head);
    if (refusal) {
      this.downstream.fail(refusal);
      return;
    }
    this.heldHead = head;
    if (!this.forwarding.isStream || this.mayBeFailure(head)) return;
    this.writeHead();
    this.downstream.exchange.flushHead();
  }

  onData(chunk: Buffer): boolean {
    if (!this.downstream.isOpen || this.failsWith(chunk)) return true;
    this.writeHead();
    return this.downstream.write(chunk);
  }

  onEnd(trailers?: HeaderList): void {
    if (this.failsWith(NO_BYTES)) return;
    this.writeHead();
    this.downstream.end(this.forwarding.passesTrailers && trailers ? headersForCaller(trailers) : undefined);
  }

  onUpgrade({ headers }: ResponseHead, stream: ByteStream): void {
    this.stopHeadDeadline();
    const passed = this.forwarding.responseHeaders(headers, this.attempt.endpoint);
    passed.push('Connection', 'Upgrade', 'Upgrade', headers.first('upgrade') ?? '');
    splice(this.downstream, stream, passed);
  }

  onError(error: Error, stage: FailureStage): void {
    const { downstream, attempt } = this;
    this.mayHaveSent = stage !== 'connecting';
    if (stage === 'connecting') this.sendAgain(attempt.moveOn(error));
    else if (stage === 'stale' && !this.isResent && isRepeatable(downstream.head))
      this.sendAgain(Promise.resolve());
    else downstream.fail(attempt.brokenAnswer(error, downstream.status !== 0));
  }

  private send(fresh: boolean): void {
    const { method, bodyLength, upgrade } = this.downstream.head;
    const { route, endpoint } = this.attempt;
    this.mayHaveSent = true;
    this.downstream.replica = endpoint.replica?.id;
    const target = endpoint.basePath + this.forwarding.target;
    let headers = withCredentials(this.forwarding.headers, route.token, endpoint);
    if (this.downstream.trace) headers = this.downstream.trace.toWorkload(headers);
    const request = { method, target, headers, bodyLength, upgrade, isHttp2: this.forwarding.isHttp2 };
    this.exchange = this.client.send(endpoint, request, this, fresh);
    // What its connection holds may have been too much for its caller.
    if (!this.downstream.isOpen) this.exchange.abort();
  }

  private sendAgain(ready: Promise<void>): void {
    const { downstream } = this;
    this.isResent = true;
    ready
      .then(() => downstream.isOpen && this.send(true))
      .catch((error: unknown) => downstream.fail(asRefusal(error)));
  }

  private writeHead(): void {
    const head = this.heldHead;
    if (!head) return;
    const headers = this.forwarding.responseHeaders(head.headers, this.attempt.endpoint);
    // RFC 9110, section 15.5.22: a 426 must say what to upgrade to.
    const upgrade = head.status === 426 ? head.headers.get('upgrade') : undefined;
    if (upgrade !== undefined) headers.push('Upgrade', upgrade, 'Connection', 'Upgrade');
    if (head.length === undefined)
      this.downstream.isEventStream = EVENT_STREAM.test(head.headers.first('content-type') ?? '');
    this.downstream.writeHead(head.status, headers, head.length, this.forwarding.isHttp2);
    this.heldHead = undefined;
  }

  private stopHeadDeadline(): void {
    clock.clear(this.headDeadline);
    this.headDeadline = undefined;
  }

  private mayBeFailure({ status }: ResponseHead): boolean {
    if (this.forwarding.refusalIn) return status !== 200;
    return this.attempt.endpoint.type === 'serviceProxy' && mayBeProxyFailure(status);
  }

  /** Refuses the call, if the answer that begins so is the API server's own. */
  private failsWith(body: Buffer): boolean {
    const head = this.heldHead;
    if (!head || !this.mayBeFailure(head)) return false;
    const failure = (this.forwarding.refusalIn ?? proxyFailure)(head.status, body);
    if (!failure) return false;
    this.attempt.route.invalidate();
    this.downstream.fail(failure);
    return true;
  }

  private static onHeadDeadline({ downstream, forwarding, attempt }: Forward): void {
    const late = `did not begin its answer within ${forwarding.headTimeoutSeconds} s`;
    downstream.fail(
      attempt.endpoint.type === 'controlPlane'
        ? new Outage('relay', `${attempt.endpoint.origin} ${late}`)
        : new Refusal(504, 'relay', `the workload ${late} (timeoutSeconds)`),
    );
  }

  private static onDeadline({ downstream, forwarding, attempt }: Forward): void {
    const what = attempt.endpoint.type === 'controlPlane' ? 'not finished' : 'the workload did not finish';
    downstream.fail(
      new Refusal(504, 'relay', `${what} within ${forwarding.timeoutSeconds} s (timeoutSeconds)`),
    );
  }
}
