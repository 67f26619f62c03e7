import type { Caller } from '../../contract/caller.js';
import type { Refusal } from '../../contract/refusal.js';
import type { RequestHead } from '../../http/message.js';
import type { Call, EntryPolicy, HeaderPolicy } from './call.js';
import type { ObjectScope } from './object-request.js';
import type { Plan } from './plan.js';

/** Makes the checks for a request that is not simply a verb of an object. It rejects with a Refusal. */
export type Decide = (caller: Caller) => Promise<Plan>;

/** A way in. It only says what a request is about and who sent it: the limits and the records are the pipeline's. */
export interface Entry extends EntryPolicy {
  /** It matches by host, and is asked first, so that no other entry is served there. */
  readonly ownsHost?: boolean;
  /** It is asked only about what no other entry matches. */
  readonly isAskedLast?: boolean;
  matches(head: RequestHead): boolean;
  /** Reads the request's address, and notes it on the call. Throws a Refusal. */
  locate(call: Call): ObjectScope | Decide;
  /** Throws a Refusal. */
  authenticate(call: Call): Caller;
}

export const relaysNothing: HeaderPolicy = { request: () => [], response: () => [] };

export const passesNoHeader: HeaderPolicy = {
  request: (call) => ['x-request-id', call.id],
  response: () => [],
};

/** For API clients: a Kubernetes `Status`. */
export function showStatus(call: Call, refusal: Refusal): void {
  call.respondJson(refusal.code, refusal.body(), headersOf(call, refusal));
}

export function headersOf(call: Call, refusal: Refusal): Record<string, string> {
  const headers = refusal.headers();
  // Clients take these two for a call that has not run, and send it again with a new token.
  if (call.upstream && (refusal.code === 401 || refusal.code === 403)) headers['Sluice-Interrupted'] = 'true';
  return headers;
}
