import { Refusal } from '../../contract/refusal.js';
import type { RequestHead } from '../../http/message.js';

/** Refuses requests that can be read, but that could not be passed on with the same meaning. */
export function checkHead({ method, headers, bodyLength, upgrade }: RequestHead): void {
  const expect = headers.get('expect');
  if (expect !== undefined && expect.toLowerCase() !== '100-continue') {
    throw new Refusal(417, 'parse', 'the only Expect taken is "100-continue"');
  }
  if (method === 'CONNECT') throw new Refusal(400, 'parse', 'CONNECT is not served');
  if (upgrade !== undefined && bodyLength !== 0) {
    throw new Refusal(400, 'parse', 'a request for an upgrade cannot have a body');
  }
}
