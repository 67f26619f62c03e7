import { ClosedPort, checkNotExhausted, Refusal } from '../../../contract/refusal.js';
import type { Call } from '../../../core/call/call.js';
import { fetchWhole } from '../../../core/relay/fetch-whole.js';
import { withCredentials } from '../../../core/relay/headers.js';
import type { Route } from '../../../core/transport/route.js';
import type { ByteStream, StreamListener } from '../../../http/byte-stream.js';
import type { HttpClient } from '../../../http/client.js';
import type { Piece } from '../../../http/websocket/frames.js';
import { Offer } from '../../../http/websocket/handshake.js';
import { WebSocketEnd } from '../../../http/websocket/websocket-end.js';
import { CLOSE, END_OF_STREAM, LOOPBACK_PATH, PLAIN_PROTOCOL } from '../../../protocol/tunnel.js';
import { AGENT_TIMEOUT_MS, answerOf } from '../../exec/index.js';

const NOT_VALID = 'the agent gave no valid answer';
const MAX_REFUSAL_BYTES = 16 * 1024;

/** Has the agent connect to `route.servicePort` on its own loopback. */
export async function dialAgent(client: HttpClient, route: Route, call: Call): Promise<ByteStream> {
  const endpoint = route.next();
  const offer = new Offer(PLAIN_PROTOCOL);
  const fetched = await fetchWhole(client, endpoint, {
    method: 'GET',
    target: `${LOOPBACK_PATH}?port=${route.servicePort}`,
    headers: withCredentials(offer.headers, route.token, endpoint),
    upgrade: 'websocket',
    timeoutMs: AGENT_TIMEOUT_MS,
    maxAnswerBytes: MAX_REFUSAL_BYTES,
    meter: call,
  });
  if (fetched.type === 'upgrade') {
    if (offer.isAcceptedBy(fetched.headers)) return new AgentTunnel(fetched.stream);
    fetched.stream.destroy();
  }
  if (fetched.type === 'error') {
    checkNotExhausted(fetched.error);
    route.invalidate();
  }
  throw refusalOf(answerOf(fetched, route, endpoint, NOT_VALID).status, route.servicePort);
}

function refusalOf(status: number, port: number): Refusal {
  switch (status) {
    case 403:
      return new Refusal(403, 'relay', `port ${port} is the agent's own`);
    case 404:
    case 405:
      return new Refusal(501, 'relay', "the workload's agent cannot dial loopback; use a newer Sluice agent");
    case 429:
      return new Refusal(429, 'limit', 'the agent has too many connections to loopback open');
    case 502:
      return new ClosedPort(port);
    default:
      return new Refusal(502, 'relay', NOT_VALID);
  }
}

/** The agent's WebSocket, in the plain protocol of tunnels, as the bytes of its connection. */
class AgentTunnel implements ByteStream {
  private readonly webSocket: WebSocketEnd;
  private listener: StreamListener | undefined;
  private hasEnded = false;
  private hasSentEnd = false;

  constructor(private readonly stream: ByteStream) {
    this.webSocket = new WebSocketEnd('client', stream, {
      onPiece: (bytes, piece) => this.receive(bytes, piece),
      onDrain: () => this.listener?.onDrain(),
      onClose: (code) => this.close(code),
    });
  }

  read(listener: StreamListener): void {
    this.listener = listener;
    this.webSocket.start();
  }

  resume(): void {
    this.webSocket.resume();
  }

  charge(bytes: number): void {
    this.stream.charge(bytes);
  }

  write(chunk: Buffer): boolean {
    return chunk.length === 0 || this.webSocket.send(chunk);
  }

  sendQueue(): Promise<number> {
    return this.stream.sendQueue();
  }

  end(): void {
    if (!this.hasSentEnd) this.webSocket.sendText(END_OF_STREAM);
    this.hasSentEnd = true;
  }

  destroy(): void {
    this.stream.destroy();
  }

  reset(): void {
    this.stream.destroy();
  }

  private receive(bytes: Buffer, { isBinary }: Piece): boolean {
    if (!isBinary) this.passOnEnd();
    return this.hasEnded || bytes.length === 0 || this.listener?.onData(bytes) !== false;
  }

  private passOnEnd(): void {
    if (this.hasEnded) return;
    this.hasEnded = true;
    this.listener?.onEnd();
  }

  private close(code: number): void {
    this.stream.destroy();
    if (code === CLOSE.normal) this.passOnEnd();
    this.listener?.onClose(code === CLOSE.normal ? undefined : new Error('the connection was reset'));
  }
}
