import { type HttpClient, isRepeatable, type Origin } from '../client.js';
import { dial } from './dial.js';
import { Http1Exchange } from './http1-exchange.js';
import { Http2Exchange } from './http2-exchange.js';
import { Http2Pool } from './http2-pool.js';
import { Pool } from './pool.js';

/** Finds each exchange a connection: one that was kept alive, or a new one. */
export function createHttpClient(): HttpClient {
  const pool = new Pool();
  const sessions = new Http2Pool();

  async function connect(origin: Origin, exchange: Http1Exchange): Promise<void> {
    const connection = await dial(origin).catch((error: NodeJS.ErrnoException) => {
      // Those that are idle are the cheapest descriptors to give up.
      if (error.code === 'EMFILE') pool.closeIdle();
      exchange.onConnectError(error);
    });
    if (connection) exchange.start(connection, false);
  }

  return {
    send(origin, request, handler, fresh) {
      if (request.isHttp2) return sessions.place(origin, new Http2Exchange(origin, request, handler), fresh);
      const exchange = new Http1Exchange(origin, request, handler, pool);
      // An upgrade may start a command. It is never sent again, so it must not meet a connection that has gone stale.
      const mayReuse = !fresh && request.upgrade === undefined;
      const kept = mayReuse ? pool.take(origin.key, isRepeatable(request)) : undefined;
      if (kept) exchange.start(kept, true);
      else void connect(origin, exchange);
      return exchange;
    },
    close() {
      pool.close();
      sessions.close();
    },
  };
}
