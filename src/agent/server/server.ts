import type { IncomingHttpHeaders } from 'node:http';
import { type FastifyError, type FastifyInstance, fastify } from 'fastify';
import { Refusal } from '../../contract/refusal.js';
import type { ControlToken } from '../environment.js';
import { acceptJsonBodies } from './bodies.js';
import { endAfterBody } from './early-answers.js';

const PROBES = ['/healthz', '/readyz'];
const OPEN_ROUTES = [...PROBES, '/runningz'];
/** A body that stalls gives its bytes back after this long. */
const REQUEST_TIMEOUT_MS = 5 * 60_000;
/** Above the gateway's own limit, since it adds headers and encodes an interactive command's arguments anew. */
export const MAX_HEAD_BYTES = 256 * 1024;

/** What both of the agent's ports share: the token check, JSON bodies, and errors as a `Status`. */
export function createAgentServer(token: ControlToken, bodyLimit: number): FastifyInstance {
  const app = fastify({
    http: { maxHeaderSize: MAX_HEAD_BYTES },
    requestTimeout: REQUEST_TIMEOUT_MS,
    forceCloseConnections: true,
    exposeHeadRoutes: false,
  });
  app.addHook('onSend', endAfterBody);
  for (const route of PROBES) app.get(route, () => 'ok\n');

  app.addHook('onRequest', async (request) => {
    if (!OPEN_ROUTES.includes(request.routeOptions.url ?? '')) await checkToken(token, request.headers);
  });

  acceptJsonBodies(app, bodyLimit);

  app.setNotFoundHandler(() => {
    throw new Refusal(404, 'parse', 'the agent has no such route');
  });
  app.setErrorHandler((error: FastifyError | Refusal, _request, reply) => {
    const refusal = error instanceof Refusal ? error : refusalOf(error);
    // Fastify would close after a bad body, and a request sent behind that one would run with no answer.
    reply.removeHeader('connection');
    return reply.code(refusal.code).type('application/json').send(refusal.body());
  });
  return app;
}

export async function checkToken(token: ControlToken, headers: IncomingHttpHeaders): Promise<void> {
  if (await token.matches(headers['x-sandbox-control-token'])) return;
  throw new Refusal(401, 'authenticate', 'X-Sandbox-Control-Token is missing or wrong');
}

function refusalOf({ statusCode = 500, message }: FastifyError): Refusal {
  return new Refusal(statusCode < 500 ? 400 : 500, 'parse', message);
}
