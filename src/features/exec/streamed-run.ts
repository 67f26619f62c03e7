import type { Refusal } from '../../contract/refusal.js';
import type { Downstream, Upstream } from '../../core/relay/downstream.js';
import type { RawHeaders } from '../../http/message.js';
import { CHANNEL, type ExecEnding } from '../../protocol/channels.js';
import type { AgentStart } from '../../protocol/exec.js';
import type { ExecResult } from '../../protocol/exec-result.js';
import type { AgentPort } from './agent-port.js';
import { type RunWatcher, runToEnd } from './exec-run.js';
import { type ExecHandshake, ExecSocket } from './exec-socket.js';

export const NEEDS_SESSION = 'the component in the annotation sluice.dev/interactive';
const FOR_CP = `such output, and kubectl cp, need ${NEEDS_SESSION}`;
/** What an agent puts in place of bytes that are not UTF-8. Faros' does so without saying. */
const REPLACEMENT = '\ufffd';

/** A bounded command behind a WebSocket, so that `kubectl exec` also works where there is no interactive exec. */
export class StreamedRun implements Upstream, RunWatcher {
  isAbandoned = false;
  readonly isHandedOver = false;
  private readonly caller: ExecSocket;
  private readonly shown = { stdout: 0, stderr: 0 };

  constructor(downstream: Downstream, handshake: ExecHandshake, headers: RawHeaders) {
    downstream.upstream = this;
    this.caller = new ExecSocket(downstream, handshake, headers, {
      onStream: () => true,
      onControl() {},
      // The contract bounds the output, so nothing need be held back.
      onDrain() {},
      onClose: () => this.release(),
    });
    this.caller.start();
  }

  async run(agent: AgentPort, start: AgentStart): Promise<void> {
    const result = await runToEnd(agent, start, this);
    this.onProgress(result);
    this.caller.end(endingOf(result, start));
  }

  onProgress(result: ExecResult): void {
    for (const stream of ['stdout', 'stderr'] as const) {
      // Nothing damaged is sent: kubectl cp exits as soon as it has what looks like a whole archive.
      const [intact = ''] = (result[stream] ?? '').split(REPLACEMENT, 1);
      const fresh = intact.slice(this.shown[stream]);
      this.shown[stream] += fresh.length;
      if (fresh) this.caller.send(CHANNEL[stream], Buffer.from(fresh));
    }
  }

  interrupt(cause: Refusal): void {
    this.caller.interrupt(cause);
  }

  release(): void {
    this.isAbandoned = true;
  }
}

/** Output that is not whole must never look like success: `kubectl cp` would save a corrupt file. */
function endingOf(result: ExecResult, { timeoutMs, maxOutputBytes }: AgentStart): ExecEnding {
  const { state, exitCode = 0, stdout = '', stderr = '' } = result;
  if (state === 'timed_out') return { failure: `the command timed out after ${timeoutMs / 1000} s` };
  if (state === 'canceled') return { failure: 'the command was canceled' };
  if (result.truncated) return { failure: `the output was cut at ${maxOutputBytes} bytes; ${FOR_CP}` };
  if (result.invalidUtf8 || (stdout + stderr).includes(REPLACEMENT))
    return { failure: `the output was not UTF-8 text, so it stops there; ${FOR_CP}` };
  // Some agents report a failure with code 0, or with one that would wrap around to it.
  return { exitCode: exitCode & 0xff || (state === 'succeeded' && exitCode === 0 ? 0 : 1) };
}
