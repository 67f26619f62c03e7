import { setTimeout as sleep } from 'node:timers/promises';
import { jsonIn, textAt } from '../contract/dot-path.js';
import type { ExecResult } from '../contract/exec.js';
import { type AgentMessage, boundedResult } from '../contract/exec-protocol.js';
import { messageOf, Refusal } from '../contract/refusal.js';
import type { Connections } from './connections.js';
import { addCredentials } from './headers.js';
import { mayBeProxyFailure, proxyFailure } from './proxy-failure.js';
import type { Route } from './route.js';

const MAX_ANSWER_BYTES = 2 * 1024 * 1024;
const MAX_QUOTE_LENGTH = 512;
const MAX_TRIES = 3;
const RETRY_DELAY_MS = 100;

type Try = { readonly status: number; readonly body: Buffer } | { readonly error: unknown };

/** The exec port of one workload's agent, which may answer anything, late or never. */
export class AgentPort {
  constructor(
    private route: Route,
    private readonly connections: Connections,
    private readonly maxOutputBytes: number,
  ) {}

  /** Every message is idempotent, so it is sent again if it may not have arrived. `timeoutMs` covers all tries. */
  async send(message: AgentMessage, timeoutMs: number): Promise<ExecResult> {
    const deadline = performance.now() + timeoutMs;
    for (let tries = 1; ; tries++) {
      const outcome = await this.post(message, deadline - performance.now());
      const again = 'error' in outcome || (outcome.status >= 502 && outcome.status <= 504);
      if (!again || tries === MAX_TRIES) return this.interpret(outcome, message);
      await sleep(RETRY_DELAY_MS * tries);
      if ('error' in outcome) {
        this.route.doubt();
        this.route = await this.route.renew();
      }
    }
  }

  private async post(message: AgentMessage, timeoutMs: number): Promise<Try> {
    const endpoint = this.route.next();
    const connection = this.connections.take(endpoint);
    let late = false;
    const timer = setTimeout(
      () => {
        late = true;
        connection.destroy();
      },
      Math.max(timeoutMs, 0),
    );
    try {
      const response = await connection.client.request({
        method: 'POST',
        path: `${endpoint.basePath}/exec`,
        headers: addCredentials(['Content-Type', 'application/json'], this.route.token, endpoint),
        body: JSON.stringify(message),
      });
      const chunks: Buffer[] = [];
      let bytes = 0;
      for await (const chunk of response.body as AsyncIterable<Buffer>) {
        bytes += chunk.length;
        if (bytes > MAX_ANSWER_BYTES) throw new Refusal(502, 'relay', "the agent's answer is over 2 MiB");
        chunks.push(chunk);
      }
      this.connections.giveBack(connection);
      return { status: response.statusCode, body: Buffer.concat(chunks) };
    } catch (error) {
      connection.destroy();
      if (late) throw new Refusal(504, 'relay', 'the agent did not answer in time');
      if (error instanceof Refusal) throw error;
      return { error: `${endpoint.origin}: ${messageOf(error)}` };
    } finally {
      clearTimeout(timer);
    }
  }

  private interpret(outcome: Try, message: AgentMessage): ExecResult {
    if ('error' in outcome) {
      throw new Refusal(502, 'relay', 'the agent cannot be reached', { detail: messageOf(outcome.error) });
    }
    const { status, body } = outcome;
    const viaApiServer = this.route.endpoints[0]?.apiServer !== undefined;
    const failure = viaApiServer && mayBeProxyFailure(status) && proxyFailure(status, body);
    if (failure) throw failure;
    if (status === 401) {
      this.route.doubt();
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
