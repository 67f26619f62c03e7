import type { Address } from '../../contract/address.js';
import { Refusal } from '../../contract/refusal.js';
import type { Call } from '../../core/call/call.js';
import type { Plan } from '../../core/call/plan.js';
import type { Routed } from '../../core/decision/decide-route.js';
import { withoutBearer } from '../../core/relay/headers.js';
import { Attempt, type Route } from '../../core/transport/route.js';
import type { ByteStream } from '../../http/byte-stream.js';
import { dialStream } from '../../http/client/dial.js';
import type { RequestHead } from '../../http/message.js';
import { acceptHeaders, isWebSocketHandshake, VERSION_HEADER } from '../../http/websocket/handshake.js';
import { CHANNEL_PROTOCOL, PLAIN_PROTOCOL } from '../../protocol/tunnel.js';
import { TunnelLink } from './tunnel-link.js';

/** The workload's connection, or undefined if the call has ended meanwhile. */
type Connect = (call: Call) => Promise<ByteStream | undefined>;

export interface TunnelPlan extends Plan {
  readonly route: Route;
  readonly connect: Connect;
}

export function isTunnel(plan: Plan): plan is TunnelPlan {
  return 'connect' in plan;
}

export function tunnelPlan(
  routed: Routed,
  open: Connect = (call) => dial(call, new Attempt(routed.route)),
): TunnelPlan {
  const connect: Connect = async (call) => {
    call.noteActivity();
    // Raw TCP has no headers to carry the trace on.
    call.trace?.toWorkload([]);
    const stream = await open(call);
    if (call.isOpen) return stream;
    stream?.destroy();
    return undefined;
  };
  const serve = (call: Call): Promise<void> => openTunnel(call, routed.route, connect);
  return { type: 'tunnel', hasNoDeadline: true, connect, serve, ...routed };
}

/**
 * A WebSocket that ends at the gateway, joined to one TCP connection. It dials first, so that a port
 * that is down is an HTTP refusal and not a WebSocket that closes at once.
 */
async function openTunnel(call: Call, route: Route, connect: Connect): Promise<void> {
  const protocol = checkHandshake(call.head, call.objectAddress, route.servicePort);
  const workload = await connect(call);
  if (!workload) return;
  const caller = call.switchProtocols(acceptHeaders(call.head, protocol));
  const channelPort = protocol === CHANNEL_PROTOCOL ? route.servicePort : undefined;
  new TunnelLink(call, caller, workload, channelPort).start();
}

/** Gives the subprotocol to speak, if any was offered. */
function checkHandshake(head: RequestHead, { tail, query }: Address, port: number): string | undefined {
  if (tail.length > 1) throw badHandshake('a tunnel takes no path');
  if (!isWebSocketHandshake(head))
    throw badHandshake('it must be a GET with a Sec-WebSocket-Key, for version 13');
  const offered = withoutBearer(head.headers.get('sec-websocket-protocol') ?? '');
  const protocol = offered.find((name) => name === PLAIN_PROTOCOL || name === CHANNEL_PROTOCOL);
  if (offered.length > 0 && !protocol)
    throw badHandshake(`offer no subprotocol, ${PLAIN_PROTOCOL} or ${CHANNEL_PROTOCOL}`);
  const ports = new URLSearchParams(query).getAll('ports');
  if ((protocol === CHANNEL_PROTOCOL || ports.length > 0) && ports.join() !== String(port)) {
    throw badHandshake(`?ports= must be ${port}, the port that the contract declares`);
  }
  return protocol;
}

async function dial(call: Call, attempt: Attempt): Promise<ByteStream | undefined> {
  while (call.isOpen) {
    const stream = await dialStream(attempt.endpoint, call).catch((error: unknown) => attempt.moveOn(error));
    if (stream) return stream;
  }
  return undefined;
}

function badHandshake(problem: string): Refusal {
  return new Refusal(400, 'method', `invalid WebSocket handshake: ${problem}`, { headers: VERSION_HEADER });
}
