import { jsonIn, textAt } from '../../contract/dot-path.js';
import { checkNotExhausted, messageOf, Refusal, type RefusalCode } from '../../contract/refusal.js';
import type { Endpoint } from '../../core/confinement/endpoints.js';
import type { Requester } from '../../core/relay/downstream.js';
import { type Fetched, fetchWhole } from '../../core/relay/fetch-whole.js';
import { withCredentials } from '../../core/relay/headers.js';
import { mayBeProxyFailure, proxyFailure } from '../../core/transport/api-server.js';
import type { Route } from '../../core/transport/route.js';
import type { ByteStream } from '../../http/byte-stream.js';
import type { HttpClient } from '../../http/client.js';
import { Offer } from '../../http/websocket/handshake.js';
import { EXEC_PROTOCOLS, type ExecQuery, formatExecQuery } from '../../protocol/channels.js';
import { type AgentMessage, boundedResult } from '../../protocol/exec.js';
import type { ExecResult } from '../../protocol/exec-result.js';
import { clock } from '../../support/clock.js';
import type { Meter } from '../../support/meter.js';
import type { ClaimStart } from './exec-starts.js';

/** For each of the agent's answers. */
export const AGENT_TIMEOUT_MS = 10_000;
const MAX_ANSWER_BYTES = 2 * 1024 * 1024;
const MAX_REFUSAL_BYTES = 16 * 1024;
const MAX_QUOTE_LENGTH = 512;
const MAX_TRIES = 3;
const RETRY_DELAY_MS = 100;
/** The agent's refusals that are the caller's to hear. */
const RELAYED_STATUSES = [400, 403, 404, 409, 429] as const;
const UNMETERED: Meter = { onBuffered() {} };

/** Hears each result. With none, the message may or may not have taken effect. */
export type AgentListener = (agent: AgentPort, message: AgentMessage, result: ExecResult | undefined) => void;

/** The exec port of one workload's agent, which may answer anything, late or never. */
export class AgentPort {
  constructor(
    private route: Route,
    private readonly client: HttpClient,
    private readonly maxOutputBytes: number,
    private readonly meter: Requester,
    private readonly listener?: AgentListener,
    private readonly claim?: ClaimStart,
  ) {}

  /** The same port, for use after the call has ended. */
  detached(): AgentPort {
    return new AgentPort(this.route, this.client, this.maxOutputBytes, UNMETERED);
  }

  /** One agent takes a message only once, so it is sent again if it may not have arrived. `timeoutMs` covers all tries. */
  async send(message: AgentMessage, timeoutMs: number): Promise<ExecResult> {
    const result = await this.sendWithRetries(message, timeoutMs).catch((error: unknown) => {
      const isRefusedByAgent = error instanceof Refusal && error.step === 'relay' && error.code < 500;
      if (!isRefusedByAgent) this.listener?.(this, message, undefined);
      throw error;
    });
    this.listener?.(this, message, result);
    return result;
  }

  private async sendWithRetries(message: AgentMessage, timeoutMs: number): Promise<ExecResult> {
    const deadline = clock.now() + timeoutMs;
    for (let tries = 1; ; tries++) {
      const endpoint = this.route.next();
      const release = message.action === 'start' ? this.claim?.(message, endpoint) : undefined;
      const fetched = await fetchWhole(this.client, endpoint, {
        method: 'POST',
        target: `${endpoint.basePath}/exec`,
        headers: withCredentials(['Content-Type', 'application/json'], this.route.token, endpoint),
        body: Buffer.from(JSON.stringify(message)),
        timeoutMs: deadline - clock.now(),
        maxAnswerBytes: MAX_ANSWER_BYTES,
        meter: this.meter,
      });
      const isBroken = fetched.type === 'error';
      const status = fetched.type === 'answer' ? fetched.status : 0;
      const mayHaveRun = isBroken ? fetched.stage !== 'connecting' : status < 400 || status >= 500;
      if (!mayHaveRun) release?.();
      if (isBroken) checkNotExhausted(fetched.error);
      const again = isBroken || (status >= 502 && status <= 504);
      // services/proxy may pick another Pod each time.
      const mayRunTwice = message.action === 'start' && mayHaveRun && endpoint.type === 'serviceProxy';
      if (!again || mayRunTwice || tries === MAX_TRIES) return this.resultOf(fetched, endpoint, message);
      await clock.sleep(RETRY_DELAY_MS * tries);
      if (isBroken) {
        this.route.invalidate();
        this.route = await this.route.renew();
      }
    }
  }

