import { type FastifyError, type FastifyInstance, fastify } from 'fastify';
import { Refusal } from '../../contract/refusal.js';
import { LOOPBACK_PATH } from '../../protocol/tunnel.js';
import type { ControlToken } from '../environment.js';
import { acceptJsonBodies } from './bodies.js';
import { endAfterBody } from './early-answers.js';

const PROBES = ['/healthz', '/readyz'];
const OPEN_ROUTES = [...PROBES, '/runningz'];
const WEBSOCKET_ROUTES = ['GET /exec', `GET ${LOOPBACK_PATH}`];
/** Above the gateway's own limit, since it adds headers and encodes an interactive command's arguments anew. */
export const MAX_HEAD_BYTES = 256 * 1024;

export function createServer(): FastifyInstance {
  return fastify({
    http: { maxHeaderSize: MAX_HEAD_BYTES },
    // A file may take any time. Whatever reads a body has a deadline of its own.
    requestTimeout: 0,
    forceCloseConnections: true,
    exposeHeadRoutes: false,
  });
}

/**
 * What both of the agent's ports share: the token check, JSON bodies, and errors as a `Status`.
 * It comes after the WebSocket plugin, which closes a refused upgrade only if its own hook has run.
 */
export function configureServer(app: FastifyInstance, token: ControlToken, bodyLimit: number): void {
  app.addHook('onSend', endAfterBody);
  for (const route of PROBES) app.get(route, () => 'ok\n');

  app.addHook('onRequest', async ({ method, routeOptions: { url = '' }, headers, ws = false }) => {
    if ((ws || !OPEN_ROUTES.includes(url)) && !(await token.matches(headers['x-sandbox-control-token'])))
      throw new Refusal(401, 'authenticate', 'X-Sandbox-Control-Token is missing or wrong');
    // The plugin would accept an upgrade on any route.
    if (ws !== WEBSOCKET_ROUTES.includes(`${method} ${url}`)) noSuchRoute();
  });

  acceptJsonBodies(app, bodyLimit);

  app.setNotFoundHandler(noSuchRoute);
  app.setErrorHandler((error: FastifyError | Refusal, request, reply) => {
    const refusal = error instanceof Refusal ? error : refusalOf(error);
    // Fastify would close after a bad body, and a request sent behind that one would run with no answer.
    reply.removeHeader('connection');
    if (request.ws) reply.header('connection', 'close');
    return reply.code(refusal.code).type('application/json').send(refusal.body());
  });
}

function noSuchRoute(): never {
  throw new Refusal(404, 'parse', 'the agent has no such route');
}

function refusalOf({ statusCode = 500, message }: FastifyError): Refusal {
  return new Refusal(statusCode < 500 ? 400 : 500, 'parse', message);
}
