import { jsonIn, textAt } from '../../contract/dot-path.js';
import { checkNotExhausted, messageOf, Refusal } from '../../contract/refusal.js';
import { fetchWhole } from '../../core/relay/fetch-whole.js';
import { withCredentials } from '../../core/relay/headers.js';
import type { Requester } from '../../core/relay/requester.js';
import { mayBeProxyFailure, proxyFailure } from '../../core/transport/proxy-failure.js';
import type { Route } from '../../core/transport/route.js';
import type { HttpClient } from '../../http/client.js';
import { type AgentMessage, boundedResult } from '../../protocol/exec.js';
import type { ExecResult } from '../../protocol/exec-result.js';
import { clock } from '../../support/clock.js';
import type { Meter } from '../../support/meter.js';
import type { ClaimStart } from './exec-starts.js';

/** For each of the agent's answers. */
export const AGENT_TIMEOUT_MS = 10_000;
const MAX_ANSWER_BYTES = 2 * 1024 * 1024;
const MAX_QUOTE_LENGTH = 512;
const MAX_TRIES = 3;
const RETRY_DELAY_MS = 100;
const UNMETERED: Meter = { onBuffered() {} };

type Try = ({ readonly status: number; readonly body: Buffer } | { readonly error: unknown }) & {
  readonly mayHaveRun: boolean;
};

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
      const outcome = await this.post(message, deadline - clock.now());
      const again = 'error' in outcome || (outcome.status >= 502 && outcome.status <= 504);
      // services/proxy may pick another Pod each time.
      const mayRunTwice = message.action === 'start' && outcome.mayHaveRun && this.isViaApiServer;
      if (!again || mayRunTwice || tries === MAX_TRIES) return this.interpret(outcome, message);
      await clock.sleep(RETRY_DELAY_MS * tries);
      if ('error' in outcome) {
        this.route.invalidate();
        this.route = await this.route.renew();
      }
    }
  }

  private async post(message: AgentMessage, timeoutMs: number): Promise<Try> {
    const endpoint = this.route.next();
    const release = message.action === 'start' ? this.claim?.(message, endpoint) : undefined;
    const fetched = await fetchWhole(this.client, endpoint, {
      method: 'POST',
      target: `${endpoint.basePath}/exec`,
      headers: withCredentials(['Content-Type', 'application/json'], this.route.token, endpoint),
      body: Buffer.from(JSON.stringify(message)),
      timeoutMs,
      maxAnswerBytes: MAX_ANSWER_BYTES,
      meter: this.meter,
    });
    const isUnsent = fetched.type === 'error' && fetched.stage === 'connecting';
    const isRefused = fetched.type === 'answer' && fetched.status >= 400 && fetched.status < 500;
    const mayHaveRun = !isUnsent && !isRefused;
    if (!mayHaveRun) release?.();
    if (fetched.type === 'error') checkNotExhausted(fetched.error);
    if (fetched.type === 'answer') return { mayHaveRun, ...fetched };
    if (fetched.type === 'error')
      return { mayHaveRun, error: `${endpoint.origin}: ${messageOf(fetched.error)}` };
    if (fetched.type === 'late') throw new Refusal(504, 'relay', 'the agent did not answer in time');
    throw new Refusal(502, 'relay', "the agent's answer is over 2 MiB");
  }

  private get isViaApiServer(): boolean {
    return this.route.endpoints[0]?.type === 'serviceProxy';
  }

  private interpret(outcome: Try, message: AgentMessage): ExecResult {
    if ('error' in outcome) {
      throw new Refusal(502, 'relay', 'the agent cannot be reached', { detail: messageOf(outcome.error) });
    }
    const { status, body } = outcome;
    const failure = this.isViaApiServer && mayBeProxyFailure(status) && proxyFailure(status, body);
    if (failure) throw failure;
    if (status === 401) {
      this.route.invalidateCredentials();
      throw new Refusal(502, 'relay', 'the agent does not accept the control token');
    }
    const answer = jsonIn(body.toString());
    if (status === 400 || status === 403 || status === 404 || status === 409 || status === 429) {
      const said = textAt(answer, 'message') ?? textAt(answer, 'error') ?? body.toString().trim();
      throw new Refusal(status, 'relay', 'the agent refused', { quote: said.slice(0, MAX_QUOTE_LENGTH) });
    }
    const result = status < 300 ? boundedResult(answer, message, this.maxOutputBytes) : undefined;
    if (!result) throw new Refusal(502, 'relay', `the agent's answer (status ${status}) is no exec result`);
    return result;
  }
}
