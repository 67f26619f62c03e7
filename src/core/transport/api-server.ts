import { field, jsonIn, textAt } from '../../contract/dot-path.js';
import { Outage, Refusal } from '../../contract/refusal.js';
import { proxyEndpoint } from '../confinement/endpoints.js';
import { noEndpoint, type Transport } from './transport.js';

/** Through the API server's `services/proxy`, where Kubernetes picks and checks the Pod. */
export const apiServerTransport: Transport = {
  isDirect: false,
  requireDirect(what) {
    throw new Refusal(501, 'relay', `services/proxy ${what} needs "kubernetes.transport: direct"`);
  },
  async choose({ target, port }, { isStarting }, reads) {
    if (isStarting && !(await reads.candidates(target, port)).some(({ state }) => state === 'ready'))
      throw noEndpoint(target, 'ready endpoint');
    return { endpoints: [proxyEndpoint(target, port, await reads.apiServerAccess())] };
  },
};

const MAX_STATUS_BYTES = 4096;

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
  const detail = messageOfStatus(body.toString('utf8', 0, MAX_STATUS_BYTES));
  if (detail === undefined) return undefined;
  if (detail.includes('no endpoints available')) {
    return new Refusal(503, 'confine', 'the Service has no ready endpoint', { detail });
  }
  if (/error (?:trying to reach service|dialing backend)/.test(detail)) {
    return new Refusal(502, 'relay', 'the workload gave no answer', { detail });
  }
  const aboutService = /\b(?:services|endpoints) "/.test(detail);
  if (status === 404 && aboutService) return new Refusal(409, 'confine', 'the Service is gone', { detail });
  const outage = status === 401 || status === 429 || status >= 500 || (status === 403 && aboutService);
  return outage ? new Outage('relay', `services/proxy: ${status} ${detail}`) : undefined;
}

/** The caller's `Accept` picks the encoding. In YAML and protobuf, the whole text stands for the message. */
function messageOfStatus(text: string): string | undefined {
  if (text.startsWith('k8s\0') || /^kind: Status$/m.test(text)) return text.replace(/\s+/g, ' ');
  const answer = jsonIn(text);
  const isFailure = field(answer, 'kind') === 'Status' && field(answer, 'status') === 'Failure';
  return isFailure ? (textAt(answer, 'message') ?? '') : undefined;
}
