import { field, textAt, walk } from '../contract/dot-path.js';
import { Outage, Refusal } from '../contract/refusal.js';

/** On `services/proxy`, these may come from the API server and not from the workload. */
export function mayBeProxyFailure(status: number): boolean {
  return (
    status === 400 || status === 401 || status === 403 || status === 404 || status === 429 || status >= 500
  );
}

/**
 * The refusal for an answer that is the API server's own. Its text names Pod addresses and the
 * gateway's user, and its 401 or 403 is about the gateway, so it must not pass as the workload's.
 */
export function proxyFailure(status: number, body: Buffer): Refusal | undefined {
  const answer = parseStatus(body);
  if (answer === undefined) return undefined;
  const detail = textAt(answer, 'message') ?? '';
  if (detail.startsWith('no endpoints available')) {
    return new Refusal(503, 'confine', 'the Service has no ready endpoint', { detail });
  }
  if (/^error (?:trying to reach service|dialing backend)/.test(detail)) {
    return new Refusal(502, 'relay', 'the workload gave no answer', { detail });
  }
  const aboutService = ['services', 'endpoints'].includes(String(walk(answer, 'details.kind')));
  if (status === 404 && aboutService) return new Refusal(409, 'confine', 'the Service is gone', { detail });
  const outage = status === 401 || status === 429 || status >= 500 || (status === 403 && aboutService);
  return outage ? new Outage('relay', `services/proxy: ${status} ${detail}`) : undefined;
}

function parseStatus(body: Buffer): unknown {
  try {
    const answer: unknown = JSON.parse(body.toString());
    return field(answer, 'kind') === 'Status' && field(answer, 'status') === 'Failure' ? answer : undefined;
  } catch {
    return undefined;
  }
}
