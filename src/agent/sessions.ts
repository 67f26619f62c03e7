import { type ExecResult, isFinished } from '../contract/exec.js';
import type { AgentMessage, AgentStart } from '../contract/exec-protocol.js';
import { Refusal } from '../contract/refusal.js';
import type { Environment } from './environment.js';
import { Session } from './session.js';
import type { Workspace } from './workspace.js';

const MAX_RUNNING = 64;
const MAX_KEPT = 256;

/** Commands by session. Running ones are never dropped; the oldest finished one gives way to a new one. */
export class Sessions {
  private readonly sessions = new Map<string, Session>();

  constructor(
    private readonly workspace: Workspace,
    private readonly environment: Environment,
  ) {}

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
    await Promise.all([...this.sessions.values()].map((session) => session.stop('canceled')));
  }

  /** Synchronous, so that two starts with one key cannot both find no session. */
  private start(message: AgentStart, known: Session | undefined): Session {
    const all = [...this.sessions.values()];
    const earlier =
      known ??
      all.find(({ start }) => start.callerKey === message.callerKey && start.requestID === message.requestID);
    if (earlier?.start.fingerprint === message.fingerprint) return earlier;
    if (earlier) throw new Refusal(409, 'resolve', 'requestID: it was already used for another command');

    this.workspace.checkSource(message);
    const cwd = this.workspace.directory(message.workDir);
    const finished = all
      .filter((session) => isFinished(session.state))
      .sort((a, b) => a.finishedAt - b.finishedAt);
    if (all.length - finished.length >= MAX_RUNNING) {
      throw new Refusal(429, 'limit', `${MAX_RUNNING} commands are running already`);
    }
    if (all.length >= MAX_KEPT && finished[0]) this.sessions.delete(finished[0].start.sessionID);

    const session = new Session(message, cwd, this.environment.forChild());
    this.sessions.set(message.sessionID, session);
    return session;
  }
}
