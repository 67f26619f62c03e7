import type { Writable } from 'node:stream';
import type { WebSocket } from 'ws';
import { messageOf, Refusal } from '../../contract/refusal.js';
import type { ExecEnding } from '../../protocol/channels.js';
import { cutArguments, type Owner, type Terms } from '../../protocol/commands.js';
import type { ExecState } from '../../protocol/exec-result.js';
import {
  type CommandInfo,
  type Control,
  FAREWELL,
  REATTACH_MS,
  type SessionRequest,
} from '../../protocol/resumable.js';
import { CLOSE } from '../../protocol/tunnel.js';
import { clock } from '../../support/clock.js';
import type { Command } from '../process/command.js';
import { type Launch, launch } from '../process/launch.js';
import { type Attachable, Attachment } from './attachment.js';
import type { KeptOutput } from './kept-output.js';

const MAX_ATTACHMENTS = 8;
const MAX_LISTED_ARGV_BYTES = 2048;
const KILL_GRACE_MS = 1000;
/** As for SIGTERM, since a command that was ended must not look like a success. */
const KILLED = 143;

/** Whose a command is. One that has no owner is not listed, and ends with its connection. */
export interface Ownership {
  readonly owner: Owner;
  readonly terms: Terms;
  readonly isDetached: boolean;
}

interface Stop {
  readonly state: 'canceled' | 'timed_out';
  readonly failure?: string;
}

/** A command with streams of bytes, and the callers who are attached to it. */
export class InteractiveCommand implements Attachable {
  readonly greeting: Control;
  readonly info: CommandInfo;
  readonly done: Promise<void>;
  process: Command | undefined;
  ending: ExecEnding | undefined;
  /** The caller who started it has had all of its output. */
  isDelivered = false;
  private readonly attachments = new Map<string, Attachment>();
  /** The attachment of the caller who started it. Unlike the others, it loses nothing, and its goodbye ends the command. */
  private starter: Attachment | undefined;
  /** Someone has attached while the starter was away. */
  private isTakenOver = false;
  private stoppedAs: Stop | undefined;
  private absence: NodeJS.Timeout | undefined;

  constructor(
    wanted: Launch,
    readonly output: KeptOutput,
    readonly ownership: Ownership | undefined,
  ) {
    const { id = '', maxSeconds } = ownership?.terms ?? {};
    const tty = wanted.spawnPty !== undefined;
    const startedAt = new Date(clock.wallTime()).toISOString();
    this.greeting = { attached: { id, stdin: wanted.stdin, tty } };
    this.info = { id, ...cutArguments(wanted.argv, MAX_LISTED_ARGV_BYTES), state: 'running', tty, startedAt };
    const failure = `the command timed out after ${maxSeconds} s, which was its own limit or exec.interactive.maxSeconds`;
    const timer = maxSeconds
      ? clock.setTimeout(() => this.stop({ state: 'timed_out', failure }), maxSeconds * 1000)
      : undefined;
    this.done = this.run(wanted)
      .then(
        (exitCode) => this.finish({ exitCode }),
        (error: unknown) => this.finish({ failure: `cannot start ${wanted.argv[0]}: ${messageOf(error)}` }),
      )
      .finally(() => clock.clear(timer));
  }

  get stdin(): Writable | undefined {
    return this.greeting.attached?.stdin ? this.process?.stdin : undefined;
  }

  get isAttached(): boolean {
    return [...this.attachments.values()].some(({ isConnected }) => isConnected);
  }

  /** Throws unless `attach` would work. */
  checkAttach({ key, resume }: SessionRequest): void {
    const known = this.attachments.get(key);
    if (known && (resume?.attempt ?? 0) > known.attempt) return;
    if (known) throw new Refusal(409, 'resolve', 'this session has a later connection');
    if (resume) throw new Refusal(409, 'resolve', 'this session can no longer be resumed; attach anew');
    if (this.attachments.size >= MAX_ATTACHMENTS && this.oldestLost() === undefined)
      throw new Refusal(409, 'limit', `${MAX_ATTACHMENTS} callers are attached to this command already`);
  }

