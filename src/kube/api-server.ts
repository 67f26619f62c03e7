import { randomUUID } from 'node:crypto';
import { EventEmitter } from 'node:events';
import { addAbortSignal } from 'node:stream';
import { type Dispatcher, errors, Pool } from 'undici';
import { type ApiServerAccess, basePath, withoutClientCertificate } from '../contract/api-access.js';
import { isRecord, type Manifest } from '../contract/dot-path.js';
import { checkNotExhausted, messageOf, Outage, type Step } from '../contract/refusal.js';
import { apiCallSpans } from '../support/api-call-spans.js';
import { clock } from '../support/clock.js';
import { connector } from '../support/connector.js';
import { within } from '../support/deadline.js';
import { Semaphore } from '../support/semaphore.js';
import { type Answer, AnswerTooLarge, type ApiCall, nameOf, outageOf } from './api-call.js';
import type { Kubeconfig } from './kubeconfig.js';

const ANSWER_TIMEOUT_MS = 5000;
const QUEUE_WAIT_MS = 2000;
const START_UP_MS = 30_000;
const CREDENTIAL_LIFETIME_MS = 5000;
const MAX_ANSWER_BYTES = 8 * 1024 * 1024;
const KEEP_ALIVE_MS = 30_000;
const READY_PATH = '/readyz';
/** The group and version of a path that is in no namespace. */
const CLUSTER_WIDE = /^\/apis\/[^/]+\/[^/]+(?=\/(?!namespaces\/))/;

interface StreamAnswer extends Answer {
  /** Set for a 200. */
  readonly stream?: AsyncIterable<Buffer>;
}

/** undici takes this for an AbortSignal, which on Node 20 is costly to make and to collect. */
class CheapAbortSignal extends EventEmitter {
  aborted = false;

  abort(): void {
    this.aborted = true;
    this.emit('abort');
  }
}

/** `streams` is for answers of any length. */
type Pools = Record<'buffered' | 'streams', Pool>;

interface Session {
  readonly asGateway: Pools;
  /** Has no client certificate, which an API server would prefer to the caller's token. */
  readonly asCaller: Pools;
  readonly access: ApiServerAccess;
}

/**
 * One API server, called either as the gateway or as a caller, never as a mix of the two.
 * It uses undici, because these calls read JSON. The client in src/http relays bytes in buffers that it reuses.
 */
export class ApiServer {
  private renewal: Promise<void> = Promise.resolve();
  private renewAt = 0;
  private readonly tokenChecks = new WeakMap<ApiServerAccess, Promise<void>>();
  private mayBeStartingUntil = 0;

  private constructor(
    private readonly kubeconfig: Kubeconfig,
    private session: Session,
    private readonly inFlight: Semaphore,
    private readonly counts: Map<string, number>,
  ) {}

  /** Each call is counted in `counts`, under its status. */
  static async open(
    kubeconfig: Kubeconfig,
    maxInFlight: number,
    counts: Map<string, number>,
  ): Promise<ApiServer> {
    const refusal = (): Outage =>
      new Outage('limit', 'the queue for API calls is full', 'too many API calls are under way');
    const inFlight = new Semaphore(maxInFlight, { length: maxInFlight * 4, waitMs: QUEUE_WAIT_MS, refusal });
    return new ApiServer(kubeconfig, sessionFor(await kubeconfig.access()), inFlight, counts);
  }

  async access(): Promise<ApiServerAccess> {
    if (clock.now() >= this.renewAt) {
      this.renewAt = clock.now() + CREDENTIAL_LIFETIME_MS;
      this.renewal = this.renew();
    }
    await this.renewal;
    return this.session.access;
  }

  /** For calls that carry a caller's token. */
  async accessForCallers(): Promise<ApiServerAccess> {
    const access = await this.access();
    if (access.url.protocol === 'https:') return access;
    if (!this.tokenChecks.has(access)) this.tokenChecks.set(access, this.checkTokensAreVerified());
    await this.tokenChecks.get(access);
    return access;
  }

  /** The object, or undefined for a 404. Any other failure is an outage. */
  async asGateway(call: ApiCall): Promise<Manifest | undefined> {
    let answer = await this.send(call, undefined);
    if (answer.status === 401) {
      this.renewAt = 0;
      answer = await this.send(call, undefined);
    }
    if (answer.status === 404) return undefined;
    if (answer.status >= 300) throw outageOf(call, answer);
    return answer.body;
  }

  /** A success, or the API server's 401, 403 or 404. Anything else is an outage. */
  async asCaller(token: string, call: ApiCall): Promise<Answer> {
    if (this.session.access.url.protocol === 'http:') await this.accessForCallers();
    const answer = await this.send(call, token);
    if (answer.status >= 300 && ![401, 403, 404].includes(answer.status)) throw outageOf(call, answer);
    if (answer.status >= 300 && clock.now() < this.mayBeStartingUntil) await this.checkReady(call.step);
    return answer;
  }

  /** The answer, whatever its status. Without a token, it is asked for as the gateway. */
  async read(call: ApiCall, token: string | undefined): Promise<Answer> {
    if (token !== undefined) await this.accessForCallers();
    return this.send(call, token);
  }

  /** As `read`, for an answer that lasts until `signal` aborts. Only the wait for its head counts as a call in flight. */
  async openStream(call: ApiCall, token: string | undefined, signal: AbortSignal): Promise<StreamAnswer> {
    if (token !== undefined) await this.accessForCallers();
    return this.withDeadline<StreamAnswer>(call, async (deadline) => {
      const response = await this.request(call, token, 'streams', deadline);
      if (response.statusCode !== 200) return answerOf(call, response);
      // Its reader hears of an error, but may never come.
      response.body.on('error', () => {});
      return { status: 200, body: {}, stream: addAbortSignal(signal, response.body) };
    });
  }

