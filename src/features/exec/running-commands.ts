import { LRUCache } from 'lru-cache';
import { type Caller, sha256 } from '../../contract/caller.js';
import type { ExecVerb } from '../../contract/contract.js';
import { Blocked, Refusal } from '../../contract/refusal.js';
import type { BackgroundWork, Call } from '../../core/call/call.js';
import type { Instance } from '../../core/call/instance.js';
import { copyOf } from '../../core/call/object-request.js';
import { OLDEST } from '../../core/confinement/replicas.js';
import type { Route } from '../../core/transport/route.js';
import type { HttpClient } from '../../http/client.js';
import type { Owner } from '../../protocol/commands.js';
import type { AgentStart } from '../../protocol/exec.js';
import { type ExecResult, isFinished } from '../../protocol/exec-result.js';
import { clock } from '../../support/clock.js';
import { type AgentListener, AgentPort } from './agent-port.js';
import { type Asker, askerOf, boundedAskerOf } from './askers.js';
import type { CommandEnding, CommandLog, RecordedCommand } from './command-log.js';
import { CommandTable, type Tracked } from './command-table.js';
import { ExecStarts } from './exec-starts.js';

/** Room for 4,000 commands with short arguments. */
const MAX_BYTES = 16 * 1024 * 1024;
const COMMAND_BYTES = 4000;
const MAX_FINISHED = 50_000;
const PATIENCE_MS = 60_000;
/** How long past its timeout an agent may take to end a command. */
const GRACE_MS = 5000;
/** Shorter than that, so that a command which times out is asked after once more. */
const POLL_MS = 4000;
const TICK_MS = 250;

/** The agent that an exec verb leads to. */
export interface ExecTarget {
  readonly instance: Instance;
  readonly verb: ExecVerb;
  readonly route: Route;
}

/** A command that an agent keeps under an id. */
interface Kept {
  readonly id: string;
  readonly owner: Owner;
  /** Absent if this call only attached to it. */
  readonly record?: RecordedCommand | undefined;
  /** In place of the call's own. */
  readonly caller?: Caller;
}

type FromCall = Pick<BackgroundWork, 'startedAt' | 'caller' | 'request' | 'workspace' | 'hasNoDeadline'>;

interface Running extends BackgroundWork, Tracked {
  readonly instance: Instance;
  readonly record: RecordedCommand;
  /** Tells a retry from another command in a session of the same name, after its agent has forgotten the first. */
  readonly digest: string;
  readonly ask: Asker;
  /** For one that has no timeout here: how long its agent may give no answer. */
  readonly patienceMs?: number;
  endsBy: number;
  pollAt: number;
  isActivity: boolean;
  isBlocked?: boolean;
  isCancelling?: boolean;
}