  /** With no `request`, the caller sends no `ack`. */
  attach(webSocket: WebSocket, request: SessionRequest | undefined): void {
    const { key = '', id, resume } = request ?? {};
    const known = this.attachments.get(key);
    if (!known && this.attachments.size >= MAX_ATTACHMENTS) this.attachments.delete(this.oldestLost() ?? '');
    const attachment = known ?? new Attachment(this, request !== undefined);
    this.attachments.set(key, attachment);
    if (id === undefined) this.starter = attachment;
    if (attachment === this.starter) this.isTakenOver = false;
    else if (!known) this.welcome();
    clock.clear(this.absence);
    attachment.connect(webSocket, resume);
    this.onProgress();
  }

  onProgress(): void {
    const holding = [...this.attachments.values()].filter((each) => this.waitsFor(each));
    this.output.heldFrom = Math.min(...holding.map(({ acked }) => acked));
    if (this.output.isFull || holding.some(({ isBehind }) => isBehind)) this.process?.pause();
    else this.process?.resume();
  }

  onClose(attachment: Attachment, code: number): void {
    const mayResume = code === CLOSE.cut && attachment.isConfirmed;
    const isLeftRunning = code === FAREWELL.reconnect && this.ownership !== undefined;
    const isStarter = attachment === this.starter;
    if (!mayResume) this.forget(attachment);
    if (isStarter && !mayResume && !isLeftRunning) {
      this.isDelivered = attachment.isDelivered;
      void this.stop({ state: 'canceled' });
    } else if (!this.isAttached && !this.ownership?.isDetached) {
      if (code === FAREWELL.refused) void this.stop({ state: 'canceled' });
      this.absence = clock.setTimeout(() => this.giveUp(), REATTACH_MS).unref();
    }
    this.onProgress();
    if (this.ending) this.output.shrink(this.isDelivered);
  }

  /** As its owner asks: the command may clean up first. */
  kill(): Promise<void> {
    return this.stop({ state: 'canceled' }, KILL_GRACE_MS);
  }

  async shutDown(): Promise<void> {
    const failure = 'the command was ended because the agent is stopping';
    for (const attachment of this.attachments.values()) attachment.end({ failure });
    await this.stop({ state: 'canceled', failure });
  }

  close(): void {
    clock.clear(this.absence);
    this.output.close();
  }

  /** For a caller who is new to a command that has been running. */
  private welcome(): void {
    this.starter?.disconnectIfSilent();
    this.isTakenOver = !this.starter?.isConnected;
    // Programs that draw the screen then draw it again.
    if (this.info.tty) this.process?.signalAll('SIGWINCH');
  }

  private async run(wanted: Launch): Promise<number> {
    this.process = launch(wanted, (stream, chunk) => {
      this.output.append(stream, chunk);
      for (const attachment of this.attachments.values()) attachment.pump();
      this.onProgress();
    });
    // A command may close its stdin and go on.
    this.process.stdin?.on('error', () => {});
    return this.process.ended;
  }

  private async stop(as: Stop, graceMs = 0): Promise<void> {
    if (this.ending) return;
    this.stoppedAs ??= as;
    await this.process?.stop(graceMs);
    await this.done;
  }

  private finish(outcome: ExecEnding): void {
    const { stoppedAs } = this;
    const exitCode = 'exitCode' in outcome ? outcome.exitCode || (stoppedAs ? KILLED : 0) : undefined;
    const state: ExecState = stoppedAs?.state ?? (exitCode === 0 ? 'succeeded' : 'failed');
    Object.assign(this.info, { state, exitCode, finishedAt: new Date(clock.wallTime()).toISOString() });
    if (stoppedAs?.failure) this.ending = { failure: stoppedAs.failure };
    else this.ending = exitCode === undefined ? outcome : { exitCode };
    this.process?.stdin?.destroy();
    this.process = undefined;
    this.output.shrink(false);
    for (const attachment of this.attachments.values()) attachment.pump();
  }

  /** A caller who stops reading is left behind, unless it is the starter. */
  private waitsFor(attachment: Attachment): boolean {
    if (attachment === this.starter) return !this.isTakenOver || !this.isAttached;
    return attachment.isConnected && !attachment.isStalled;
  }

  private giveUp(): void {
    this.starter = undefined;
    this.onProgress();
    const failure = `the command was ended because no one was attached for ${REATTACH_MS / 60_000} minutes`;
    void this.stop({ state: 'canceled', failure });
  }

  private forget(attachment: Attachment): void {
    for (const [key, each] of this.attachments) if (each === attachment) this.attachments.delete(key);
  }

  private oldestLost(): string | undefined {
    return [...this.attachments].find(([, each]) => !each.isConnected && each !== this.starter)?.[0];
  }
}