  private resultOf(fetched: Fetched, endpoint: Endpoint, message: AgentMessage): ExecResult {
    const { status, body } = answerOf(fetched, this.route, endpoint, "the agent's answer is over 2 MiB");
    const answer = jsonIn(body.toString());
    const code = RELAYED_STATUSES.find((each) => each === status);
    if (code)
      throw refused(code, textAt(answer, 'message') ?? textAt(answer, 'error') ?? body.toString().trim());
    const result = status < 300 ? boundedResult(answer, message, this.maxOutputBytes) : undefined;
    if (!result) throw new Refusal(502, 'relay', `the agent's answer (status ${status}) is no exec result`);
    return result;
  }
}

/** Starts an interactive command, and gives the connection that carries its streams. It is never tried twice. */
export async function openAgentSocket(
  client: HttpClient,
  route: Route,
  command: ExecQuery,
  meter: Requester,
): Promise<ByteStream> {
  const endpoint = route.next();
  const offer = new Offer(EXEC_PROTOCOLS[0]);
  const fetched = await fetchWhole(client, endpoint, {
    method: 'GET',
    target: `/exec${formatExecQuery(command)}`,
    headers: withCredentials(offer.headers, route.token, endpoint),
    upgrade: 'websocket',
    timeoutMs: AGENT_TIMEOUT_MS,
    maxAnswerBytes: MAX_REFUSAL_BYTES,
    meter,
  });
  if (fetched.type === 'upgrade') {
    if (offer.isAcceptedBy(fetched.headers)) return fetched.stream;
    fetched.stream.destroy();
    throw new Refusal(502, 'relay', "the agent's WebSocket handshake is not valid");
  }
  if (fetched.type === 'error') {
    checkNotExhausted(fetched.error);
    route.invalidate();
  }
  const { status, body } = answerOf(fetched, route, endpoint, 'the agent gave no valid answer');
  if (status === 431) throw new Refusal(431, 'relay', 'the command is too long for the agent');
  if (status === 404 || status === 405)
    throw new Refusal(502, 'relay', "the workload's agent has no interactive exec; use a newer Sluice agent");
  throw refused(502, textAt(jsonIn(body.toString()), 'message') ?? `status ${status}`);
}

/** Throws unless the agent itself has answered, and has accepted the control token. */
function answerOf(
  fetched: Fetched,
  route: Route,
  endpoint: Endpoint,
  ifOversized: string,
): { status: number; body: Buffer } {
  if (fetched.type === 'error') {
    const detail = `${endpoint.origin}: ${messageOf(fetched.error)}`;
    throw new Refusal(502, 'relay', 'the agent cannot be reached', { detail });
  }
  if (fetched.type === 'late') throw new Refusal(504, 'relay', 'the agent did not answer in time');
  if (fetched.type !== 'answer') throw new Refusal(502, 'relay', ifOversized);
  const { status, body } = fetched;
  const failure = endpoint.type === 'serviceProxy' && mayBeProxyFailure(status) && proxyFailure(status, body);
  if (failure) throw failure;
  if (status !== 401) return fetched;
  route.invalidateCredentials();
  throw new Refusal(502, 'relay', 'the agent does not accept the control token');
}

function refused(code: RefusalCode, said: string): Refusal {
  return new Refusal(code, 'relay', 'the agent refused', { quote: said.slice(0, MAX_QUOTE_LENGTH) });
}
