import { type FastifyInstance, fastify } from 'fastify';

export interface AdminState {
  /** An API outage does not count: it would take every replica out at once, open streams included. */
  isReady(): boolean;
}

export function createAdminServer(state: AdminState): FastifyInstance {
  const app = fastify({ forceCloseConnections: true });
  app.get('/healthz', () => 'ok\n');
  app.get('/readyz', (_request, reply) => (state.isReady() ? 'ok\n' : reply.code(503).send('not ready\n')));
  return app;
}
