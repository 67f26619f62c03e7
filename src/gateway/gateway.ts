import type { Config } from '../config/load.js';
import { warningsIn } from '../config/warnings.js';
import { createHttpServer } from '../http/server/create.js';
import type { HttpServer } from '../http/server.js';
import { Previews } from '../preview/previews.js';
import { TrustedProxies } from '../relay/forwarded.js';
import { openSource } from '../sources/open.js';
import { listen } from '../support/listen.js';
import { createAdminServer } from './admin.js';
import { BlockFile } from './block/block-file.js';
import { Call } from './call.js';
import { Certificate } from './certificate.js';
import { Aggregation } from './entry/aggregation.js';
import { createAuthenticator } from './entry/authenticator.js';
import { Router } from './entry/router.js';
import { CallScheduler } from './limits/call-scheduler.js';
import { serverLimits } from './limits/connections.js';
import { createParts, type GatewayLog } from './parts.js';
import { Pipeline } from './pipeline.js';
import { Shutdown } from './shutdown.js';
import { listCalls } from './telemetry/call-list.js';
import type { Tracer } from './telemetry/tracing.js';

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
export async function runGateway(config: Config, output: GatewayLog, tracer?: Tracer): Promise<Gateway> {
  const log = output.logger;
  const certificate = config.listen.tls && (await Certificate.load(config.listen.tls));
  const previews = config.previews && (await Previews.load(config.previews));
  const blockFile = config.block && (await BlockFile.load(config.block));
  const source = await openSource(config, log);
  const aggregation =
    config.aggregation && source.controlPlane
      ? await Aggregation.load(source.controlPlane).catch(async (error: unknown) => {
          await source.close();
          throw error;
        })
      : undefined;
  const parts = createParts(config, source, output, () => server, previews, blockFile);
  const proxies = new TrustedProxies(config.listen.trustedProxies);
  const router = new Router(config, createAuthenticator(aggregation), proxies, previews);
  const pipeline = new Pipeline(parts, tracer);
  const scheduler = new CallScheduler((call) => call.start());

  const server: HttpServer = createHttpServer({
    tls: certificate?.options,
    // Callers with a token have no certificate. Aggregation looks at what was verified.
    requestCert: config.aggregation,
    limits: serverLimits(config.limits, proxies),
    onRequest(exchange) {
      // So that no kept-alive connection is closed under its next request.
      if (shutdown.begun) exchange.closeAfterResponse();
      scheduler.add(new Call(exchange, router.route(exchange.head), pipeline));
    },
    onMalformed: (error, address) => parts.malformed.answer(error, address),
    onError: (error) => log.error({ error: error.stack }, 'a connection has failed'),
  });
  const { listener, tls } = server;
  listener.on('connection', () => scheduler.noteConnection());
  if (certificate && tls) {
    certificate.follow(tls, log);
    aggregation?.follow(tls, certificate, () => server.closeIdleConnections(), log);
  }
  previews?.keys.follow(log);
  blockFile?.follow(log);
  // A replica that took calls before its first lists would make a read for each.
  const isReady = (): boolean =>
    listener.listening && !shutdown.begun && source.watching?.hasStarted() !== false;
  const admin = createAdminServer(
    isReady,
    parts.metrics,
    config.admin.calls ? (filter) => listCalls(parts, filter) : undefined,
  );

  const release = async (): Promise<void> => {
    const { planner, client, idle, wakeStep, commands } = parts;
    for (const part of [certificate, aggregation, previews?.keys, idle, wakeStep, commands, planner, client])
      part?.close();
    for (const part of [blockFile, parts.blocks, parts.accessLog]) part?.close();
    admin.server.close().closeAllConnections();
    await source.close();
  };
  const shutdown: Shutdown = new Shutdown({ ...parts, server, scheduler, release });

  try {
    await admin.ready();
    const adminUrl = `http://${await listen(admin.server, config.admin, 'admin')}`;
    const url = `${certificate ? 'https' : 'http'}://${await listen(listener, config.listen, 'listen')}`;
    if (config.authorization === 'instance') {
      log.warn('authorization is "instance": anyone who can get an Instance can also write through it');
    }
    for (const warning of warningsIn(config)) log.warn(warning);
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
