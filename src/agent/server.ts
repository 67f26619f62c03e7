import { type FastifyError, type FastifyInstance, fastify } from 'fastify';
import { parseJson } from '../contract/body.js';
import { Refusal } from '../contract/refusal.js';
import { discardRestOf, lingerAtClose } from '../support/linger.js';
import type { ControlToken } from './environment.js';

const OPEN_ROUTES = ['/healthz', '/readyz'];

/** What both of the agent's ports share: the token check, JSON bodies, and errors as a `Status`. */
export function createAgentServer(token: ControlToken, bodyLimit: number): FastifyInstance {
  const app = fastify({ bodyLimit, forceCloseConnections: true, exposeHeadRoutes: false });
  app.server.on('connection', lingerAtClose);
  app.addHook('onResponse', async (request) => discardRestOf(request.raw));
  for (const route of OPEN_ROUTES) app.get(route, () => 'ok\n');

  app.addHook('onRequest', async (request) => {
    if (OPEN_ROUTES.includes(request.routeOptions.url ?? '')) return;
    if (await token.matches(request.headers['x-sandbox-control-token'])) return;
    throw new Refusal(401, 'authenticate', 'X-Sandbox-Control-Token is missing or wrong');
  });

  // Whatever the Content-Type says, since `curl -d` calls JSON a form.
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('*', { parseAs: 'buffer' }, async (_request: unknown, body: Buffer) =>
    body.length > 0 ? parseJson(body) : undefined,
  );

  app.setNotFoundHandler(() => {
    throw new Refusal(404, 'parse', 'the agent has no such route');
  });
  app.setErrorHandler((error: FastifyError | Refusal, _request, reply) => {
    const refusal = error instanceof Refusal ? error : refusalOf(error, bodyLimit);
    // Fastify would close after a bad body, and a request sent behind that one would run with no answer.
    reply.removeHeader('connection');
    return reply.code(refusal.code).type('application/json').send(refusal.body());
  });
  return app;
}

function refusalOf({ statusCode = 500, message }: FastifyError, bodyLimit: number): Refusal {
  if (statusCode === 413) return new Refusal(413, 'parse', `the body is over ${bodyLimit} bytes`);
  return new Refusal(statusCode < 500 ? 400 : 500, 'parse', message);
}