  async close(): Promise<void> {
    await Promise.all(poolsOf(this.session).map((pool) => pool.destroy()));
  }

  /** An API server that has just started denies everyone, until it has read its own RBAC rules. */
  private async checkReady(step: Step): Promise<void> {
    const call = { step, path: READY_PATH };
    const answer = await this.send(call, undefined);
    if (answer.status === 403 || answer.status >= 500) throw outageOf(call, answer);
    this.mayBeStartingUntil = 0;
  }

  /** Plain HTTP often means `kubectl proxy`. If that adds a client certificate, every caller would be its owner. */
  private async checkTokensAreVerified(): Promise<void> {
    const call: ApiCall = { step: 'authenticate', path: '/api' };
    const answer = await this.send(call, randomUUID());
    if (answer.status === 401 || answer.status === 403) return;
    if (answer.status >= 300) throw outageOf(call, answer);
    throw new Outage(
      call.step,
      "the kubeconfig's server accepts a made-up token, so callers cannot be told apart; point it at the API server itself",
    );
  }

  private async renew(): Promise<void> {
    // A file caught in mid-rotation leaves the last credential in use; if that has expired, the 401 is logged.
    const access = await this.kubeconfig.access().catch((error: unknown) => {
      this.kubeconfig.warn(`keeping the last credential: ${messageOf(error)}`);
      return { ...this.session.access };
    });
    const old = this.session;
    if (access.key === old.access.key) {
      this.session = { ...old, access };
      return;
    }
    this.session = sessionFor(access);
    void Promise.allSettled(poolsOf(old).map((pool) => pool.close()));
  }

  private async send(call: ApiCall, token: string | undefined): Promise<Answer> {
    const answer = await this.withDeadline(call, async (signal) =>
      answerOf(call, await this.request(call, token, 'buffered', signal)),
    );
    const [path] = (answer.status === 403 && token === undefined && CLUSTER_WIDE.exec(call.path)) || [];
    if (!path) return answer;
    // A denial comes before a 404, and the gateway is given no right to an API that the cluster lacks.
    const discovery = await this.send({ step: call.step, path, workspace: call.workspace }, undefined);
    return discovery.status === 404 ? discovery : answer;
  }

  private withDeadline<Result extends Answer>(
    call: ApiCall,
    exchange: (signal: CheapAbortSignal) => Promise<Result>,
  ): Promise<Result> {
    return this.inFlight.run(async () => {
      const signal = new CheapAbortSignal();
      const endSpan = apiCallSpans.getStore()?.(call.method ?? 'GET', call.path);
      let status: number | undefined;
      try {
        // The signal alone would not do: undici heeds it only once it has a connection.
        const answer = await within(ANSWER_TIMEOUT_MS, exchange(signal), () => {
          throw new Error(`no answer in ${ANSWER_TIMEOUT_MS} ms`);
        });
        status = answer.status;
        return answer;
      } catch (error) {
        signal.abort();
        if (error instanceof AnswerTooLarge) throw error;
        checkNotExhausted(error);
        this.mayBeStartingUntil = clock.now() + START_UP_MS;
        throw new Outage(call.step, `${nameOf(call)}: ${messageOf(error)}`);
      } finally {
        endSpan?.(status);
        const code = String(status ?? 'none');
        this.counts.set(code, (this.counts.get(code) ?? 0) + 1);
      }
    });
  }

  private async request(
    call: ApiCall,
    token: string | undefined,
    use: keyof Pools,
    signal: CheapAbortSignal,
  ): Promise<Dispatcher.ResponseData> {
    const access = await this.access();
    const { url, headers } = access;
    const pool = this.session[token === undefined ? 'asGateway' : 'asCaller'][use];
    const response = await pool.request({
      method: call.method ?? 'GET',
      path: basePath(url, call.workspace) + call.path + (call.query ?? ''),
      headers: {
        Accept: 'application/json',
        'Content-Type': call.method === 'PATCH' ? 'application/merge-patch+json' : 'application/json',
        'User-Agent': 'sluice',
        ...(token === undefined ? headers : { Authorization: `Bearer ${token}` }),
      },
      body: call.body && JSON.stringify(call.body),
      signal,
    });
    if (response.statusCode === 401 && token === undefined) this.kubeconfig.rejected(access);
    return response;
  }
}

async function answerOf(call: ApiCall, response: Dispatcher.ResponseData): Promise<Answer> {
  // An error page need not be JSON, and a parser's complaint would quote what may be a Secret.
  const body: unknown = await response.body.json().catch((error: unknown) => {
    if (error instanceof errors.ResponseExceededMaxSizeError)
      throw new AnswerTooLarge(call, MAX_ANSWER_BYTES);
  });
  if (isRecord(body)) return { status: response.statusCode, body };
  if (response.statusCode < 300 && call.path !== READY_PATH)
    throw new Error('the answer is cut short or not a JSON object');
  return { status: response.statusCode, body: {} };
}

function sessionFor(access: ApiServerAccess): Session {
  const pools = (tls: ApiServerAccess['tls']): Pools => {
    const options = {
      connect: connector(tls, access.proxy, ANSWER_TIMEOUT_MS),
      keepAliveTimeout: KEEP_ALIVE_MS,
    };
    return {
      buffered: new Pool(access.url.origin, { ...options, maxResponseSize: MAX_ANSWER_BYTES }),
      streams: new Pool(access.url.origin, { ...options, bodyTimeout: 0 }),
    };
  };
  return { access, asGateway: pools(access.tls), asCaller: pools(withoutClientCertificate(access.tls)) };
}

function poolsOf({ asGateway, asCaller }: Session): Pool[] {
  return [asGateway, asCaller].flatMap(Object.values);
}
