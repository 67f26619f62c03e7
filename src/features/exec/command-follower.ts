import { LRUCache } from 'lru-cache';
import { Blocked, Refusal } from '../../contract/refusal.js';
import type { BackgroundWork, Call } from '../../core/call/call.js';
import type { Instance } from '../../core/call/instance.js';
import { copyOf } from '../../core/call/object-request.js';
import { isFinished } from '../../protocol/exec-result.js';
import { clock } from '../../support/clock.js';
import type { Asker } from './askers.js';
import type { CommandEnding, RecordedCommand } from './command-log.js';
import { CommandTable, type Tracked } from './command-table.js';

/** Room for 4,000 commands with short arguments. */
const MAX_BYTES = 16 * 1024 * 1024;
const COMMAND_BYTES = 4000;
const MAX_FINISHED = 50_000;
/** How long past its timeout an agent may take to end a command. */
const GRACE_MS = 5000;
/** Shorter than that, so that a command which times out is asked after once more. */
const POLL_MS = 4000;
const TICK_MS = 250;
/** With no answer for this long, a command is taken to be gone with its agent. No bounded one lasts as long. */
const PATIENCE_MS = 130_000;

/** A command to follow. */
export interface Followed extends Partial<Pick<BackgroundWork, 'caller'>> {
  readonly key: string;
  /** Tells a retry from another command of the same key, after its agent has forgotten the first. */
  readonly digest: string;
  readonly instance: Instance;
  readonly record: RecordedCommand;
  readonly ask: Asker;
  readonly timeoutMs: number;
  /** Only a block ends it, and not what becomes of its caller's token. */
  readonly outlastsToken?: boolean;
  isActivity: boolean;
}

interface Running extends Omit<Followed, 'caller'>, Omit<BackgroundWork, 'instance' | 'record'>, Tracked {
  readonly endsBy: number;
  heardAt: number;
  pollAt: number;
  isBlocked?: boolean;
  isCancelling?: boolean;
}

/** Asks after commands that no call waits for: to record their end once, to count them as activity, and to cancel them. */
export class CommandFollower {
  private readonly running = new CommandTable<Running>(MAX_BYTES);
  /** The digests of those whose finish is recorded. It is empty for one that another replica started. */
  private readonly finished = new LRUCache<string, string>({
    maxSize: MAX_FINISHED,
    sizeCalculation: () => 1,
  });
  private timer: NodeJS.Timeout | undefined;

  constructor(private readonly onActivity: (instance: Instance) => void) {}

  all(): BackgroundWork[] {
    return this.running.all();
  }

  knows(key: string): boolean {
    return this.running.get(key) !== undefined || this.finished.has(key);
  }

  /** Whether a start is one that has been recorded. With no `result`, the agent gave no answer. */
  isRepeat(
    { key, digest, isActivity }: Pick<Followed, 'key' | 'digest' | 'isActivity'>,
    result: CommandEnding | undefined,
  ): boolean {
    const known = this.running.get(key);
    if (known?.digest === digest) {
      known.isActivity ||= isActivity;
      return true;
    }
    // If it is running again, its agent has forgotten the first time.
    const earlier = this.finished.get(key);
    const isOver = result ? isFinished(result.state) : earlier === digest;
    return isOver && (earlier === digest || earlier === '');
  }

  add(call: Call, command: Followed): void {
    const request = call.request && copyOf(call.request);
    this.finished.delete(command.key);
    this.running.add({
      bytes: COMMAND_BYTES + command.record.bytes,
      startedAt: call.startedAt,
      request,
      workspace: structuredClone(call.workspace),
      hasNoDeadline: false,
      endsBy: clock.now() + command.timeoutMs + GRACE_MS,
      heardAt: clock.now(),
      pollAt: nextPoll(command.instance),
      fail: this.cancellerOf(command.key),
      ...command,
      caller: command.caller ?? request?.caller,
    });
    this.timer ??= clock.setInterval(this.tick, TICK_MS).unref();
  }

  pollSoon(key: string): void {
    const command = this.running.get(key);
    if (command && command.pollAt !== Infinity) command.pollAt = 0;
  }

  /** A call has heard this of a command. `record` is for one that is not followed here. */
  note(key: string, result: CommandEnding, record: () => RecordedCommand): void {
    const command = this.running.get(key);
    if (command) this.noteResult(command, result);
    else if (isFinished(result.state) && !this.finished.has(key)) {
      this.finished.set(key, '');
      record().finish(result);
    }
  }

  /** Stops looking after commands, until another starts. */
  close(): void {
    clock.clear(this.timer);
    this.timer = undefined;
  }

  /** Apart, so that it keeps nothing of the call alive. */
  private cancellerOf(key: string): Running['fail'] {
    return (refusal) => {
      const command = this.running.get(key);
      if (command && (!command.outlastsToken || refusal instanceof Blocked)) void this.cancel(command);
    };
  }

  private noteResult(command: Running, result: CommandEnding): void {
    if (!this.isRunning(command)) return;
    command.heardAt = clock.now();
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
      if (now >= Math.min(command.endsBy, command.heardAt + PATIENCE_MS)) this.running.delete(command.key);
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
