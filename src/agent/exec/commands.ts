import type { WebSocket } from 'ws';
import { sha256 } from '../../contract/caller.js';
import { Refusal } from '../../contract/refusal.js';
import {
  type AgentAnswer,
  type AgentRequest,
  type AgentSession,
  type Census,
  type CommandRequest,
  MAX_ENDED,
  type Owner,
} from '../../protocol/commands.js';
import { atMost } from '../../support/deadline.js';
import type { Environment } from '../environment.js';
import type { Launch } from '../process/launch.js';
import { loadPty } from '../process/terminal.js';
import type { Workdir } from '../sync/workdir.js';
import { InteractiveCommand, type Ownership } from './interactive-command.js';
import { KeptOutput, OutputBudget } from './kept-output.js';

export interface Start extends Omit<Launch, 'cwd' | 'env'> {
  readonly workdir: string;
  readonly env?: Readonly<Record<string, string>> | undefined;
}

type Action<Name> = Extract<CommandRequest, { action: Name }>;

/** The commands that have streams: running, and lately ended. */
export class Commands {
  /** Oldest first. */
  private readonly all = new Set<InteractiveCommand>();
  private readonly fingerprints = new WeakMap<InteractiveCommand, string>();
  private readonly budget = new OutputBudget();

  constructor(
    private readonly workdir: Workdir,
    private readonly environment: Environment,
    private readonly checkCapacity: () => void,
  ) {}

  get running(): InteractiveCommand[] {
    return [...this.all].filter(({ ending }) => !ending);
  }

  /** Refuses, or gives what starts the command. That must be called before any wait, while there is still room. */
  admitStart(start: Start, session: AgentSession | undefined): (webSocket: WebSocket) => void {
    const launch = this.admit(start);
    const ownership = session && { owner: session.owner, terms: session.terms, isDetached: false };
    return (webSocket) => this.attach(this.add(launch, ownership), webSocket, session);
  }

  /** The same for a command that there is already. */
  admitAttach(session: AgentSession): (webSocket: WebSocket) => void {
    const { owner, request } = session;
    const command = this.find(owner, request?.id);
    if (!command || !request) throw new Refusal(410, 'resolve', 'no such command');
    command.checkAttach(request);
    return (webSocket) => this.attach(command, webSocket, session);
  }

  async handle({ request, owner, terms }: AgentRequest): Promise<AgentAnswer> {
    if (request.action === 'list')
      return answerWith(...[...this.all].filter((each) => isOwnedBy(each, owner)));
    if (request.action === 'detach') {
      if (!terms) throw new Refusal(400, 'parse', 'terms: a new command needs them');
      return answerWith(await this.detach(request, { owner, terms, isDetached: true }));
    }
    const command = this.find(owner, request.id);
    if (!command) return answerWith();
    if (request.action === 'read') return read(command, request);
    await command.kill();
    return answerWith(command);
  }

  async census(end: readonly string[]): Promise<Census> {
    const ending = new Set(end);
    const isToEnd = ({ ownership }: InteractiveCommand): unknown =>
      ownership?.terms.principals.some((each) => ending.has(each));
    await Promise.all(this.running.filter(isToEnd).map((command) => command.kill()));
    const terms = this.running.flatMap(({ ownership }) => ownership?.terms ?? []);
    const principals = [...new Set(terms.flatMap(({ principals }) => principals))];
    return { principals, isActive: terms.some(({ isPassive }) => !isPassive) };
  }

  async close(): Promise<void> {
    await Promise.all(this.running.map((command) => command.shutDown()));
  }

  private async detach(request: Action<'detach'>, ownership: Ownership): Promise<InteractiveCommand> {
    const spawnPty = request.tty ? await loadPty() : undefined;
    const fingerprint = sha256(JSON.stringify(request));
    const earlier = this.find(ownership.owner, ownership.terms.id);
    if (earlier && this.fingerprints.get(earlier) === fingerprint) return earlier;
    if (earlier)
      throw new Refusal(409, 'resolve', 'Idempotency-Key: it was already used for another command');
    const command = this.add(this.admit({ ...request, spawnPty }), ownership);
    this.fingerprints.set(command, fingerprint);
    return command;
  }

  private admit({ argv, stdin, spawnPty, size, waitsForOutput, workdir, env }: Start): Launch {
    const cwd = this.workdir.directory(workdir);
    this.checkCapacity();
    const variables = { ...this.environment.forChild(), ...env };
    return { argv, stdin, spawnPty, size, waitsForOutput, cwd, env: variables };
  }

  private add(launch: Launch, ownership: Ownership | undefined): InteractiveCommand {
    const command = new InteractiveCommand(launch, new KeptOutput(this.budget), ownership);
    this.all.add(command);
    void command.done.then(() => this.prune());
    return command;
  }

  private attach(command: InteractiveCommand, webSocket: WebSocket, session: AgentSession | undefined): void {
    command.attach(webSocket, session?.request);
    webSocket.on('close', () => this.prune());
  }

  private find(owner: Owner, id: string | undefined): InteractiveCommand | undefined {
    return [...this.all].find((command) => command.info.id === id && isOwnedBy(command, owner));
  }

  /** Commands whose callers have seen their end give way first, so that a detached one's result waits longest. */
  private prune(): void {
    const ended = [...this.all].filter(({ ending, isAttached }) => ending && !isAttached);
    const owned = ended.filter(({ ownership }) => ownership);
    owned.sort((a, b) => Number(b.isDelivered) - Number(a.isDelivered));
    const kept = new Set(owned.slice(-MAX_ENDED));
    for (const command of ended.filter((each) => !kept.has(each))) {
      this.all.delete(command);
      command.close();
    }
  }
}

function isOwnedBy({ ownership }: InteractiveCommand, { user, credential, isScoped }: Owner): boolean {
  return ownership?.owner.credential === credential || (!isScoped && ownership?.owner.user === user);
}

function answerWith(...commands: InteractiveCommand[]): AgentAnswer {
  return { commands: commands.map(({ info }) => info) };
}

async function read(
  command: InteractiveCommand,
  { from, maxBytes, waitSeconds }: Action<'read'>,
): Promise<AgentAnswer> {
  if (waitSeconds > 0) await atMost(waitSeconds * 1000, command.done);
  const { output } = command;
  const wanted = Math.min(from, output.end);
  const start = Math.max(wanted, output.start, output.end - maxBytes);
  const read = {
    output: output.tail(start).toString('base64'),
    missedBytes: start - wanted,
    next: output.end,
  };
  return { ...answerWith(command), read };
}
