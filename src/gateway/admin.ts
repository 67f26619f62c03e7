import { type FastifyInstance, fastify } from 'fastify';
import type { CallFilter } from '../core/telemetry/call-list.js';
import type { Metrics } from '../core/telemetry/metrics.js';

const CALL_FILTER = {
  type: 'object',
  properties: { user: { type: 'string' }, instance: { type: 'string' } },
};

/** An API outage must not fail `isReady`: that would take out every replica at once, open streams included. */
export function createAdminServer(
  isReady: () => boolean,
  metrics: Metrics,
  listCalls?: (filter: CallFilter) => Promise<object>,
): FastifyInstance {
  const app = fastify();
  app.get('/healthz', () => 'ok\n');
  app.get('/readyz', (_request, reply) =>
    reply.code(isReady() ? 200 : 503).send(isReady() ? 'ok\n' : 'not ready\n'),
  );
  app.get('/metrics', async (_request, reply) => reply.type(metrics.contentType).send(await metrics.text()));
  if (listCalls)
    app.get<{ Querystring: CallFilter }>('/calls', { schema: { querystring: CALL_FILTER } }, ({ query }) =>
      listCalls(query),
    );
  return app;
}
