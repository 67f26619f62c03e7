import {
  type Configuration,
  ResponseContext,
  SelfDecodingBody,
  ServerConfiguration,
  wrapHttpLibrary,
} from '@kubernetes/client-node';
import { textAt } from '../../contract/dot-path.js';
import { detailOf } from '../../contract/refusal.js';
import { type Answer, type ApiCall, nameOf } from '../../kube/api-call.js';
import type { ApiServer } from '../../kube/api-server.js';

/** An answer that is no success. client-node's own error drops a 401's body, and prints every header. */
export class StatusError extends Error {
  constructor(
    call: ApiCall,
    readonly answer: Answer,
  ) {
    super(`${nameOf(call)}: ${answer.status} ${textAt(answer.body, 'message') ?? ''}`);
  }
}

/** One of client-node's APIs. It sends through `server`, so it has the gateway's credential, proxy, TLS and limits. */
export function apiOf<Api>(Api: new (configuration: Configuration) => Api, server: ApiServer): Api {
  const httpApi = wrapHttpLibrary({
    async send(request) {
      const sent = request.getBody();
      const call: ApiCall = {
        step: 'contract',
        method: request.getHttpMethod() as ApiCall['method'],
        path: new URL(request.getUrl()).pathname,
        body: typeof sent === 'string' ? JSON.parse(sent) : undefined,
      };
      const answer = await server.read(call, undefined);
      if (answer.status >= 300) throw new StatusError(call, answer);
      const body = new SelfDecodingBody(Promise.resolve(Buffer.from(JSON.stringify(answer.body))));
      return new ResponseContext(answer.status, { 'content-type': 'application/json' }, body);
    },
  });
  return new Api({
    baseServer: new ServerConfiguration('https://unused.invalid', {}),
    httpApi,
    middleware: [],
    authMethods: {},
  });
}

/** For a `catch`: nothing for a 404, and any other failure in words. */
export function unlessNotFound(error: unknown): string | undefined {
  return error instanceof StatusError && error.answer.status === 404 ? undefined : detailOf(error);
}
