import { messageOf, Refusal, type RefusalCode } from '../../contract/refusal.js';
import type { Endpoint } from '../../core/confinement/endpoints.js';
import type { Fetched } from '../../core/relay/fetch-whole.js';
import { mayBeProxyFailure, proxyFailure } from '../../core/transport/api-server.js';
import type { Route } from '../../core/transport/route.js';

/** For each of the agent's answers. */
export const AGENT_TIMEOUT_MS = 10_000;
const MAX_QUOTE_LENGTH = 512;

/** Throws unless the agent itself has answered, and has accepted the control token. */
export function answerOf(
  fetched: Fetched,
  route: Route,
  endpoint: Endpoint,
  ifOversized: string,
): { status: number; body: Buffer } {
  if (fetched.type === 'error') {
    const detail = `${endpoint.origin}: ${messageOf(fetched.error)}`;
    throw new Refusal(502, 'relay', 'the agent cannot be reached', { detail });
  }
  if (fetched.type === 'late') throw new Refusal(504, 'relay', 'the agent did not answer in time');
  if (fetched.type !== 'answer') throw new Refusal(502, 'relay', ifOversized);
  const { status, body } = fetched;
  const failure = endpoint.type === 'serviceProxy' && mayBeProxyFailure(status) && proxyFailure(status, body);
  if (failure) throw failure;
  if (status !== 401) return fetched;
  route.invalidateCredentials();
  throw new Refusal(502, 'relay', 'the agent does not accept the control token');
}

export function refused(code: RefusalCode, said: string): Refusal {
  return new Refusal(code, 'relay', 'the agent refused', { quote: said.slice(0, MAX_QUOTE_LENGTH) });
}

export function keepsNoCommands(): Refusal {
  const lack = 'it cannot detach, list, attach to or kill a command, or give one its own variables';
  return new Refusal(
    501,
    'relay',
    `the workload's agent keeps no commands: ${lack}; use a newer Sluice agent`,
  );
}

/** Another user's is not told from one that there never was. */
export function noSuchCommand(id: string): Refusal {
  return new Refusal(404, 'resolve', `you have no command "${id}" here`);
}
