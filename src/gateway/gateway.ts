import { fastify } from 'fastify';
import type { Logger } from 'pino';
import type { Config } from '../config/load.js';
import { Connections } from '../relay/connections.js';
import { Tunnels } from '../relay/tunnel.js';
import { openSource } from '../sources/open.js';
import { listen } from '../support/listen.js';
import { Activity } from './activity.js';
import { createAdminServer } from './admin.js';
import { Call } from './call.js';
import { Lookups } from './lookups.js';
import { OpenSockets } from './open-sockets.js';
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
  const tunnels = await Tunnels.on(fastify());
  const pipeline = new Pipeline({ config, planner, connections, tunnels, activity, log });

  const server = createCallerServer((request, response, upgrade) =>
    pipeline.handle(new Call(request, response, upgrade, pipeline)),
  );
  const admin = createAdminServer({ isReady: () => server.listening });
  const sockets = new OpenSockets(server);

  const close = async (): Promise<void> => {
    server.close();
    sockets.destroyAll();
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
