import type { HttpClient } from '../client.js';
import { PooledExchange } from './http1-exchange.js';
import { Pool } from './pool.js';

export function createHttpClient(): HttpClient {
  const pool = new Pool();
  return {
    send: (origin, request, handler, fresh) =>
      new PooledExchange(pool, origin, request, handler).start(fresh),
    close: () => pool.close(),
  };
}
