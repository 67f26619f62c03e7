import { Refusal } from '../../contract/refusal.js';
import type { Downstream } from '../../core/relay/downstream.js';
import { withoutBearer } from '../../core/relay/headers.js';
import type { RawHeaders, RequestHead } from '../../http/message.js';
import type { Piece } from '../../http/websocket/frames.js';
import { acceptHeaders, isWebSocketHandshake, VERSION_HEADER } from '../../http/websocket/handshake.js';
import { WebSocketEnd, type WebSocketListener } from '../../http/websocket/websocket-end.js';
import { checked } from '../../protocol/body.js';
import {
  CHANNEL,
  EXEC_PROTOCOLS,
  type ExecEnding,
  type ExecQuery,
  isTrue,
  parseExecQuery,
  statusOf,
} from '../../protocol/channels.js';
import { sessionRequestSchema } from '../../protocol/commands.js';
import {
  COMMAND_HEADER,
  FAREWELL,
  fromHeader,
  RESUMABLE_PROTOCOL,
  type SessionRequest,
} from '../../protocol/resumable.js';
import { CLOSE } from '../../protocol/tunnel.js';
import { ByteCollector } from '../../support/byte-collector.js';

/** How long a caller has to read why its session was cut. */
const CLOSE_TIMEOUT_MS = 1000;
const MAX_CONTROL_BYTES = 8 * 1024;

/** The command that a caller asks for, and how it wants the answer. */
export interface ExecHandshake extends ExecQuery {
  readonly protocol: string;
  /** The channels that it has turned off, as with `stderr=false`. */
  readonly unwanted: readonly number[];
}

/** Refuses what is not a WebSocket in a channel protocol. kubectl's second try, with SPDY, ends here. */
export function checkExecHandshake(
  head: RequestHead,
  query: string,
  request?: SessionRequest,
): ExecHandshake {
  if (!isWebSocketHandshake(head)) {
    const fix = 'use a WebSocket, as kubectl does from version 1.30';
    throw new Refusal(400, 'method', `exec over SPDY or plain HTTP is not supported here; ${fix}`, {
      headers: VERSION_HEADER,
    });
  }
  const offered = offeredIn(head);
  // An agent that keeps no commands would ignore these, and run the query.
  const plain =
    request?.id || request?.env ? undefined : EXEC_PROTOCOLS.find((name) => offered.includes(name));
  const protocol = plain ?? (request && RESUMABLE_PROTOCOL);
  if (!protocol && offered.includes(RESUMABLE_PROTOCOL))
    throw new Refusal(501, 'method', 'only the agent keeps commands, and only with interactive exec');
  if (!protocol) throw new Refusal(400, 'method', `offer the subprotocol ${EXEC_PROTOCOLS.join(' or ')}`);
  const command = parseExecQuery(request?.id ? '' : query);
  if (!command.argv[0] && !request?.id) throw new Refusal(400, 'parse', 'name a program, with ?command=');
  if (command.argv.some((argument) => argument.includes('\0')))
    throw new Refusal(400, 'parse', 'command: must not hold NUL');
  const parameters = new URLSearchParams(query);
  const unwanted = (['stdout', 'stderr'] as const).filter((name) => !isTrue(parameters.get(name) ?? 'true'));
  return { ...command, protocol, unwanted: unwanted.map((name) => CHANNEL[name]) };
}

/** What a caller who can resume a session asks for. */
export function sessionRequestIn(head: RequestHead): SessionRequest | undefined {
  if (!offeredIn(head).includes(RESUMABLE_PROTOCOL)) return undefined;
  return checked(sessionRequestSchema, fromHeader(head.headers.get(COMMAND_HEADER) ?? ''));
}

function offeredIn({ headers }: RequestHead): string[] {
  return withoutBearer(headers.get('sec-websocket-protocol') ?? '');
}

interface ChannelListener extends Omit<WebSocketListener, 'onPiece'> {
  /** Bytes of stdin, stdout or stderr, only lent. False stops the flow. */
  onStream(channel: number, bytes: Buffer): boolean;
  /** A whole message on any other channel. False stops the flow. */
  onControl(channel: number, message: Buffer): unknown;
  onMalformed(problem: string): void;
}

/** Sorts the pieces of WebSocket messages by channel. Text counts as binary, since Python's client sends both. */
export function byChannel(listener: ChannelListener): WebSocketListener {
  const control = new ByteCollector();
  let channel: number | undefined;
  const onPiece = (piece: Buffer, { isFirst, isLast }: Piece): boolean => {
    if (isFirst) channel = piece[0];
    const bytes = isFirst ? piece.subarray(1) : piece;
    if (channel === undefined) return true;
    if (channel <= CHANNEL.stderr) return bytes.length === 0 || listener.onStream(channel, bytes);

    if (control.length + bytes.length > MAX_CONTROL_BYTES) {
      control.take();
      listener.onMalformed(`a message on channel ${channel} is over ${MAX_CONTROL_BYTES} bytes`);
      channel = undefined;
      return true;
    }
    control.append(bytes);
    return !isLast || listener.onControl(channel, control.take()) !== false;
  };
  return { ...listener, onPiece };
}

/** The caller's end of a command's streams. It always ends with a `Status`, since kubectl takes none for success. */
export class ExecSocket {
  private hasEnded = false;
  readonly webSocket: WebSocketEnd;

  constructor(
    private readonly downstream: Downstream,
    private readonly handshake: ExecHandshake,
    headers: RawHeaders,
    listener: Omit<ChannelListener, 'onMalformed'>,
  ) {
    const reader = byChannel({
      ...listener,
      onStream: (channel, bytes) => this.hasEnded || listener.onStream(channel, bytes),
      onControl: (channel, message) => this.hasEnded || listener.onControl(channel, message),
      onMalformed: (problem) => downstream.fail(new Refusal(400, 'parse', problem)),
    });
    const accepted = [...acceptHeaders(downstream.head, handshake.protocol), ...headers];
    this.webSocket = new WebSocketEnd('server', downstream.switchProtocols(accepted), reader);
  }

  /** False asks for no more until `onDrain`. */
  send(channel: number, bytes: Buffer): boolean {
    this.downstream.bytesOut += bytes.length;
    return this.handshake.unwanted.includes(channel) || this.webSocket.send(bytes, channel);
  }

  end(ending: ExecEnding, timeoutMs?: number): void {
    if (!this.hasEnded) this.webSocket.send(Buffer.from(statusOf(ending)), CHANNEL.status);
    this.hasEnded = true;
    // With any other code, kubectl prints that in place of the message.
    this.webSocket.close(CLOSE.normal, '', timeoutMs);
    // Python's client, which speaks v4, finds frames that share a TLS record only once the connection ends.
    // Not for v5: the API server then closes both ways, which can cost a slow reader its last output.
    if (this.handshake.protocol === EXEC_PROTOCOLS[1]) this.webSocket.halfClose();
  }

  /** With no `Status`, since the command goes on. */
  askToReconnect({ message }: Refusal): void {
    this.hasEnded = true;
    this.webSocket.close(FAREWELL.reconnect, message);
  }

  interrupt({ message, details }: Refusal, note?: string): void {
    const cause = details.quote ? `${message}: ${details.quote}` : message;
    this.end({ failure: note ? `${cause}; ${note}` : cause }, CLOSE_TIMEOUT_MS);
  }
}
