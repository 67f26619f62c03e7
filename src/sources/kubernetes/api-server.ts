import { Pool } from 'undici';
import { type ApiServerAccess, basePath, withoutClientCertificate } from '../../contract/api-access.js';
import { isRecord, type Manifest, textAt } from '../../contract/dot-path.js';
import { messageOf, Outage, type Step } from '../../contract/refusal.js';
import { within } from '../../support/deadline.js';
import { Semaphore } from '../../support/semaphore.js';
import type { Kubeconfig } from './kubeconfig.js';

const ANSWER_TIMEOUT_MS = 5000;
const QUEUE_WAIT_MS = 2000;
const START_UP_MS = 30_000;
const CREDENTIAL_LIFETIME_MS = 5000;
const MAX_ANSWER_BYTES = 8 * 1024 * 1024;
const KEEP_ALIVE_MS = 30_000;
const READY_PATH = '/readyz';

export interface Call {
  /** The step that an outage is reported under. */
  readonly step: Step;
  readonly method?: 'GET' | 'POST' | 'PATCH';
  readonly path: string;
  /** A kcp workspace to address in place of the one in the kubeconfig's URL. */
  readonly workspace?: string | undefined;
  readonly body?: Manifest;
}

export interface Answer {
  readonly status: number;
  readonly body: Manifest;
}

interface Session {
  readonly access: ApiServerAccess;
  readonly asGateway: Pool;
  /** Has no client certificate, which an API server would prefer to the caller's token. */
  readonly asCaller: Pool;
}

/** One API server, called either as the gateway or as a caller, never as a mix of the two. */
export class ApiServer {
  private renewal: Promise<void> = Promise.resolve();
  private renewAt = 0;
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
    if (performance.now() >= this.renewAt) {
      this.renewAt = performance.now() + CREDENTIAL_LIFETIME_MS;
      this.renewal = this.renew();
    }
    await this.renewal;
    return this.session.access;
  }

  /** The object, or undefined for a 404. Any other failure is an outage. */
  async asGateway(call: Call): Promise<Manifest | undefined> {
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
  async asCaller(token: string, call: Call): Promise<Answer> {
    const answer = await this.send(call, token);
    if (answer.status >= 300 && ![401, 403, 404].includes(answer.status)) throw outageOf(call, answer);
    if (answer.status >= 300 && performance.now() < this.mayBeStartingUntil) await this.checkReady(call.step);
    return answer;
  }

  async close(): Promise<void> {
    await Promise.all([this.session.asGateway.destroy(), this.session.asCaller.destroy()]);
  }

  /** An API server that has just started denies everyone, until it has read its own RBAC rules. */
  private async checkReady(step: Step): Promise<void> {
    const call = { step, path: READY_PATH };
    const answer = await this.send(call, undefined);
    if (answer.status === 403 || answer.status >= 500) throw outageOf(call, answer);
    this.mayBeStartingUntil = 0;
  }

  private async renew(): Promise<void> {
    // A file caught in mid-rotation leaves the last credential in use; if that has expired, the 401 is logged.
    const access = await this.kubeconfig.access().catch(() => this.session.access);
    const old = this.session;
    if (access.key === old.access.key) {
      this.session = { ...old, access };
      return;
    }
    this.session = sessionFor(access);
    void Promise.allSettled([old.asGateway.close(), old.asCaller.close()]);
  }

  private send(call: Call, token: string | undefined): Promise<Answer> {
    return this.inFlight.run(async () => {
      const abort = new AbortController();
      let status = 'none';
      try {
        // The signal alone would not do: undici heeds it only once it has a connection.
        const answer = await within(ANSWER_TIMEOUT_MS, this.exchange(call, token, abort.signal), () => {
          throw new Error(`no answer in ${ANSWER_TIMEOUT_MS} ms`);
        });
        status = String(answer.status);
        return answer;
      } catch (error) {
        abort.abort();
        this.mayBeStartingUntil = performance.now() + START_UP_MS;
        throw new Outage(call.step, `${nameOf(call)}: ${messageOf(error)}`);
      } finally {
        this.counts.set(status, (this.counts.get(status) ?? 0) + 1);
      }
    });
  }

  private async exchange(call: Call, token: string | undefined, signal: AbortSignal): Promise<Answer> {
    const { url, headers } = await this.access();
    const pool = token === undefined ? this.session.asGateway : this.session.asCaller;
    const response = await pool.request({
      method: call.method ?? 'GET',
      path: basePath(url, call.workspace) + call.path,
      headers: {
        ...(token === undefined ? headers : { Authorization: `Bearer ${token}` }),
        Accept: 'application/json',
        'Content-Type': call.method === 'PATCH' ? 'application/merge-patch+json' : 'application/json',
        'User-Agent': 'sluice',
      },
      body: call.body && JSON.stringify(call.body),
      signal,
    });
    // An error page need not be JSON, and a parser's complaint would quote what may be a Secret.
    const body: unknown = await response.body.json().catch(() => undefined);
    if (isRecord(body)) return { status: response.statusCode, body };
    if (response.statusCode < 300 && call.path !== READY_PATH)
      throw new Error('the answer is cut short or not a JSON object');
    return { status: response.statusCode, body: {} };
  }
}

function sessionFor(access: ApiServerAccess): Session {
  const pool = (tls: ApiServerAccess['tls']): Pool =>
    new Pool(access.url.origin, {
      connect: { ...tls, timeout: ANSWER_TIMEOUT_MS },
      keepAliveTimeout: KEEP_ALIVE_MS,
      maxResponseSize: MAX_ANSWER_BYTES,
    });
  return { access, asGateway: pool(access.tls), asCaller: pool(withoutClientCertificate(access.tls)) };
}

function outageOf(call: Call, { status, body }: Answer): Outage {
  return new Outage(call.step, `${nameOf(call)}: ${status} ${textAt(body, 'message') ?? ''}`);
}

function nameOf({ method = 'GET', path }: Call): string {
  return `${method} ${path}`;
}
