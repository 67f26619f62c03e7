import { Refusal } from '../../contract/refusal.js';
import type { AgentStart } from '../../protocol/exec.js';
import { type ExecResult, isFinished } from '../../protocol/exec-result.js';
import { clock } from '../../support/clock.js';
import { AGENT_TIMEOUT_MS } from './agent-answers.js';
import type { AgentPort } from './agent-port.js';

const CANCEL_TIMEOUT_MS = 1000;
/** How long past its timeout a run waits for the agent to end it. */
const RUN_GRACE_MS = 5000;
const FIRST_POLL_MS = 10;
const MAX_POLL_MS = 250;

/** A bounded command that a call waits for. The gateway keeps nothing of it afterwards: sessions live in the agent. */
export class ExecRun {
  /** Aborted when the caller has left. The command is then cancelled, unless it is handed over. */
  readonly abandoned = new AbortController();
  private isHandedOver = false;
  private latest: ExecResult | undefined;

  constructor(private readonly agent: AgentPort) {}

  /** Leaves the command running. Gives what is known of it, so that the caller can poll elsewhere. */
  handOver(): ExecResult | undefined {
    this.isHandedOver = !this.abandoned.signal.aborted;
    return this.latest;
  }

  /** Starts the command, and polls until it ends. */
  async toEnd(start: AgentStart, onProgress?: (result: ExecResult) => void): Promise<ExecResult> {
    const { sessionID, requestID, callerKey } = start;
    const deadline = clock.now() + start.timeoutMs + RUN_GRACE_MS;
    const timeLeftMs = (): number => Math.min(AGENT_TIMEOUT_MS, deadline - clock.now());
    const ask = (action: 'poll' | 'cancel', timeoutMs: number): Promise<ExecResult> =>
      this.agent.send(
        { action, sessionID: this.latest?.sessionID ?? sessionID, requestID, callerKey },
        timeoutMs,
      );
    const cancel = async (): Promise<ExecResult | undefined> =>
      this.isHandedOver ? undefined : ask('cancel', CANCEL_TIMEOUT_MS).catch(() => undefined);

    this.latest = { sessionID, requestID, state: 'queued' };
    try {
      // Not cut short when the caller leaves: a cancel could then overtake it.
      this.latest = await this.agent.send(start, timeLeftMs());
      for (let delay = FIRST_POLL_MS; !isFinished(this.latest.state); delay *= 1.5) {
        onProgress?.(this.latest);
        await clock.sleep(Math.min(delay, MAX_POLL_MS));
        if (this.abandoned.signal.aborted || timeLeftMs() <= 0) break;
        this.latest = await ask('poll', timeLeftMs());
      }
      if (isFinished(this.latest.state)) return this.latest;
    } catch (error) {
      // After a refusal, the session is gone or is another request's.
      if (!(error instanceof Refusal) || error.code < 500) throw error;
      // Timers may fire a millisecond early.
      if (error.code !== 504 || timeLeftMs() > FIRST_POLL_MS) {
        await cancel();
        throw error;
      }
    }
    return { ...this.latest, ...(await cancel()), state: 'timed_out', exitCode: undefined };
  }
}
