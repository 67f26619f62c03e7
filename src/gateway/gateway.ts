import type { Logger } from 'pino';
import type { Config } from '../config/load.js';
import { Connections } from '../relay/connections.js';
import { listen } from '../relay/listen.js';
import { openSource } from '../sources/open.js';
import { Activity } from './activity.js';
import { createAdminServer } from './admin.js';
import { Call } from './call.js';
import { Lookups } from './lookups.js';
import { Pipeline } from './pipeline.js';
import { Planner } from './planner.js';
import { createCallerServer } from './server.js';
import { UserNames } from './user-names.js';

export interface Gateway {
  /** Where callers connect. */
  readonly url: string;
  /** Where `/healthz`, `/readyz` and `/metrics` are. */
  readonly adminUrl: string;
  /** Stops at once, after writing pending activity. */
  close(): Promise<void>;
}

/** Puts the parts together and starts listening. */
export async function runGateway(config: Config, log: Logger): Promise<Gateway> {
  const source = await openSource(config, log);
  const userNames = new UserNames(source);
  const planner = new Planner(config, new Lookups(source, userNames, config.cacheSeconds * 1000));
  source.onChange?.(() => planner.clear());
  const connections = new Connections();
  const activity = new Activity(source, log);
  const pipeline = new Pipeline({ config, planner, connections, activity, log });

  const server = createCallerServer((request, response, upgrade) =>
    pipeline.handle(new Call(request, response, upgrade, pipeline)),
  );
  const admin = createAdminServer({ isReady: () => server.listening });
  const sockets = new Set<{ destroy(): void }>();
  server.on('connection', (socket) => sockets.add(socket.once('close', () => sockets.delete(socket))));

  const close = async (): Promise<void> => {
    server.close();
    for (const socket of sockets) socket.destroy();
    await activity.close();
    planner.close();
    connections.close();
    admin.server.close();
    await Promise.all([admin.close(), source.close()]);
  };

  try {
    await admin.ready();
    const adminUrl = `http://${await listen(admin.server, config.admin, 'admin')}`;
    const url = `http://${await listen(server, config.listen, 'listen')}`;
    if (config.authorization === 'instance') {
      log.warn('authorization is "instance": anyone who can get an Instance can also write through it');
    }
    log.info({ url, adminUrl, config: config.hash }, 'listening');
    return { url, adminUrl, close };
  } catch (error) {
    await close();
    throw error;
  }
}
