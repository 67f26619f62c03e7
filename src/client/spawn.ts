import { randomUUID } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import type { WebSocket } from 'ws';
import { messageOf } from '../contract/refusal.js';
import { EXEC_PROTOCOLS, formatExecQuery } from '../protocol/channels.js';
import { REPLICA_HEADER } from '../protocol/replicas.js';
import {
  COMMAND_HEADER,
  REATTACH_MS,
  RESUMABLE_PROTOCOL,
  type SessionRequest,
  type TerminalSize,
  toHeader,
} from '../protocol/resumable.js';
import { clock } from '../support/clock.js';
import { explainOlderGateway, isOlderGateway, killCommand } from './commands.js';
import { hasStatus, notRunningIn, SluiceError } from './errors.js';
import { retrying } from './exec.js';
import { type InstanceRef, type RestClient, warningsIn } from './rest-client.js';
import { type RemoteCommand, Session, type SessionHost } from './session/session.js';

export type { RemoteCommand };

const FIRST_RETRY_MS = 100;
const MAX_RETRY_MS = 2000;
/** A try that began during a cut may never be answered. */
const TRY_MS = 10_000;
/** A rollout of the gateway passes with no word. */
export const NOTICE_MS = 3000;
const LAST_KILL_MS = 3000;
/** What bounded exec can do and interactive exec cannot: take arguments past a head's size, and use any transport or agent. */
export const BOUNDED_ONLY = [414, 431, 501];

export interface AttachOptions {
  /** Ends the session. `exited` then rejects with the signal's reason. */
  readonly signal?: AbortSignal | undefined;
  /** Told when the command runs in the oldest of several replicas, and when a cut lasts. */
  readonly onWarning?: ((message: string) => void) | undefined;
  /** Part of the output is no longer kept. Default: a warning. */
  readonly onMissed?: ((bytes: number) => void) | undefined;
}

/** With the agent, `signal` also ends the command. */
export interface SpawnOptions extends Omit<AttachOptions, 'onMissed'> {
  /** Without it, the command's stdin is empty. */
  readonly stdin?: boolean | undefined;
  /** Runs the command on a terminal. All of its output is then on `stdout`. */
  readonly tty?: boolean | undefined;
  /** The terminal's size at the start. */
  readonly size?: TerminalSize | undefined;
  readonly workdir?: string | undefined;
  /** With the agent and no terminal, the session lasts until the command's jobs have closed its output too. */
  readonly waitsForOutput?: boolean | undefined;
  /** More variables. They need the agent. */
  readonly env?: Readonly<Record<string, string>> | undefined;
}

export async function spawnCommand(
  gateway: RestClient,
  ref: InstanceRef,
  argv: readonly string[],
  { stdin = false, tty = false, size, workdir, env = {}, waitsForOutput, signal, onWarning }: SpawnOptions,
): Promise<RemoteCommand> {
  const link = new Link(gateway, ref, { signal, onWarning });
  const query = formatExecQuery({ argv, stdin, tty, workdir });
  const request = { size, waitsForOutput, ...(Object.keys(env).length > 0 && { env }) };
  const session = await link.start(query, request, {
    tty,
    stdin,
    onMissed(bytes) {
      throw new SluiceError(`${bytes} bytes of output went to another caller, who attached during a cut`);
    },
    onGoodbyeLost: (id) => link.kill(id),
  });
  if (size && !session.id) session.resize(size.columns, size.rows);
  return session;
}

export function attachCommand(
  gateway: RestClient,
  ref: InstanceRef,
  id: string,
  { onMissed, ...options }: AttachOptions,
): Promise<RemoteCommand> {
  const warn = (bytes: number): void =>
    (options.onWarning ?? process.emitWarning)(`${bytes} bytes of output are no longer kept`);
  return new Link(gateway, ref, options).start(
    '',
    { id },
    { tty: false, stdin: false, onMissed: onMissed ?? warn },
  );
}

/** Only the gateway's own refusal proves that a command has not started, so that it may be tried again. */
export function hasNotStarted(error: unknown): boolean {
  return hasStatus(error, 429, 503) && error.step !== undefined;
}

