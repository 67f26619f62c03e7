import { jsonIn, textAt } from '../../contract/dot-path.js';
import { checkNotExhausted, messageOf, Refusal } from '../../contract/refusal.js';
import { fetchWhole } from '../../core/relay/fetch-whole.js';
import { withCredentials } from '../../core/relay/headers.js';
import type { Requester } from '../../core/relay/requester.js';
import type { Route } from '../../core/transport/route.js';
import type { ByteStream } from '../../http/byte-stream.js';
import type { HttpClient } from '../../http/client.js';
import { Offer } from '../../http/websocket/handshake.js';
import { EXEC_PROTOCOLS, type ExecQuery, formatExecQuery } from '../../protocol/channels.js';

const HANDSHAKE_TIMEOUT_MS = 10_000;
const MAX_REFUSAL_BYTES = 16 * 1024;
const MAX_QUOTE_LENGTH = 512;

/** Starts a command in the agent, and gives the connection that carries its streams. It is never tried twice. */
export async function openAgentSocket(
  client: HttpClient,
  route: Route,
  command: ExecQuery,
  meter: Requester,
): Promise<ByteStream> {
  const endpoint = route.next();
  const offer = new Offer(EXEC_PROTOCOLS[0]);
  const fetched = await fetchWhole(client, endpoint, {
    method: 'GET',
    target: `/exec${formatExecQuery(command)}`,
    headers: withCredentials(offer.headers, route.token, endpoint),
    upgrade: 'websocket',
    timeoutMs: HANDSHAKE_TIMEOUT_MS,
    maxAnswerBytes: MAX_REFUSAL_BYTES,
    meter,
  });
  if (fetched.type === 'upgrade') {
    if (offer.isAcceptedBy(fetched.headers)) return fetched.stream;
    fetched.stream.destroy();
    throw new Refusal(502, 'relay', "the agent's WebSocket handshake is not valid");
  }
  if (fetched.type === 'late') throw new Refusal(504, 'relay', 'the agent did not answer in time');
  if (fetched.type === 'oversized') throw new Refusal(502, 'relay', 'the agent gave no valid answer');
  if (fetched.type === 'error') checkNotExhausted(fetched.error);
  if (fetched.type === 'error') route.invalidate();
  else if (fetched.status === 401) route.invalidateCredentials();
  if (fetched.type === 'error') {
    const detail = `${endpoint.origin}: ${messageOf(fetched.error)}`;
    throw new Refusal(502, 'relay', 'the agent cannot be reached', { detail });
  }
  if (fetched.status === 401) throw new Refusal(502, 'relay', 'the agent does not accept the control token');
  if (fetched.status === 431) throw new Refusal(431, 'relay', 'the command is too long for the agent');
  if (fetched.status === 404 || fetched.status === 405)
    throw new Refusal(502, 'relay', "the workload's agent has no interactive exec; use a newer Sluice agent");
  const said = textAt(jsonIn(fetched.body.toString()), 'message') ?? `status ${fetched.status}`;
  throw new Refusal(502, 'relay', 'the agent refused', { quote: said.slice(0, MAX_QUOTE_LENGTH) });
}
