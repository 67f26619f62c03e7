import { field, jsonIn, textAt } from '../contract/dot-path.js';
import type { ExecState } from './exec-result.js';

// A command that lives in the agent, so that it can outlast a connection. Its WebSocket has the channels of
// Kubernetes' v5, and one more, on which each end says how much it has taken in.

export const RESUMABLE_PROTOCOL = 'v1.exec.sluice.dev';
/** Holds a `SessionRequest` as JSON in base64url. A query would end up in logs. */
export const COMMAND_HEADER = 'sluice-command';

/** How long a command that is not detached waits for its caller. */
export const REATTACH_MS = 10 * 60_000;
/** The most that either end sends past the other's `ack`. So neither ever has to stop reading. */
export const WINDOW_BYTES = 2 * 1024 * 1024;
/** An end sends an `ack` this often, and also as soon as it has taken in this much. */
export const HEARTBEAT_MS = 5000;
export const ACK_BYTES = 128 * 1024;
/** After this many heartbeats with nothing from the other end, it is taken to be gone. */
export const MAX_SILENT_BEATS = 3;
export const MAX_READ_BYTES = 1024 * 1024;
export const MAX_WAIT_SECONDS = 20;

/** The close codes that tell what becomes of the command. With no close frame, its caller may come back. */
export const FAREWELL = { goodbye: 1000, refused: 1008, reconnect: 1012 } as const;

export interface TerminalSize {
  readonly columns: number;
  readonly rows: number;
}

export interface Resume {
  /** The offsets of the next byte of output that the caller wants, and of the next byte of input that it will send. */
  readonly output: number;
  readonly input: number;
  /** It rises with each try, so that one which arrives late cannot replace a later one. */
  readonly attempt: number;
}

/** What a WebSocket asks for beyond its query. With an `id` it attaches, and otherwise it starts a command. */
export interface SessionRequest {
  /** The caller's own name for this attachment, by which it is resumed. */
  readonly key: string;
  readonly id?: string | undefined;
  readonly resume?: Resume | undefined;
  readonly env?: Readonly<Record<string, string>> | undefined;
  readonly size?: TerminalSize | undefined;
  readonly waitsForOutput?: boolean | undefined;
}

/** A message on the control channel. */
export interface Control {
  /** The agent's first message. */
  readonly attached?: { readonly id: string; readonly stdin: boolean; readonly tty: boolean } | undefined;
  /** The offset up to which the sender has taken in the other's bytes. */
  readonly ack?: number | undefined;
  /** From the agent: this many bytes of output are gone, at this point in the stream. */
  readonly missed?: number | undefined;
  /** From the caller, for the command. Its `serial` rises, so that it can be sent again after a cut. */
  readonly signal?: string | undefined;
  readonly serial?: number | undefined;
}

/** A command that the agent keeps. */
export interface CommandInfo {
  id: string;
  argv: readonly string[];
  /** Set if `argv` is only the start of a longer command. */
  argvTruncated?: boolean | undefined;
  state: ExecState;
  exitCode?: number | undefined;
  tty: boolean;
  startedAt: string;
  finishedAt?: string | undefined;
}

export const COMMAND_ID = /^[0-9a-f]{12}$/;

/** Only what is well formed, so that the channel can carry nothing else. */
export function controlIn(bytes: Buffer): Control {
  const json = jsonIn(bytes.toString());
  const count = (name: string): number | undefined => {
    const value = field(json, name);
    return Number.isSafeInteger(value) && Number(value) >= 0 ? Number(value) : undefined;
  };
  const id = textAt(json, 'attached.id') ?? '';
  const has = (name: string): boolean => field(field(json, 'attached'), name) === true;
  return {
    attached: COMMAND_ID.test(id) ? { id, stdin: has('stdin'), tty: has('tty') } : undefined,
    ack: count('ack'),
    missed: count('missed'),
    serial: count('serial'),
    signal: /^SIG[A-Z0-9]{1,8}$/.exec(textAt(json, 'signal') ?? '')?.[0],
  };
}

export function toHeader(value: object): string {
  return Buffer.from(JSON.stringify(value)).toString('base64url');
}

export function fromHeader(header: string): unknown {
  return jsonIn(Buffer.from(header, 'base64url').toString());
}
