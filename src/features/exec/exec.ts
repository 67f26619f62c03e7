import type { Downstream, Upstream } from '../../core/relay/downstream.js';
import { readWholeBody } from '../../core/relay/request-body.js';
import { parseJson } from '../../protocol/body.js';
import { type ExecScope, MAX_EXEC_BODY_BYTES, toAgentMessage } from '../../protocol/exec.js';
import type { ExecResult } from '../../protocol/exec-result.js';
import { AGENT_TIMEOUT_MS, type AgentPort } from './agent-port.js';
import { type RunWatcher, runToEnd } from './exec-run.js';

/** One exec action. The gateway keeps nothing of it afterwards: sessions live in the agent. */
export class Exec implements Upstream, RunWatcher {
  private readonly abandoned = new AbortController();
  isHandedOver = false;
  /** What is known of a run so far. */
  private latest: ExecResult | undefined;

  constructor(
    private readonly downstream: Downstream,
    private readonly scope: ExecScope,
    private readonly agent: AgentPort,
  ) {}

  async serve(bodyTimeoutMs: number): Promise<void> {
    const { downstream } = this;
    downstream.upstream = this;
    const body = parseJson(
      await readWholeBody(downstream, MAX_EXEC_BODY_BYTES, bodyTimeoutMs, this.abandoned.signal),
    );
    // Headers are read as Latin-1, and the key must compare equal to a requestID in UTF-8.
    const key = Buffer.from(downstream.head.headers.get('idempotency-key') ?? '', 'latin1').toString();
    const { message, wait } = toAgentMessage(body, key, this.scope);
    downstream.noteActivity();
    const result =
      wait && message.action === 'start'
        ? await runToEnd(this.agent, message, this)
        : await this.agent.send(message, AGENT_TIMEOUT_MS);
    this.answer(result);
  }

  get isAbandoned(): boolean {
    return this.abandoned.signal.aborted;
  }

  onProgress(result: ExecResult): void {
    this.latest = result;
  }

  release(): void {
    this.abandoned.abort();
  }

  /** Leaves the command running, and gives the caller its session to poll elsewhere. */
  handOver(): void {
    this.isHandedOver = !this.isAbandoned;
    if (this.latest) this.answer(this.latest);
  }

  private answer(result: ExecResult): void {
    if (this.downstream.isOpen && this.downstream.status === 0)
      this.downstream.respondJson(200, JSON.stringify(result));
  }
}
