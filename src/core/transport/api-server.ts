import { Refusal } from '../../contract/refusal.js';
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
