import type { ZodType } from 'zod';
import { sha256 } from '../../contract/caller.js';
import { jsonIn, textAt } from '../../contract/dot-path.js';
import { checkNotExhausted, Refusal } from '../../contract/refusal.js';
import type { Requester } from '../../core/relay/downstream.js';
import { fetchWhole } from '../../core/relay/fetch-whole.js';
import { withCredentials } from '../../core/relay/headers.js';
import type { Route } from '../../core/transport/route.js';
import type { HttpClient } from '../../http/client.js';
import {
  type AgentAnswer,
  type AgentRequest,
  agentAnswerSchema,
  type Census,
  censusSchema,
} from '../../protocol/commands.js';
import { type AgentMessage, boundedResult } from '../../protocol/exec.js';
import type { ExecResult } from '../../protocol/exec-result.js';
import { clock } from '../../support/clock.js';
import type { Meter } from '../../support/meter.js';
import { answerOf, keepsNoCommands, refused } from './agent-answers.js';
import type { ClaimStart, Start } from './exec-starts.js';

const MIB = 1024 * 1024;
const MAX_ANSWER_BYTES = 2 * MIB;
const MAX_CENSUS_BYTES = MIB / 4;
const MAX_TRIES = 3;
const RETRY_DELAY_MS = 100;
/** The agent's refusals that are the caller's to hear. */
const RELAYED_STATUSES = [400, 403, 404, 409, 429] as const;

export const UNMETERED: Meter = { onBuffered() {} };

interface Answer {
  readonly status: number;
  readonly body: Buffer;
}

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

  /** About a bounded command. */
  async send(message: AgentMessage, timeoutMs: number): Promise<ExecResult> {
    const result = await this.post(
      '/exec',
      message,
      message.action === 'start' ? message : undefined,
      timeoutMs,
    )
      .then((answer) => checkedAnswer(answer, (json) => boundedResult(json, message, this.maxOutputBytes)))
      .catch((error: unknown) => {
        const isRefusedByAgent = error instanceof Refusal && error.step === 'relay' && error.code < 500;
        if (!isRefusedByAgent) this.listener?.(this, message, undefined);
        throw error;
      });
    this.listener?.(this, message, result);
    return result;
  }

  /** About the commands that the agent keeps. */
  async ask(message: AgentRequest, timeoutMs: number): Promise<AgentAnswer> {
    const { request, terms } = message;
    const start = terms && { sessionID: terms.id, fingerprint: sha256(JSON.stringify(request)) };
    return answerAbout(await this.post('/commands', message, start, timeoutMs), agentAnswerSchema);
  }

  /** Whose commands run there, once those of `end` are killed. */
  async census(end: readonly string[], timeoutMs: number): Promise<Census> {
    const answer = await this.post('/running', { end }, undefined, timeoutMs, MAX_CENSUS_BYTES);
    return answerAbout(answer, censusSchema);
  }

  /** One agent takes a message only once, so it is sent again if it may not have arrived. `timeoutMs` covers all tries. */
  private async post(
    path: string,
    message: object,
    start: Start | undefined,
    timeoutMs: number,
    maxAnswerBytes = MAX_ANSWER_BYTES,
  ): Promise<Answer> {
    const deadline = clock.now() + timeoutMs;
    for (let tries = 1; ; tries++) {
      const endpoint = this.route.next();
      const release = start && this.claim?.(start, endpoint);
      const fetched = await fetchWhole(this.client, endpoint, {
        method: 'POST',
        target: endpoint.basePath + path,
        headers: withCredentials(['Content-Type', 'application/json'], this.route.token, endpoint),
        body: Buffer.from(JSON.stringify(message)),
        timeoutMs: deadline - clock.now(),
        maxAnswerBytes,
        meter: this.meter,
      });
      const isBroken = fetched.type === 'error';
      const status = fetched.type === 'answer' ? fetched.status : 0;
      const mayHaveRun = isBroken ? fetched.stage !== 'connecting' : status < 400 || status >= 500;
      if (!mayHaveRun) release?.();
      if (isBroken) checkNotExhausted(fetched.error);
      const again = isBroken || (status >= 502 && status <= 504);
      // services/proxy may pick another Pod each time.
      const mayRunTwice = start && mayHaveRun && endpoint.type === 'serviceProxy';
      if (!again || mayRunTwice || tries === MAX_TRIES)
        return answerOf(
          fetched,
          this.route,
          endpoint,
          `the agent's answer is over ${maxAnswerBytes / MIB} MiB`,
        );
      await clock.sleep(RETRY_DELAY_MS * tries);
      if (isBroken) {
        this.route.invalidate();
        this.route = await this.route.renew();
      }
    }
  }
}

function answerAbout<Result>(answer: Answer, schema: ZodType<Result>): Result {
  if (answer.status === 404 || answer.status === 405) throw keepsNoCommands();
  if (answer.status === 501) throw refused(501, saidIn(answer));
  return checkedAnswer(answer, (json) => schema.safeParse(json).data);
}

function checkedAnswer<Result>(answer: Answer, read: (json: unknown) => Result | undefined): Result {
  const { status, body } = answer;
  const code = RELAYED_STATUSES.find((each) => each === status);
  if (code) throw refused(code, saidIn(answer));
  const result = status < 300 ? read(jsonIn(body.toString())) : undefined;
  if (!result) throw new Refusal(502, 'relay', `the agent's answer (status ${status}) is no exec result`);
  return result;
}

function saidIn({ body }: Answer): string {
  const json = jsonIn(body.toString());
  return textAt(json, 'message') ?? textAt(json, 'error') ?? body.toString().trim();
}