/** Commands that go on after the call that started them. Each is recorded once, and counts as activity. */
export class RunningCommands {
  private readonly running = new CommandTable<Running>(MAX_BYTES);
  /** The digests of those whose finish is recorded. It is empty for one that another replica started. */
  private readonly finished = new LRUCache<string, string>({
    maxSize: MAX_FINISHED,
    sizeCalculation: () => 1,
  });
  private readonly starts = new ExecStarts();
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly client: HttpClient,
    private readonly log: CommandLog,
    private readonly onActivity: (instance: Instance) => void,
  ) {}

  all(): BackgroundWork[] {
    return this.running.all();
  }

  /** The way to the agent for one call. All that the agent says through it is taken in. */
  agentFor(call: Call, { instance, verb, route }: ExecTarget): AgentPort {
    const replica = call.request?.scope.replica;
    const claim = this.starts.claimFor(`${instance.ref.key} ${instance.uid}`, (replica ?? OLDEST) !== OLDEST);
    const listener = this.listenerFor(call, instance);
    return new AgentPort(route, this.client, verb.maxOutputBytes, call, listener, claim);
  }

  knows({ instance }: ExecTarget, id: string): boolean {
    const key = keyOf(instance, id);
    return this.running.get(key) !== undefined || this.finished.has(key);
  }

  /** Looks after a command that no call may be attached to any more. */
  follow(call: Call, target: ExecTarget, { id, owner, record, caller }: Kept): void {
    const { instance } = target;
    const key = keyOf(instance, id);
    const known = this.running.get(key);
    if (known) known.pollAt = known.pollAt === Infinity ? Infinity : 0;
    if (this.knows(target, id)) return;
    const cancel = this.cancellerOf(key);
    // A token that has expired, or that only attached, must not take the command with it.
    const endsWithToken = record !== undefined && call.caller?.type === 'user';
    this.add(call, {
      key,
      digest: '',
      instance,
      record: record ?? this.log.resume(call, { command: id, interactive: true }),
      ask: askerOf(this.agentFor(call, target).detached(), structuredClone({ id, owner })),
      isActivity: !call.isPassive,
      patienceMs: PATIENCE_MS,
      endsBy: clock.now() + PATIENCE_MS,
      pollAt: 0,
      fail: failerOf(cancel, endsWithToken),
      ...(caller && { caller }),
    });
  }

  /** A call has seen the end of a command that an agent keeps. */
  noteEnd(call: Call, { instance }: ExecTarget, id: string, ending: CommandEnding): void {
    this.noteEnding(keyOf(instance, id), ending, () =>
      this.log.resume(call, { command: id, interactive: true }),
    );
  }

  /** Stops looking after commands, until another starts. */
  close(): void {
    clock.clear(this.timer);
    this.timer = undefined;
  }

  private listenerFor(call: Call, instance: Instance): AgentListener {
    return (agent, message, result) => {
      const sessionID = (message.action === 'start' && result?.sessionID) || message.sessionID;
      const key = keyOf(instance, `${message.callerKey} ${sessionID}`);
      if (message.action === 'start')
        this.noteStart(key, call, instance, agent, { ...message, sessionID }, result);
      if (result)
        this.noteEnding(key, result, () => this.log.resume(call, { session: sessionID, interactive: false }));
    };
  }

  private noteEnding(key: string, result: CommandEnding, record: () => RecordedCommand): void {
    const command = this.running.get(key);
    if (command) this.noteResult(command, result);
    else if (isFinished(result.state) && !this.finished.has(key)) {
      this.finished.set(key, '');
      record().finish(result);
    }
  }

  private noteStart(
    key: string,
    call: Call,
    instance: Instance,
    agent: AgentPort,
    { sessionID, requestID, callerKey, fingerprint, argv, timeoutMs }: AgentStart,
    result: ExecResult | undefined,
  ): void {
    const digest = sha256(`${requestID} ${fingerprint}`);
    const isActivity = !call.isPassive && result !== undefined;
    const known = this.running.get(key);
    if (known?.digest === digest) {
      known.isActivity ||= isActivity;
      return;
    }
    // If it is running again, its agent has forgotten the first time.
    const earlier = this.finished.get(key);
    const isOver = result ? isFinished(result.state) : earlier === digest;
    if (isOver && (earlier === digest || earlier === '')) return;

    const facts = { session: sessionID, interactive: false };
    this.add(call, {
      key,
      digest,
      instance,
      isActivity,
      record: this.log.start(call, facts, argv, result ? undefined : { unconfirmed: true }),
      ask: boundedAskerOf(agent.detached(), { sessionID, requestID, callerKey }),
      endsBy: clock.now() + timeoutMs + GRACE_MS,
      pollAt: nextPoll(instance),
      fail: this.cancellerOf(key),
    });
  }

  private add(call: Call, command: Omit<Running, 'bytes' | keyof FromCall> & Partial<FromCall>): void {
    const request = call.request && copyOf(call.request);
    this.finished.delete(command.key);
    this.running.add({
      bytes: COMMAND_BYTES + command.record.bytes,
      startedAt: call.startedAt,
      caller: request?.caller,
      request,
      workspace: structuredClone(call.workspace),
      hasNoDeadline: false,
      ...command,
    });
    this.timer ??= clock.setInterval(this.tick, TICK_MS).unref();
  }

  private cancellerOf(key: string): () => void {
    return () => {
      const command = this.running.get(key);
      if (command) void this.cancel(command);
    };
  }

  private noteResult(command: Running, result: CommandEnding): void {
    if (!this.isRunning(command)) return;
    if (command.patienceMs) command.endsBy = clock.now() + command.patienceMs;
    if (command.pollAt !== Infinity) command.pollAt = nextPoll(command.instance);
    if (!isFinished(result.state)) return;
    this.running.delete(command.key);
    this.finished.set(command.key, command.digest);
    command.record.finish(result);
  }

  private isRunning(command: Running): boolean {
    return this.running.get(command.key) === command;
  }

  private readonly tick = (): void => {
    const commands = this.running.all();
    if (commands.length === 0) this.close();
    const now = clock.now();
    for (const command of commands) {
      if (command.isActivity) this.onActivity(command.instance);
      if (now >= command.endsBy) this.running.delete(command.key);
      else if (command.isBlocked) void this.cancel(command);
      else if (now >= command.pollAt) void this.poll(command);
    }
  };

  /** Its caller may never ask, or may ask another replica. */
  private async poll(command: Running): Promise<void> {
    command.pollAt = Infinity;
    await this.running.inTurn(command, 'poll', () => this.ask(command, 'poll'));
    command.pollAt = nextPoll(command.instance);
  }

  /** Tried again until the agent says that the command has ended. */
  private async cancel(command: Running): Promise<void> {
    command.isBlocked = true;
    if (command.isCancelling) return;
    command.isCancelling = true;
    await this.running.inTurn(command, 'cancel', () => this.ask(command, 'cancel'));
    command.isCancelling = false;
  }

  /** With no answer, a command counts as running until its timeout. */
  private async ask(command: Running, action: 'poll' | 'cancel'): Promise<void> {
    if (!this.isRunning(command)) return;
    try {
      this.noteResult(command, await command.ask(action));
    } catch (error) {
      const isGone = error instanceof Refusal && error.code === 404;
      if (isGone && this.isRunning(command)) this.running.delete(command.key);
    }
  }
}

function nextPoll({ activityIntervalMs = Infinity }: Instance): number {
  return clock.now() + Math.min(POLL_MS, activityIntervalMs);
}

function keyOf({ ref, uid }: Instance, name: string): string {
  return sha256(`${ref.key} ${uid} ${name}`);
}

/** Apart, so that it keeps nothing of the call alive. */
function failerOf(cancel: () => void, endsWithToken: boolean): Running['fail'] {
  return (refusal) => (endsWithToken || refusal instanceof Blocked ? cancel() : undefined);
}
