import { type FastifyInstance, fastify } from 'fastify';
import type { Metrics } from './metrics.js';

/** An API outage must not fail `isReady`: that would take out every replica at once, open streams included. */
export function createAdminServer(isReady: () => boolean, metrics: Metrics): FastifyInstance {
  const app = fastify();
  app.get('/healthz', () => 'ok\n');
  app.get('/readyz', (_request, reply) =>
    reply.code(isReady() ? 200 : 503).send(isReady() ? 'ok\n' : 'not ready\n'),
  );
  app.get('/metrics', async (_request, reply) => reply.type(metrics.contentType).send(await metrics.text()));
  return app;
}
