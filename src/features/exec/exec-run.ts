import { Refusal } from '../../contract/refusal.js';
import type { AgentMessage, AgentStart } from '../../protocol/exec.js';
import { type ExecResult, isFinished } from '../../protocol/exec-result.js';
import { clock } from '../../support/clock.js';
import { AGENT_TIMEOUT_MS, type AgentPort } from './agent-port.js';

const CANCEL_TIMEOUT_MS = 1000;
/** How long past its timeout a run waits for the agent to end it. */
const RUN_GRACE_MS = 5000;
const FIRST_POLL_MS = 10;
const MAX_POLL_MS = 250;

export interface RunWatcher {
  /** Whether the caller has left. The command is then cancelled, unless it is handed over. */
  readonly isAbandoned: boolean;
  readonly isHandedOver: boolean;
  /** What is known of the command so far. */
  onProgress(result: ExecResult): void;
}

/** Starts a bounded command, and polls until it ends. */
export async function runToEnd(
  agent: AgentPort,
  start: AgentStart,
  watcher: RunWatcher,
): Promise<ExecResult> {
  const { sessionID, requestID, callerKey } = start;
  let latest: ExecResult = { sessionID, requestID, state: 'queued' };
  const session = (): Omit<AgentMessage, 'action'> => ({ sessionID: latest.sessionID, requestID, callerKey });
  const deadline = clock.now() + start.timeoutMs + RUN_GRACE_MS;
  const timeLeftMs = (): number => Math.min(AGENT_TIMEOUT_MS, deadline - clock.now());
  const cancel = async (): Promise<ExecResult | undefined> =>
    watcher.isHandedOver
      ? undefined
      : agent.send({ action: 'cancel', ...session() }, CANCEL_TIMEOUT_MS).catch(() => undefined);

  watcher.onProgress(latest);
  try {
    // Not cut short when the caller leaves: a cancel could then overtake it.
    latest = await agent.send(start, timeLeftMs());
    for (let delay = FIRST_POLL_MS; !isFinished(latest.state); delay = Math.min(delay * 1.5, MAX_POLL_MS)) {
      watcher.onProgress(latest);
      await clock.sleep(delay);
      if (watcher.isAbandoned || timeLeftMs() <= 0) break;
      latest = await agent.send({ action: 'poll', ...session() }, timeLeftMs());
    }
    if (isFinished(latest.state)) return latest;
  } catch (error) {
    // After a refusal, the session is gone or is another request's.
    if (!(error instanceof Refusal) || error.code < 500) throw error;
    // Timers may fire a millisecond early.
    if (error.code !== 504 || timeLeftMs() > FIRST_POLL_MS) {
      await cancel();
      throw error;
    }
  }
  return { ...latest, ...(await cancel()), state: 'timed_out', exitCode: undefined };
}
