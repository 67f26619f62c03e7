import { Refusal } from '../../contract/refusal.js';
import type { Downstream } from '../../core/relay/downstream.js';
import { withoutBearer } from '../../core/relay/headers.js';
import type { RawHeaders, RequestHead } from '../../http/message.js';
import { acceptHeaders, isWebSocketHandshake, VERSION_HEADER } from '../../http/websocket/handshake.js';
import { WebSocketEnd } from '../../http/websocket/websocket-end.js';
import {
  CHANNEL,
  EXEC_PROTOCOLS,
  type ExecEnding,
  type ExecQuery,
  isTrue,
  parseExecQuery,
  statusOf,
} from '../../protocol/channels.js';
import { CLOSE } from '../../protocol/tunnel.js';
import { type ChannelListener, ChannelReader } from './channel-reader.js';

/** How long a caller has to read why its session was cut. */
const LAST_WORDS_MS = 1000;

export interface ExecSocketListener extends Omit<ChannelListener, 'onMalformed'> {
  onDrain(): void;
  /** The caller has closed, or has gone. */
  onClose(): void;
}

/** The command that a caller asks for, and how it wants the answer. */
export interface ExecHandshake extends ExecQuery {
  readonly protocol: string;
  /** The channels that it has turned off, as with `stderr=false`. */
  readonly unwanted: readonly number[];
}

/** Refuses what is not a WebSocket in a channel protocol. kubectl's second try, with SPDY, ends here. */
export function checkExecHandshake(head: RequestHead, query: string): ExecHandshake {
  if (!isWebSocketHandshake(head)) {
    const fix = 'use a WebSocket, as kubectl does from version 1.30';
    throw new Refusal(400, 'method', `exec over SPDY or plain HTTP is not supported here; ${fix}`, {
      headers: VERSION_HEADER,
    });
  }
  const offered = withoutBearer(head.headers.get('sec-websocket-protocol') ?? '');
  const protocol = EXEC_PROTOCOLS.find((name) => offered.includes(name));
  if (!protocol) throw new Refusal(400, 'method', `offer the subprotocol ${EXEC_PROTOCOLS.join(' or ')}`);
  const command = parseExecQuery(query);
  if (!command.argv[0]) throw new Refusal(400, 'parse', 'name a program, with ?command=');
  if (command.argv.some((argument) => argument.includes('\0')))
    throw new Refusal(400, 'parse', 'command: must not hold NUL');
  const parameters = new URLSearchParams(query);
  const unwanted = (['stdout', 'stderr'] as const).filter((name) => !isTrue(parameters.get(name) ?? 'true'));
  return { ...command, protocol, unwanted: unwanted.map((name) => CHANNEL[name]) };
}

/** The caller's end of a command's streams. It always ends with a `Status`, since kubectl takes none for success. */
export class ExecSocket {
  private hasEnded = false;
  private readonly webSocket: WebSocketEnd;

  constructor(
    private readonly downstream: Downstream,
    private readonly handshake: ExecHandshake,
    headers: RawHeaders,
    listener: ExecSocketListener,
  ) {
    const reader = new ChannelReader({
      onStream: (channel, bytes) => this.hasEnded || listener.onStream(channel, bytes),
      onControl: (channel, message) => this.hasEnded || listener.onControl(channel, message),
      onMalformed: (problem) => downstream.fail(new Refusal(400, 'parse', problem)),
    });
    const stream = downstream.switchProtocols([
      ...acceptHeaders(downstream.head, handshake.protocol),
      ...headers,
    ]);
    this.webSocket = new WebSocketEnd('server', stream, {
      onPiece: (bytes, piece) => reader.onPiece(bytes, piece),
      onDrain: () => listener.onDrain(),
      onClose: () => listener.onClose(),
    });
  }

  start(): void {
    this.webSocket.start();
  }

  resume(): void {
    this.webSocket.resume();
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
    if (this.handshake.protocol !== EXEC_PROTOCOLS[0]) this.webSocket.halfClose();
  }

  interrupt({ message, details }: Refusal): void {
    this.end({ failure: details.quote ? `${message}: ${details.quote}` : message }, LAST_WORDS_MS);
  }
}
