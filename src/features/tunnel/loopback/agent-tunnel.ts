import { ClosedPort, checkNotExhausted, messageOf, Refusal } from '../../../contract/refusal.js';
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

const TIMEOUT_MS = 10_000;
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
    timeoutMs: TIMEOUT_MS,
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
    const detail = `${endpoint.origin}: ${messageOf(fetched.error)}`;
    throw new Refusal(502, 'relay', 'the agent cannot be reached', { detail });
  }
  if (fetched.type === 'late') throw new Refusal(504, 'relay', 'the agent did not answer in time');
  const status = fetched.type === 'answer' ? fetched.status : 0;
  if (status === 401) route.invalidateCredentials();
  throw refusalOf(status, route.servicePort);
}

function refusalOf(status: number, port: number): Refusal {
  switch (status) {
    case 401:
      return new Refusal(502, 'relay', 'the agent does not accept the control token');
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
      return new Refusal(502, 'relay', 'the agent gave no valid answer');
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
