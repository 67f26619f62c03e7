import { jsonIn, textAt } from '../../contract/dot-path.js';
import { checkNotExhausted, Refusal } from '../../contract/refusal.js';
import type { Requester } from '../../core/relay/downstream.js';
import { fetchWhole } from '../../core/relay/fetch-whole.js';
import { withCredentials } from '../../core/relay/headers.js';
import type { Route } from '../../core/transport/route.js';
import type { ByteStream } from '../../http/byte-stream.js';
import type { HttpClient } from '../../http/client.js';
import { Offer } from '../../http/websocket/handshake.js';
import { EXEC_PROTOCOLS, type ExecQuery, formatExecQuery } from '../../protocol/channels.js';
import type { AgentSession } from '../../protocol/commands.js';
import { COMMAND_HEADER, RESUMABLE_PROTOCOL, toHeader } from '../../protocol/resumable.js';
import { AGENT_TIMEOUT_MS, answerOf, keepsNoCommands, noSuchCommand, refused } from './agent-answers.js';

const MAX_REFUSAL_BYTES = 16 * 1024;
/** The agent's refusals that are about the request, for a caller who gets a status. */
const CALLERS_OWN = [400, 409] as const;

export interface AgentSocket {
  readonly stream: ByteStream;
  /** Whether the agent keeps the command under an id. */
  readonly isKept: boolean;
}

/**
 * Starts an interactive command or attaches to one. It is never tried twice.
 * Unless it `mayBePlain`, an agent that keeps no commands finds no protocol that it knows, and so starts nothing.
 */
export async function openAgentSocket(
  client: HttpClient,
  route: Route,
  command: ExecQuery,
  session: AgentSession,
  mayBePlain: boolean,
  meter: Requester,
): Promise<AgentSocket> {
  const endpoint = route.next();
  const offer = mayBePlain ? new Offer(EXEC_PROTOCOLS[0], RESUMABLE_PROTOCOL) : new Offer(RESUMABLE_PROTOCOL);
  const fetched = await fetchWhole(client, endpoint, {
    method: 'GET',
    target: `/exec${formatExecQuery(command)}`,
    headers: withCredentials([...offer.headers, COMMAND_HEADER, toHeader(session)], route.token, endpoint),
    upgrade: 'websocket',
    timeoutMs: AGENT_TIMEOUT_MS,
    maxAnswerBytes: MAX_REFUSAL_BYTES,
    meter,
  });
  if (fetched.type === 'upgrade') {
    const { stream, headers } = fetched;
    if (offer.isAcceptedBy(headers))
      return { stream, isKept: offer.chosenIn(headers) === RESUMABLE_PROTOCOL };
    stream.destroy();
    throw new Refusal(502, 'relay', "the agent's WebSocket handshake is not valid");
  }
  if (fetched.type === 'error') {
    checkNotExhausted(fetched.error);
    route.invalidate();
  }
  const { status, body } = answerOf(fetched, route, endpoint, 'the agent gave no valid answer');
  const said = textAt(jsonIn(body.toString()), 'message') ?? `status ${status}`;
  const id = session.request?.id;
  const hasNoRoute = status === 404 || status === 405;
  if (!mayBePlain && (hasNoRoute || said.startsWith('offer the subprotocol'))) throw keepsNoCommands();
  if (hasNoRoute)
    throw new Refusal(501, 'relay', "the workload's agent has no interactive exec; use a newer Sluice agent");
  if (status === 431) throw new Refusal(431, 'relay', 'the command is too long for the agent');
  if (id !== undefined && status === 410) throw noSuchCommand(id);
  throw refused((session.request && CALLERS_OWN.find((code) => code === status)) ?? 502, said);
}
