import { Readable, Writable } from 'node:stream';
import type { WebSocket } from 'ws';
import { CHANNEL, EXEC_PROTOCOLS, endingIn, formatExecQuery } from '../protocol/channels.js';
import { clock } from '../support/clock.js';
import { hasStatus, SluiceError } from './errors.js';
import { retrying } from './exec.js';
import { type InstanceRef, type RestClient, warningsIn } from './rest-client.js';

const PING_MS = 20_000;
/** What bounded exec can do and interactive exec cannot: take arguments past a head's size, and use any transport. */
export const BOUNDED_ONLY = [414, 431, 501];

export interface SpawnOptions {
  /** Without it, the command's stdin is empty. */
  readonly stdin?: boolean | undefined;
  /** Runs the command on a terminal. All of its output is then on `stdout`. */
  readonly tty?: boolean | undefined;
  readonly workdir?: string | undefined;
  /** Ends the session and, with the agent, the command. `exited` then rejects with the signal's reason. */
  readonly signal?: AbortSignal | undefined;
  /** Told when the command runs in the oldest of several replicas. */
  readonly onWarning?: ((message: string) => void) | undefined;
}

/** As with a child process, read both outputs: one that is left unread holds the command back. */
export interface RemoteCommand {
  readonly stdin: Writable;
  readonly stdout: Readable;
  readonly stderr: Readable;
  /** The exit code. It rejects if the session was cut, and then the outputs may be incomplete. */
  readonly exited: Promise<number>;
  resize(columns: number, rows: number): void;
}

export async function spawnCommand(
  gateway: RestClient,
  ref: InstanceRef,
  argv: readonly string[],
  { stdin = false, tty = false, workdir, signal, onWarning }: SpawnOptions,
): Promise<RemoteCommand> {
  const open = (): Promise<RemoteCommand> =>
    gateway.webSocket(ref, `exec${formatExecQuery({ argv, stdin, tty, workdir })}`, {
      protocol: EXEC_PROTOCOLS[0],
      signal,
      onOpen(webSocket, headers) {
        for (const warning of warningsIn(headers)) onWarning?.(warning);
        return commandOn(webSocket, signal);
      },
    });
  return retrying(open, hasNotStarted);
}

/** Only the gateway's own refusal proves that a command has not started, so that it may be tried again. */
export function hasNotStarted(error: unknown): boolean {
  return hasStatus(error, 429, 503) && error.step !== undefined;
}

function commandOn(webSocket: WebSocket, signal: AbortSignal | undefined): RemoteCommand {
  // A failed send is told by `exited`. And a command may well exit with input unread.
  const send = (channel: number, bytes: Buffer, done?: () => void): void =>
    webSocket.send(Buffer.concat([Buffer.of(channel), bytes]), () => done?.());
  const stdin = new Writable({
    write: (chunk: Buffer, _encoding, done) => send(CHANNEL.stdin, chunk, done),
    final: (done) => send(CHANNEL.close, Buffer.of(CHANNEL.stdin), done),
  });

  const full = new Set<Readable>();
  const output = (): Readable => {
    const makeRoom = (): void => {
      full.delete(stream);
      if (full.size === 0) webSocket.resume();
    };
    const stream: Readable = new Readable({ read: makeRoom }).on('close', makeRoom);
    return stream;
  };
  const [stdout, stderr] = [output(), output()];
  const deliver = (stream: Readable, bytes: Buffer): void => {
    if (stream.destroyed || bytes.length === 0 || stream.push(bytes)) return;
    full.add(stream);
    webSocket.pause();
  };

  const pinger = clock.setInterval(() => webSocket.bufferedAmount === 0 && webSocket.ping(), PING_MS);
  const exited = new Promise<number>((resolve, reject) => {
    const receive = (message: Buffer): void => {
      const [channel] = message;
      if (channel === CHANNEL.stdout) deliver(stdout, message.subarray(1));
      if (channel === CHANNEL.stderr) deliver(stderr, message.subarray(1));
      if (channel !== CHANNEL.status) return;
      const ending = endingIn(message.toString('utf8', 1));
      if ('exitCode' in ending) resolve(ending.exitCode);
      else reject(new SluiceError(ending.failure));
      webSocket.off('message', receive).terminate();
    };
    webSocket.on('message', receive).on('error', () => webSocket.terminate());
    webSocket.on('close', () => {
      clock.clear(pinger);
      for (const stream of [stdout, stderr]) stream.push(null);
      reject(
        signal?.aborted ? signal.reason : new SluiceError("the connection was cut before the command's end"),
      );
    });
  });
  // A caller may read the outputs to their end first.
  exited.catch(() => {});

  const resize = (Width: number, Height: number): void =>
    send(CHANNEL.resize, Buffer.from(JSON.stringify({ Width, Height })));
  return { stdin, stdout, stderr, exited, resize };
}
