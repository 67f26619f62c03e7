import type { Socket } from 'node:net';
import { buildConnector, Client } from 'undici';
import type { Endpoint } from '../contract/endpoints.js';
import { CONNECT_TIMEOUT_MS } from './route.js';

/** Under the 5 s after which many servers close an idle connection without having announced it. */
const IDLE_MS = 4000;
const MAX_ANNOUNCED_IDLE_MS = 60_000;

const connectPlain = buildConnector({ timeout: CONNECT_TIMEOUT_MS });

/** One kept-alive connection to an endpoint, which carries one request at a time. */
export class Connection {
  readonly client: Client;
  readonly key: string;
  /** Whether it has carried an answer before, so that the workload may have been closing it. */
  reused = false;
  socket: Socket | undefined;

  constructor({ key, origin, apiServer }: Endpoint) {
    const connect = apiServer
      ? buildConnector({ ...apiServer.tls, timeout: CONNECT_TIMEOUT_MS })
      : connectPlain;
    this.key = key;
    this.client = new Client(origin, {
      // Deadlines belong to the verb; undici's own would end a quiet stream.
      headersTimeout: 0,
      bodyTimeout: 0,
      keepAliveTimeout: IDLE_MS,
      keepAliveMaxTimeout: MAX_ANNOUNCED_IDLE_MS,
      connect: (options, done) =>
        connect(options, (...result) => {
          this.socket = result[1] ?? undefined;
          done(...result);
        }),
    });
  }

  /** Fails the request on it, if any, even one that is still connecting. */
  destroy(): void {
    this.client.destroy(null, () => {});
  }
}

/**
 * Idle connections, by endpoint. undici's Pool would scan every open stream to find a free connection,
 * and tells neither whether one was reused nor whether it was reset.
 */
export class Connections {
  private readonly idle = new Map<string, Connection[]>();

  take(endpoint: Endpoint): Connection {
    return this.idle.get(endpoint.key)?.pop() ?? this.open(endpoint);
  }

  open(endpoint: Endpoint): Connection {
    const connection = new Connection(endpoint);
    connection.client.on('disconnect', () => this.forget(connection));
    return connection;
  }

  /** Only for a connection whose answer is complete. */
  giveBack(connection: Connection): void {
    if (connection.socket?.destroyed) {
      connection.destroy();
      return;
    }
    connection.reused = true;
    const idle = this.idle.get(connection.key);
    if (idle) idle.push(connection);
    else this.idle.set(connection.key, [connection]);
  }

  close(): void {
    for (const connection of [...this.idle.values()].flat()) connection.destroy();
    this.idle.clear();
  }

  private forget(connection: Connection): void {
    const idle = this.idle.get(connection.key);
    const index = idle?.indexOf(connection) ?? -1;
    if (index >= 0) idle?.splice(index, 1);
    if (idle?.length === 0) this.idle.delete(connection.key);
  }
}
