import type { Readable, Writable } from 'node:stream';
import type { WebSocket } from 'ws';
import { CHANNEL, endingIn } from '../../protocol/channels.js';
import {
  type Control,
  controlIn,
  FAREWELL,
  HEARTBEAT_MS,
  MAX_SILENT_BEATS,
  RESUMABLE_PROTOCOL,
  type Resume,
  WINDOW_BYTES,
} from '../../protocol/resumable.js';
import { CLOSE } from '../../protocol/tunnel.js';
import { clock } from '../../support/clock.js';
import { SluiceError } from '../errors.js';
import { Input } from './input.js';
import { Output } from './output.js';

const GOODBYE_MS = 2000;
const MAX_HELD_SIGNALS = 16;

/** As with a child process, read both outputs: one that is left unread holds the command back. */
export interface RemoteCommand {
  /** For `attach` and `killCommand`. Absent if the command cannot outlast its connection. */
  readonly id: string | undefined;
  readonly stdin: Writable;
  readonly stdout: Readable;
  readonly stderr: Readable;
  /** Whether it runs on a terminal, and whether it gets what is written to `stdin`. */
  readonly tty: boolean;
  readonly hasStdin: boolean;
  /** How long its connection has been cut. It is 0 while it has one. */
  readonly cutMs: number;
  /** The exit code. It rejects if the session has ended first, and then the outputs may be incomplete. */
  readonly exited: Promise<number>;
  resize(columns: number, rows: number): void;
  /** Sends a signal to the command and all that it started. It needs an `id`. */
  kill(signal?: NodeJS.Signals): void;
}

export interface SessionHost {
  readonly tty: boolean;
  readonly stdin: boolean;
  readonly signal: AbortSignal | undefined;
  /** Opens a new connection and gives it to `use`. It rejects when it gives up. */
  reattach(id: string, from: Omit<Resume, 'attempt'>, use: (webSocket: WebSocket) => void): Promise<void>;
  /** It may throw, which ends the session. */
  onMissed(bytes: number): void;
  /** The caller has ended the session, and the agent may not have heard. */
  onGoodbyeLost?(id: string): void;
}

/** The caller's end of a command's streams, over one connection after another. */
export class Session implements RemoteCommand {
  id: string | undefined;
  tty: boolean;
  hasStdin: boolean;
  readonly exited: Promise<number>;
  /** Resolves once it is known whether there is an `id`. */
  readonly ready: Promise<void>;
  private readonly input = new Input((message, end) =>
    this.webSocket?.send(message, () => this.isResumable || this.input.acknowledge(end)),
  );
  private readonly output = new Output({
    onAck: () => this.sendControl({ ack: this.output.acked }),
    onRoom: () => this.webSocket?.isPaused && this.webSocket.resume(),
  });
  readonly stdin = this.input.stream;
  readonly stdout: Readable = this.output.stdout;
  readonly stderr: Readable = this.output.stderr;
  private readonly isResumable: boolean;
  private webSocket: WebSocket | undefined;
  private settle: ((outcome: number | { error: unknown }) => void) | undefined;
  private noteReady = (): void => {};
  private size: Buffer | undefined;
  /** The last few. Any of them may have been lost in a cut. */
  private signals: Control[] = [];
  private cutAt: number | undefined;

  constructor(
    webSocket: WebSocket,
    private readonly host: SessionHost,
  ) {
    this.tty = host.tty;
    this.hasStdin = host.stdin;
    this.isResumable = webSocket.protocol === RESUMABLE_PROTOCOL;
    this.ready = new Promise((resolve) => {
      this.noteReady = resolve;
    });
    this.exited = new Promise((resolve, reject) => {
      this.settle = (outcome) => (typeof outcome === 'number' ? resolve(outcome) : reject(outcome.error));
    });
    // A caller may read the outputs to their end first.
    this.exited.catch(() => {});
    host.signal?.addEventListener('abort', this.abort);
    this.use(webSocket);
    if (!this.isResumable) this.noteReady();
  }

  get cutMs(): number {
    return this.cutAt === undefined ? 0 : clock.now() - this.cutAt;
  }

  readonly resize = (Width: number, Height: number): void => {
    this.size = Buffer.from(JSON.stringify({ Width, Height }));
    this.send(CHANNEL.resize, this.size);
  };

  readonly kill = (signal: NodeJS.Signals = 'SIGTERM'): void => {
    if (!this.isResumable)
      throw new SluiceError('only a Sluice agent that keeps commands can send one a signal', 501);
    const control = { signal, serial: (this.signals.at(-1)?.serial ?? 0) + 1 };
    this.signals = [...this.signals, control].slice(-MAX_HELD_SIGNALS);
    this.sendControl(control);
  };

