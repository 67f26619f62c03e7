import { constants } from 'node:os';
import type { Writable } from 'node:stream';
import type { WebSocket } from 'ws';
import { field, jsonIn } from '../../contract/dot-path.js';
import { CHANNEL, type ExecEnding, statusOf } from '../../protocol/channels.js';
import { MAX_TERMINAL_SIDE } from '../../protocol/commands.js';
import {
  ACK_BYTES,
  type Control,
  controlIn,
  FAREWELL,
  HEARTBEAT_MS,
  MAX_SILENT_BEATS,
  type Resume,
  WINDOW_BYTES,
} from '../../protocol/resumable.js';
import { clock } from '../../support/clock.js';
import type { Command } from '../process/command.js';
import type { KeptOutput } from './kept-output.js';

const HIGH_WATER_BYTES = 256 * 1024;
const TICK_MS = 1000;
const STALL_TICKS = 5;

/** What an attachment needs of its command. */
export interface Attachable {
  readonly greeting: Control;
  readonly process: Command | undefined;
  readonly stdin: Writable | undefined;
  readonly output: KeptOutput;
  readonly ending: ExecEnding | undefined;
  /** An attachment has moved on, or has fallen behind. */
  onProgress(): void;
  onClose(attachment: Attachment, code: number): void;
}

/** One caller's place in a command's streams. If the caller sends `ack`s, it can go on over a new connection. */
export class Attachment {
  /** The caller has all output before this offset. */
  acked = 0;
  /** The caller has shown that it knows the command's id, and so can come back. */
  isConfirmed = false;
  /** Of the connection that it has, or had last. */
  attempt = 0;
  private lastSignal = 0;
  private heardAt = 0;
  private webSocket: WebSocket | undefined;
  private sent = 0;
  private hasSentEnding = false;
  private ticksWithoutAck = 0;
  /** Offsets in its input. `next` is that of the connection, which may repeat what an earlier one brought. */
  private readonly input = { next: 0, received: 0, written: 0, acked: 0, isClosed: false };

  constructor(
    private readonly command: Attachable,
    private readonly isResumable: boolean,
  ) {}

  get isConnected(): boolean {
    return this.webSocket !== undefined;
  }

  get isBehind(): boolean {
    return this.isConnected && this.command.output.end - this.sent >= HIGH_WATER_BYTES;
  }

  get isStalled(): boolean {
    return this.ticksWithoutAck >= STALL_TICKS;
  }

  get isDelivered(): boolean {
    return this.hasSentEnding && this.sent === this.command.output.end;
  }

  /** An earlier connection is replaced: its caller may have seen it break before the agent has. */
  connect(webSocket: WebSocket, resume: Resume | undefined): void {
    const earlier = this.webSocket;
    this.webSocket = webSocket;
    earlier?.terminate();
    this.hasSentEnding = false;
    this.heardAt = clock.now();
    if (resume) {
      this.isConfirmed = true;
      this.attempt = resume.attempt;
      this.sent = Math.min(resume.output, this.command.output.end);
      this.acked = Math.min(this.acked, this.sent);
      this.input.next = Math.min(resume.input, this.input.received);
    }
    let ticks = 0;
    const ticker = clock.setInterval(() => this.tick(++ticks), TICK_MS);
    webSocket
      .on('message', (message) => this.webSocket === webSocket && this.receive(message as Buffer))
      .on('close', (code) => {
        clock.clear(ticker);
        if (this.webSocket !== webSocket) return;
        this.webSocket = undefined;
        this.command.onClose(this, code);
      });
    this.sendControl({ ack: this.input.written, ...this.command.greeting });
    this.pump();
  }

  /** A gateway can take many minutes to notice that a caller's network has gone. */
  disconnectIfSilent(): void {
    const { webSocket } = this;
    if (!this.isConfirmed || clock.now() - this.heardAt <= MAX_SILENT_BEATS * HEARTBEAT_MS) return;
    this.webSocket = undefined;
    webSocket?.terminate();
  }

  /** Sends the output that there is room for, and then the ending. */
  pump(): void {
    const { webSocket, command } = this;
    if (!webSocket || webSocket.readyState !== webSocket.OPEN || this.hasSentEnding) return;
    const { output, ending } = command;
    const hasRoom = (): boolean =>
      this.sent - this.acked < WINDOW_BYTES && webSocket.bufferedAmount < HIGH_WATER_BYTES;
    while (this.sent < output.end && hasRoom()) {
      if (this.sent < output.start) {
        this.sendControl({ missed: output.start - this.sent });
        this.sent = this.acked = output.start;
        continue;
      }
      const { stream, bytes } = output.read(this.sent);
      this.sent += bytes.length;
      const { sent } = this;
      this.send(CHANNEL[stream], bytes, () => this.noteAck(this.isResumable ? this.acked : sent));
    }
    if (ending && this.sent === output.end) this.end(ending);
  }

