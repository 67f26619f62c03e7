import type { Duplex } from 'node:stream';
import type { Dispatcher } from 'undici';
import type { Address } from '../contract/address.js';
import type { ServiceVerb } from '../contract/contract.js';
import { isRead } from '../contract/permission.js';
import { asRefusal, messageOf, Refusal } from '../contract/refusal.js';
import type { Connection, Connections } from './connections.js';
import type { Exchange, Work } from './exchange.js';
import { addCredentials, headerIn, requestHeaders, responseHeaders } from './headers.js';
import { hasBody } from './incoming.js';
import { joinPath, mapLocation } from './paths.js';
import { mayBeProxyFailure, proxyFailure } from './proxy-failure.js';
import { RequestBody } from './request-body.js';
import { ResponseBody } from './response-body.js';
import { Attempt, type Route } from './route.js';
import { splice } from './splice.js';

/**
 * One request on its way to a workload, and the answer on its way back. It uses undici's raw
 * callbacks, since the newer ones build a header object for every answer that a relay has no use for.
 */
export class Forward implements Dispatcher.DispatchHandler, Work {
  private readonly attempt: Attempt;
  /** Set while a request is on it. */
  private connection: Connection | undefined;
  private progress: 'connecting' | 'sent' | 'answering' = 'connecting';
  private deadline: NodeJS.Timeout | undefined;
  private status = 0;
  /** Held back until the first byte of the body, so that a failure before then is still a clean refusal. */
  private head: string[] | undefined;
  private body: ResponseBody | undefined;

  constructor(
    private readonly exchange: Exchange,
    private readonly address: Address,
    private readonly verb: ServiceVerb,
    route: Route,
    private readonly connections: Connections,
  ) {
    this.attempt = new Attempt(route);
  }

  start(timeoutSeconds: number): void {
    this.exchange.work = this;
    this.exchange.noteActivity();
    this.exchange.inviteBody();
    if (!this.verb.stream && !this.verb.upgrade) {
      this.deadline = setTimeout(Forward.onDeadline, timeoutSeconds * 1000, this, timeoutSeconds);
    }
    this.send(this.connections.take(this.attempt.endpoint));
  }

  release(): void {
    clearTimeout(this.deadline);
    this.dropConnection();
  }

  private send(connection: Connection): void {
    const { exchange, address } = this;
    const { route, endpoint } = this.attempt;
    const method = exchange.request.method as string;
    const body = hasBody(exchange.request)
      ? new RequestBody(exchange, this.verb.stream || this.verb.upgrade)
      : null;
    this.connection = connection;
    this.progress = 'connecting';
    const options: Dispatcher.DispatchOptions = {
      method,
      path: endpoint.basePath + joinPath(this.verb.upstreamPath, address.tail) + address.query,
      headers: addCredentials(requestHeaders(exchange, address.prefix), route.token, endpoint),
      body,
      // Only pipelining cares, and it costs a pass over the queue.
      blocking: false,
      upgrade: exchange.upgrade?.protocols,
      // A server that ignores the body of a GET would read it as the next request.
      reset: body !== null && isRead(method, undefined) ? true : undefined,
    };
    connection.client.dispatch(options, this);
  }

  onConnect(): void {
    this.progress = 'sent';
  }

  onResponseStarted(): void {
    this.progress = 'answering';
  }

  onHeaders(status: number, raw: Buffer[], resume: () => void): boolean {
    if (status < 200 || !this.connection) return true;
    if (status === 401) this.attempt.route.doubt();
    this.status = status;
    this.body = new ResponseBody(this.exchange, resume);
    this.head = responseHeaders(raw, (location) => this.mapLocation(location));
    // undici fails a 304 that has a Content-Length, though that is allowed and the answer is whole.
    if (status === 204 || status === 304) this.finish();
    else if ((this.verb.stream || this.verb.upgrade) && !this.mayBeProxyFailure()) {
      this.writeHead();
      this.exchange.flushHead();
    }
    return true;
  }

  onData(chunk: Buffer): boolean {
    if (!this.connection) return true;
    const failure = this.head && this.mayBeProxyFailure() && proxyFailure(this.status, chunk);
    if (failure) {
      this.attempt.route.doubt();
      this.exchange.fail(failure);
      return true;
    }
    this.writeHead();
    return this.body?.write(chunk) ?? true;
  }

  onComplete(): void {
    const { connection } = this;
    if (!connection) return;
    // undici takes a reset for the end of a body that has no length.
    const reset = connection.socket?.errored;
    if (reset) {
      this.onError(reset);
      return;
    }
    // While a failure of this can still reach onError.
    this.writeHead();
    this.connection = undefined;
    this.connections.giveBack(connection);
    this.finish();
  }

  onUpgrade(_status: number, raw: Buffer[] | string[] | null, workload: Duplex): void {
    if (!this.connection) {
      workload.destroy();
      return;
    }
    const headers = responseHeaders(raw ?? [], (location) => location);
    this.connection = undefined;
    headers.push('Connection', 'Upgrade', 'Upgrade', headerIn(raw ?? [], 'upgrade') ?? '');
    splice(this.exchange, workload, headers);
  }

  onError(error: Error): void {
    const { connection, exchange, attempt } = this;
    if (!connection) return;
    this.dropConnection();
    if (this.progress === 'connecting') {
      this.sendAgain(attempt.moveOn(error));
    } else if (this.progress === 'sent' && connection.reused && this.isRepeatable()) {
      this.sendAgain(Promise.resolve());
    } else {
      const message =
        exchange.status === 0 ? 'the workload gave no valid answer' : 'the workload cut its answer short';
      this.exchange.fail(
        new Refusal(502, 'relay', message, { detail: `${attempt.endpoint.origin}: ${messageOf(error)}` }),
      );
    }
  }

  private sendAgain(ready: Promise<void>): void {
    const { exchange } = this;
    ready
      .then(() => exchange.isOpen && this.send(this.connections.open(this.attempt.endpoint)))
      .catch((error: unknown) => this.exchange.fail(asRefusal(error)));
  }

  private isRepeatable(): boolean {
    const { request } = this.exchange;
    return (request.method === 'GET' || request.method === 'HEAD') && !hasBody(request);
  }

  private static onDeadline(forward: Forward, seconds: number): void {
    forward.exchange.fail(
      new Refusal(504, 'relay', `the workload did not finish within ${seconds} s (timeoutSeconds)`),
    );
  }

  private writeHead(): void {
    if (this.head) this.exchange.writeHead(this.status, this.head);
    this.head = undefined;
  }

  private finish(): void {
    if (this.exchange.response.writableEnded) return;
    this.writeHead();
    this.body?.end();
  }

  private dropConnection(): void {
    const { connection } = this;
    this.connection = undefined;
    connection?.destroy();
  }

  private mayBeProxyFailure(): boolean {
    return this.attempt.endpoint.apiServer !== undefined && mayBeProxyFailure(this.status);
  }

  private mapLocation(location: string): string {
    return mapLocation(location, this.attempt.endpoint, this.verb.upstreamPath, this.address);
  }
}
