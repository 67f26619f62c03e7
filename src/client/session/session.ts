import type { Readable, Writable } from 'node:stream';
import type { WebSocket } from 'ws';
import { CHANNEL, endingIn } from '../../protocol/channels.js';
import {
  type Control,
  controlIn,
  FAREWELL,
  HEARTBEAT_MS,
  RESUMABLE_PROTOCOL,
  type SessionRequest,
  WINDOW_BYTES,
} from '../../protocol/resumable.js';
import { CLOSE } from '../../protocol/tunnel.js';
import { clock } from '../../support/clock.js';
import { SluiceError } from '../errors.js';
import { Input } from './input.js';
import { Output } from './output.js';

/** The agent sends something at each heartbeat, so after this many with nothing, the connection is lost. */
const MAX_SILENT_BEATS = 3;
const GOODBYE_MS = 2000;
const MAX_HELD_SIGNALS = 16;

/** As with a child process, read both outputs: one that is left unread holds the command back. */
export interface RemoteCommand {
  /** For `attach` and `killCommand`. Absent if the command cannot outlast its connection. */
  readonly id: string | undefined;
  readonly stdin: Writable;
  readonly stdout: Readable;
  readonly stderr: Readable;
  /** Whether it runs on a terminal. */
  readonly tty: boolean;
  /** The exit code. It rejects if the session has ended first, and then the outputs may be incomplete. */
  readonly exited: Promise<number>;
  resize(columns: number, rows: number): void;
  /** Sends a signal to the command and all that it started. It needs an `id`. */
  kill(signal?: NodeJS.Signals): void;
}

export interface SessionHost {
  readonly tty: boolean;
  readonly signal: AbortSignal | undefined;
  /** Opens a new connection and gives it to `use`. It rejects when it gives up. */
  reattach(id: string, resume: SessionRequest['resume'], use: (webSocket: WebSocket) => void): Promise<void>;
  /** It may throw, which ends the session. */
  onMissed(bytes: number): void;
  /** The caller has ended the session, and the agent may not have heard. */
  onGoodbyeLost?(id: string): void;
}

/** The caller's end of a command's streams, over one connection after another. */
export class Session implements RemoteCommand {
  id: string | undefined;
  tty: boolean;
  readonly exited: Promise<number>;
  /** Resolves once it is known whether there is an `id`. */
  readonly ready: Promise<void>;
  private readonly input = new Input((message, end) =>
    this.webSocket?.send(message, () => this.isResumable || this.input.acknowledge(end)),
  );
  private readonly output = new Output({
    onAck: () => this.sendControl({ ack: this.output.acked }),
    onRoom: () => this.webSocket?.resume(),
  });
  readonly stdin = this.input.stream;
  readonly stdout = this.output.stdout;
  readonly stderr = this.output.stderr;
  private readonly isResumable: boolean;
  private webSocket: WebSocket | undefined;
  private settle: ((outcome: number | { error: unknown }) => void) | undefined;
  private noteReady = (): void => {};
  private size: Buffer | undefined;
  private readonly heldSignals: string[] = [];

  constructor(
    webSocket: WebSocket,
    private readonly host: SessionHost,
  ) {
    this.tty = host.tty;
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

  readonly resize = (Width: number, Height: number): void => {
    this.size = Buffer.from(JSON.stringify({ Width, Height }));
    this.send(CHANNEL.resize, this.size);
  };

  readonly kill = (signal: NodeJS.Signals = 'SIGTERM'): void => {
    if (!this.isResumable)
      throw new SluiceError('only a Sluice agent that keeps commands can send one a signal', 501);
    if (this.webSocket) this.sendControl({ signal });
    else if (this.heldSignals.length < MAX_HELD_SIGNALS) this.heldSignals.push(signal);
  };

  private use(webSocket: WebSocket): void {
    webSocket.on('error', () => webSocket.terminate());
    this.webSocket = webSocket;
    // Beats are counted, and not time, since this process may have been stopped with messages waiting.
    let silentBeats = 0;
    const heartbeat = clock.setInterval(() => {
      if (webSocket.bufferedAmount === 0) webSocket.ping();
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
    this.input.resend();
    if (this.size) this.send(CHANNEL.resize, this.size);
    for (const signal of this.heldSignals.splice(0)) this.sendControl({ signal });
  }

  private reattach(): void {
    this.webSocket = undefined;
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
      if (output.isFull && this.stdout.readableLength + this.stderr.readableLength > room)
        this.webSocket?.pause();
    } else if (channel === CHANNEL.control && this.isResumable) {
      this.control(controlIn(bytes));
    } else if (channel === CHANNEL.status) {
      const ending = endingIn(bytes.toString());
      this.end('exitCode' in ending ? ending.exitCode : { error: new SluiceError(ending.failure) });
    }
  }

  private control({ attached, ack, missed }: Control): void {
    if (attached) {
      this.id = attached.id;
      this.tty = attached.tty;
      this.sendControl({ ack: this.output.acked });
      this.noteReady();
    }
    if (ack !== undefined) this.input.acknowledge(ack);
    if (!missed) return;
    this.output.advance(missed);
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