  end(ending: ExecEnding): void {
    const { webSocket } = this;
    if (!webSocket || this.hasSentEnding) return;
    this.hasSentEnding = true;
    this.send(CHANNEL.status, Buffer.from(statusOf(ending)));
    // A caller who can come back closes first, which shows that all has arrived.
    if (this.isResumable) return;
    webSocket.close(FAREWELL.goodbye);
    // The caller's own close may lie behind input that no one wants now.
    webSocket.resume();
  }

  private tick(ticks: number): void {
    if (this.isResumable && (ticks * TICK_MS) % HEARTBEAT_MS === 0) this.ackInput();
    // While stdin is held back nothing is read, so only a write can show that the caller has gone.
    if (this.webSocket?.isPaused && this.webSocket.bufferedAmount === 0) this.webSocket.ping();
    if (this.acked < this.sent && ++this.ticksWithoutAck === STALL_TICKS) this.command.onProgress();
  }

  private receive(message: Buffer): void {
    const [channel, first] = message;
    this.heardAt = clock.now();
    const { process } = this.command;
    if (channel === CHANNEL.stdin) this.write(message.subarray(1));
    else if (channel === CHANNEL.resize) resize(process, jsonIn(message.toString('utf8', 1)));
    else if (channel === CHANNEL.control && this.isResumable) this.control(controlIn(message.subarray(1)));
    else if (channel === CHANNEL.close && first === CHANNEL.stdin && !this.input.isClosed) {
      this.input.isClosed = true;
      this.command.stdin?.end();
    }
  }

  private control({ ack, signal = '', serial = this.lastSignal + 1 }: Control): void {
    this.isConfirmed = true;
    if (ack !== undefined) this.noteAck(Math.min(ack, this.sent));
    if (!Object.hasOwn(constants.signals, signal) || serial <= this.lastSignal) return;
    this.lastSignal = serial;
    this.command.process?.signalAll(signal as NodeJS.Signals);
  }

  private noteAck(offset: number): void {
    if (offset > this.acked) this.ticksWithoutAck = 0;
    this.acked = Math.max(this.acked, offset);
    this.pump();
    this.command.onProgress();
  }

  private write(bytes: Buffer): void {
    const { input, webSocket } = this;
    const fresh = bytes.subarray(input.received - input.next);
    input.next += bytes.length;
    input.received += fresh.length;
    const { received } = input;
    const { stdin } = this.command;
    const done = (): void => {
      input.written = Math.max(input.written, received);
      if (input.written === input.received) this.webSocket?.resume();
      const isDue = input.written === input.received || input.written - input.acked >= ACK_BYTES;
      if (isDue && this.isResumable) this.ackInput();
    };
    if (fresh.length === 0) return;
    if (stdin?.writable) stdin.write(fresh, done);
    else done();
    const allowed = this.isResumable ? 2 * WINDOW_BYTES : HIGH_WATER_BYTES;
    if (input.received - input.written > allowed && !this.hasSentEnding) webSocket?.pause();
  }

  private ackInput(): void {
    if ((this.webSocket?.bufferedAmount ?? 0) > WINDOW_BYTES) return;
    this.input.acked = this.input.written;
    this.sendControl({ ack: this.input.written });
  }

  private sendControl(control: Control): void {
    if (this.isResumable) this.send(CHANNEL.control, Buffer.from(JSON.stringify(control)), () => this.pump());
  }

  private send(channel: number, bytes: Buffer, done?: () => void): void {
    this.webSocket?.send(Buffer.concat([Buffer.of(channel), bytes]), (error) => error || done?.());
  }
}

function resize(process: Command | undefined, size: unknown): void {
  const columns = field(size, 'Width') ?? field(size, 'width');
  const rows = field(size, 'Height') ?? field(size, 'height');
  if (isSide(columns) && isSide(rows)) process?.resize?.(columns, rows);
}

function isSide(value: unknown): value is number {
  return Number.isInteger(value) && Number(value) > 0 && Number(value) <= MAX_TERMINAL_SIDE;
}
