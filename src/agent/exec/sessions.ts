import { Refusal } from '../../contract/refusal.js';
import { MAX_RUNNING } from '../../protocol/commands.js';
import type { AgentMessage, AgentStart } from '../../protocol/exec.js';
import { type ExecResult, isFinished } from '../../protocol/exec-result.js';
import type { Environment } from '../environment.js';
import type { Workdir } from '../sync/workdir.js';
import { Commands } from './commands.js';
import { Session } from './session.js';

const MAX_KEPT = 256;

/** Commands by session. Running ones are never dropped; the oldest finished one gives way to a new one. */
export class Sessions {
  /** Those with streams, which count towards the same limit. */
  readonly interactive: Commands;
  private readonly sessions = new Map<string, Session>();
  private isClosed = false;

  constructor(
    private readonly workdir: Workdir,
    private readonly environment: Environment,
  ) {
    this.interactive = new Commands(workdir, environment, () => this.checkCapacity());
  }

  async handle(message: AgentMessage): Promise<ExecResult> {
    const known = this.sessions.get(message.sessionID);
    if (known && known.start.callerKey !== message.callerKey) {
      throw new Refusal(403, 'authorize', 'sessionID: the session belongs to another caller');
    }
    if (message.action === 'start') return this.start(message, known).result();
    if (!known) throw new Refusal(404, 'resolve', 'sessionID: no such session');
    if (message.action === 'cancel') await known.stop('canceled');
    return known.result();
  }

  async close(): Promise<void> {
    this.isClosed = true;
    await Promise.all([
      ...[...this.sessions.values()].map((session) => session.stop('canceled')),
      this.interactive.close(),
    ]);
  }

  private checkCapacity(): void {
    if (this.isClosed) throw new Refusal(503, 'limit', 'the agent is stopping');
    const running = [...this.sessions.values()].filter((session) => !isFinished(session.state));
    if (running.length + this.interactive.running.length >= MAX_RUNNING)
      throw new Refusal(429, 'limit', `${MAX_RUNNING} commands are running already`);
  }

  /** Synchronous, so that two starts with one key cannot both find no session. */
  private start(message: AgentStart, known: Session | undefined): Session {
    const all = [...this.sessions.values()];
    const earlier =
      known ??
      all.find(({ start }) => start.callerKey === message.callerKey && start.requestID === message.requestID);
    if (earlier?.start.fingerprint === message.fingerprint) return earlier;
    if (earlier) throw new Refusal(409, 'resolve', 'requestID: it was already used for another command');

    this.workdir.checkSource(message);
    const cwd = this.workdir.directory(message.workDir);
    const finished = all
      .filter((session) => isFinished(session.state))
      .sort((a, b) => a.finishedAt - b.finishedAt);
    this.checkCapacity();
    if (all.length >= MAX_KEPT && finished[0]) this.sessions.delete(finished[0].start.sessionID);

    const session = new Session(message, cwd, this.environment.forChild());
    this.sessions.set(message.sessionID, session);
    return session;
  }
}