/** The connections of one session. */
class Link {
  private readonly key = randomUUID();
  private attempts = 0;

  constructor(
    private readonly gateway: RestClient,
    private ref: InstanceRef,
    private readonly options: AttachOptions,
  ) {}

  async start(
    query: string,
    request: Omit<SessionRequest, 'key'>,
    host: Omit<SessionHost, 'signal' | 'reattach'>,
  ): Promise<Session> {
    const { signal, onWarning } = this.options;
    const onOpen = (webSocket: WebSocket, headers: IncomingHttpHeaders): Session => {
      for (const warning of warningsIn(headers)) onWarning?.(warning);
      // The command is in this replica alone.
      this.ref = {
        ...this.ref,
        replica: headers[REPLICA_HEADER.toLowerCase()]?.toString() ?? this.ref.replica,
      };
      return new Session(webSocket, { ...host, signal, reattach: this.reattach });
    };
    const session = await retrying(() => this.open(query, request, onOpen), hasNotStarted).catch(
      explainOlderGateway,
    );
    await session.ready;
    return session;
  }

  kill(id: string): void {
    const { gateway, ref, options } = this;
    killCommand(gateway, ref, id, AbortSignal.timeout(LAST_KILL_MS)).catch(() =>
      options.onWarning?.(
        `command ${id} could not be told to end, and may run for ${REATTACH_MS / 60_000} minutes more`,
      ),
    );
  }

  private readonly reattach: SessionHost['reattach'] = async (id, from, use) => {
    const { signal, onWarning } = this.options;
    const cutAt = clock.now();
    const notice = `the connection to command ${id} was cut; trying to attach again`;
    const timer = clock.setTimeout(() => onWarning?.(notice), NOTICE_MS);
    try {
      for (let delay = FIRST_RETRY_MS; ; delay = Math.min(2 * delay, MAX_RETRY_MS)) {
        // So that the callers of one replica do not all arrive at the others at once.
        await clock.sleep(delay * (0.5 + Math.random() / 2), { signal });
        try {
          return await this.open('', { id, resume: { ...from, attempt: ++this.attempts } }, use);
        } catch (error) {
          if (!isFinal(error) && clock.now() - cutAt < REATTACH_MS) continue;
          const { status, step } = error instanceof SluiceError ? error : ({} as SluiceError);
          const problem = "the connection was cut before the command's end, and could not be made again";
          throw new SluiceError(`${problem}: ${messageOf(error)}`, status, step);
        }
      }
    } finally {
      clock.clear(timer);
    }
  };

  /** The signal ends only the handshake, since an open session must say goodbye. */
  private async open<Result>(
    query: string,
    request: Omit<SessionRequest, 'key'>,
    onOpen: (webSocket: WebSocket, headers: IncomingHttpHeaders) => Result,
  ): Promise<Result> {
    const { signal } = this.options;
    signal?.throwIfAborted();
    const handshake = new AbortController();
    const abort = (): void => handshake.abort(signal?.reason);
    signal?.addEventListener('abort', abort);
    try {
      return await this.gateway.webSocket(this.ref, `exec${query}`, {
        // With only its own protocol on offer, no command starts where part of the request would be ignored.
        protocol: request.id || request.env ? RESUMABLE_PROTOCOL : [EXEC_PROTOCOLS[0], RESUMABLE_PROTOCOL],
        headers: { [COMMAND_HEADER]: toHeader({ key: this.key, ...request }) },
        timeoutMs: request.resume && TRY_MS,
        signal: handshake.signal,
        onOpen,
      });
    } finally {
      signal?.removeEventListener('abort', abort);
    }
  }
}

/** A proxy with nothing behind it may answer anything, and a rollout may still have an older gateway. */
function isFinal(error: unknown): boolean {
  if (hasStatus(error, 401, 403) || notRunningIn(error)) return true;
  return hasStatus(error, 400, 404, 405, 409, 501) && error.step !== undefined && !isOlderGateway(error);
}