  private use(webSocket: WebSocket): void {
    webSocket.on('error', () => webSocket.terminate());
    this.webSocket = webSocket;
    this.cutAt = undefined;
    // Beats are counted, and not time, since this process may have been stopped with messages waiting.
    let silentBeats = 0;
    const heartbeat = clock.setInterval(() => {
      if (webSocket.bufferedAmount === 0 && this.isResumable) this.sendControl({ ack: this.output.acked });
      else if (webSocket.bufferedAmount === 0) webSocket.ping();
      if (this.isResumable && !webSocket.isPaused && ++silentBeats > MAX_SILENT_BEATS) webSocket.terminate();
    }, HEARTBEAT_MS);
    webSocket
      .on('message', (message) => {
        silentBeats = 0;
        if (this.webSocket === webSocket) this.receive(message as Buffer);
      })
      .on('close', () => {
        clock.clear(heartbeat);
        if (this.webSocket === webSocket) this.reattach();
      });
    if (this.id) this.sendControl({ ack: this.output.acked });
    this.input.resend();
    if (this.size) this.send(CHANNEL.resize, this.size);
    for (const signal of this.signals) this.sendControl(signal);
  }

  private reattach(): void {
    this.webSocket = undefined;
    this.cutAt = clock.now();
    const resume = { output: this.output.received, input: this.input.start };
    if (this.id)
      this.host.reattach(this.id, resume, (next) => this.use(next)).catch((error) => this.end({ error }));
    else this.end({ error: new SluiceError("the connection was cut before the command's end") });
  }

  private receive(message: Buffer): void {
    const [channel] = message;
    const bytes = message.subarray(1);
    if (channel === CHANNEL.stdout || channel === CHANNEL.stderr) {
      const { output } = this;
      output.push(channel === CHANNEL.stdout ? 'stdout' : 'stderr', bytes);
      // An agent that keeps to the window never gets this far ahead.
      const room = this.isResumable ? 2 * WINDOW_BYTES : 0;
      if (output.backlog > room) this.webSocket?.pause();
    } else if (channel === CHANNEL.control && this.isResumable) {
      this.control(controlIn(bytes));
    } else if (channel === CHANNEL.status) {
      const ending = endingIn(bytes.toString());
      this.end('exitCode' in ending ? ending.exitCode : { error: new SluiceError(ending.failure) });
    }
  }

  private control({ attached, ack, missed }: Control): void {
    if (attached && !this.id) {
      this.id = attached.id;
      this.hasStdin = attached.stdin;
      this.tty = attached.tty;
      this.sendControl({ ack: this.output.acked });
      this.noteReady();
    }
    if (ack !== undefined) this.input.acknowledge(ack);
    if (!missed) return;
    this.output.skip(missed);
    try {
      this.host.onMissed(missed);
    } catch (error) {
      this.end({ error }, false);
    }
  }

  private readonly abort = (): void => {
    const { id, webSocket } = this;
    const onLost = (): void => void (id && this.host.onGoodbyeLost?.(id));
    if (webSocket) webSocket.once('close', (code) => code === CLOSE.cut && onLost());
    else onLost();
    this.end({ error: this.host.signal?.reason });
  };

  /** With no goodbye, the command is left to whoever has attached to it. */
  private end(outcome: number | { error: unknown }, saysGoodbye = true): void {
    const { webSocket, settle } = this;
    if (!settle) return;
    this.webSocket = this.settle = undefined;
    this.host.signal?.removeEventListener('abort', this.abort);
    settle(outcome);
    this.noteReady();
    this.input.close();
    this.output.end();
    if (webSocket && this.isResumable && saysGoodbye) sayGoodbye(webSocket);
    else webSocket?.terminate();
  }

  private sendControl(control: Control): void {
    if (this.isResumable) this.send(CHANNEL.control, Buffer.from(JSON.stringify(control)));
  }

  /** A failed send shows as a closed connection. */
  private send(channel: number, bytes: Buffer): void {
    this.webSocket?.send(Buffer.concat([Buffer.of(channel), bytes]), () => {});
  }
}

function sayGoodbye(webSocket: WebSocket): void {
  const timer = clock.setTimeout(() => webSocket.terminate(), GOODBYE_MS);
  webSocket.once('close', () => clock.clear(timer)).close(FAREWELL.goodbye);
  webSocket.resume();
}
