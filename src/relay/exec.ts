import { setTimeout as sleep } from 'node:timers/promises';
import { parseJson } from '../contract/body.js';
import { type ExecResult, isFinished } from '../contract/exec.js';
import {
  type AgentMessage,
  type AgentStart,
  type ExecScope,
  MAX_EXEC_BODY_BYTES,
  toAgentMessage,
} from '../contract/exec-protocol.js';
import { Refusal } from '../contract/refusal.js';
import type { AgentPort } from './agent-call.js';
import type { Exchange, Work } from './exchange.js';
import { readWholeBody } from './request-body.js';

const AGENT_TIMEOUT_MS = 10_000;
const CANCEL_TIMEOUT_MS = 1000;
/** How long past its timeout a run waits for the agent to end it. */
const RUN_GRACE_MS = 5000;
const FIRST_POLL_MS = 10;
const MAX_POLL_MS = 250;

/** One exec action. The gateway keeps nothing of it afterwards: sessions live in the agent. */
export class Exec implements Work {
  private abandoned = false;
  private handedOver = false;
  /** What is known of a run so far. */
  private latest: ExecResult | undefined;

  constructor(
    private readonly exchange: Exchange,
    private readonly scope: ExecScope,
    private readonly agent: AgentPort,
  ) {}

  async serve(): Promise<void> {
    const { exchange } = this;
    exchange.work = this;
    const body = parseJson(await readWholeBody(exchange, MAX_EXEC_BODY_BYTES));
    // Node reads header bytes as Latin-1, and the key must compare equal to a requestID in UTF-8.
    const key = Buffer.from(String(exchange.request.headers['idempotency-key'] ?? ''), 'latin1').toString();
    const { message, wait } = toAgentMessage(body, key, this.scope);
    exchange.noteActivity();
    const result =
      wait && message.action === 'start'
        ? await this.run(message)
        : await this.agent.send(message, AGENT_TIMEOUT_MS);
    this.answer(result);
  }

  release(): void {
    this.abandoned = true;
  }

  /** Leaves the command running, and gives the caller its session to poll elsewhere. */
  handOver(): void {
    this.handedOver = !this.abandoned;
    if (this.latest) this.answer(this.latest);
  }

  private answer(result: ExecResult): void {
    if (this.exchange.isOpen && this.exchange.status === 0)
      this.exchange.answerJson(200, JSON.stringify(result));
  }

  private async run(start: AgentStart): Promise<ExecResult> {
    const { sessionID, requestID, callerKey } = start;
    const session = (): Omit<AgentMessage, 'action'> => ({
      sessionID: this.latest?.sessionID ?? sessionID,
      requestID,
      callerKey,
    });
    const deadline = performance.now() + start.timeoutMs + RUN_GRACE_MS;
    const patience = (): number => Math.min(AGENT_TIMEOUT_MS, deadline - performance.now());
    const cancel = async (): Promise<ExecResult | undefined> =>
      this.handedOver
        ? undefined
        : this.agent.send({ action: 'cancel', ...session() }, CANCEL_TIMEOUT_MS).catch(() => undefined);

    this.latest = { sessionID, requestID, state: 'queued' };
    try {
      // Not cut short when the caller leaves: a cancel could then overtake it.
      this.latest = await this.agent.send(start, patience());
      for (
        let delay = FIRST_POLL_MS;
        !isFinished(this.latest.state);
        delay = Math.min(delay * 1.5, MAX_POLL_MS)
      ) {
        await sleep(delay);
        if (this.abandoned || patience() <= 0) break;
        this.latest = await this.agent.send({ action: 'poll', ...session() }, patience());
      }
      if (isFinished(this.latest.state)) return this.latest;
    } catch (error) {
      // After a refusal, the session is gone or is another request's.
      if (!(error instanceof Refusal) || error.code < 500) throw error;
      // Timers may fire a millisecond early.
      if (error.code !== 504 || patience() > FIRST_POLL_MS) {
        await cancel();
        throw error;
      }
    }
    return { ...this.latest, ...(await cancel()), state: 'timed_out', exitCode: undefined };
  }
}
