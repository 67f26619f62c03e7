import { Server as TlsServer } from 'node:https';
import { fastify } from 'fastify';
import type { Logger } from 'pino';
import type { Config } from '../config/load.js';
import { Connections } from '../relay/connections.js';
import { Tunnels } from '../relay/tunnel.js';
import { openSource } from '../sources/open.js';
import type { Source } from '../sources/source.js';
import { listen } from '../support/listen.js';
import { Activity } from './activity.js';
import { createAdminServer } from './admin.js';
import { Admission } from './admission.js';
import { Aggregation } from './aggregation.js';
import { Call } from './call.js';
import { Certificate } from './certificate.js';
import { Entrance } from './entrance.js';
import { FrontDoor } from './front-door.js';
import { Intake } from './intake.js';
import { Lookups } from './lookups.js';
import { Metrics } from './metrics.js';
import { OpenCalls } from './open-calls.js';
import { OpenSockets } from './open-sockets.js';
import { Pipeline, type PipelineParts } from './pipeline.js';
import { Planner } from './planner.js';
import { Records } from './records.js';
import { createCallerServer } from './server.js';
import { Shutdown } from './shutdown.js';
import { Streams } from './streams.js';
import { UserNames } from './user-names.js';

export interface Gateway {
  /** Where callers connect. */
  readonly url: string;
  /** Where `/healthz`, `/readyz` and `/metrics` are. */
  readonly adminUrl: string;
  /** Stops gracefully, within `drainSeconds`. */
  drain(): Promise<void>;
  /** Stops at once, after writing pending activity. */
  close(): Promise<void>;
}

/** Puts the parts together and starts listening. */
export async function runGateway(config: Config, log: Logger): Promise<Gateway> {
  const certificate = config.listen.tls && (await Certificate.load(config.listen.tls));
  const source = await openSource(config, log);
  const parts = await assemble(config, source, log).catch(async (error: unknown) => {
    await source.close();
    throw error;
  });
  const pipeline = new Pipeline(parts);
  const intake = new Intake((call) => pipeline.handle(call));

  const server = createCallerServer(config, certificate?.options, (request, response, upgrade) => {
    // So that no kept-alive connection is closed under its next request.
    if (shutdown.begun) response.shouldKeepAlive = false;
    intake.add(new Call(request, response, upgrade, pipeline));
  });
  server.on('connection', () => intake.noteConnection());
  if (certificate && server instanceof TlsServer) {
    certificate.follow(server, log);
    parts.entrance.aggregation?.follow(server, certificate, log);
  }
  const admin = createAdminServer(() => server.listening && !shutdown.begun, parts.metrics);

  const release = async (): Promise<void> => {
    certificate?.close();
    parts.planner.close();
    parts.connections.close();
    admin.server.close().closeAllConnections();
    await Promise.all([parts.entrance.close(), source.close()]);
  };
  const shutdown: Shutdown = new Shutdown({
    ...parts,
    server,
    intake,
    sockets: new OpenSockets(server),
    release,
  });

  try {
    await admin.ready();
    const adminUrl = `http://${await listen(admin.server, config.admin, 'admin')}`;
    const url = `${certificate ? 'https' : 'http'}://${await listen(server, config.listen, 'listen')}`;
    if (config.authorization === 'instance') {
      log.warn('authorization is "instance": anyone who can get an Instance can also write through it');
    }
    log.info({ url, adminUrl, config: config.hash }, 'listening');
    return {
      url,
      adminUrl,
      drain: () => shutdown.drain(config.drainSeconds * 1000),
      close: () => shutdown.close(),
    };
  } catch (error) {
    await shutdown.close();
    throw error;
  }
}

async function assemble(config: Config, source: Source, log: Logger): Promise<PipelineParts> {
  const userNames = new UserNames(source);
  const admission = new Admission(config.limits, config.files === undefined);
  const { controlPlane } = source;
  const aggregation = controlPlane && config.aggregation ? await Aggregation.load(controlPlane) : undefined;
  const frontDoor =
    controlPlane && config.frontDoor
      ? await FrontDoor.open(config, source, controlPlane, admission)
      : undefined;
  const planner = new Planner(config, new Lookups(source, userNames, config.cacheSeconds * 1000), admission);
  source.onChange?.(() => {
    planner.clear();
    userNames.clear();
  });
  const openCalls = new OpenCalls(config);
  const activity = new Activity(source, log);
  return {
    config,
    planner,
    openCalls,
    activity,
    entrance: new Entrance(config, openCalls, aggregation, frontDoor),
    tunnels: await Tunnels.on(fastify()),
    connections: new Connections(),
    streams: new Streams((question) => planner.recheck(question), config.recheckSeconds * 1000),
    records: new Records(config, log, admission, userNames),
    metrics: new Metrics({
      openCalls: () => openCalls.all(),
      cacheReads: () => planner.cacheReads(),
      apiCalls: () => source.apiCalls ?? [],
      activity: () => activity.counts,
    }),
  };
}
