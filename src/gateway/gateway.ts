import type { Config } from '../config/config.js';
import { Aggregation } from '../core/auth/aggregation.js';
import { Certificate } from '../core/auth/certificate.js';
import type { Call, Tracer } from '../core/call/call.js';
import type { Entry } from '../core/call/entry.js';
import { Core } from '../core/core.js';
import { CallScheduler } from '../core/limits/call-scheduler.js';
import { serverLimits } from '../core/limits/connections.js';
import { listCalls } from '../core/telemetry/call-list.js';
import { createHttpServer } from '../http/server/create.js';
import type { HttpServer } from '../http/server.js';
import { openSource } from '../sources/open.js';
import { listen } from '../support/listen.js';
import type { Log } from '../support/log.js';
import { createAdminServer } from './admin.js';
import { FEATURES, warningsIn } from './config.js';
import { registerMetrics } from './metrics.js';
import { Shutdown } from './shutdown.js';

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

/** Builds the core, starts the features and listens. */
export async function runGateway(
  config: Config,
  output: Pick<Log, 'logger' | 'droppedLines'>,
  tracer?: Tracer,
): Promise<Gateway> {
  const log = output.logger;
  const certificate = config.listen.tls && (await Certificate.load(config.listen.tls));
  const source = await openSource(config, log);
  const aggregation =
    config.aggregation && source.controlPlane
      ? await Aggregation.load(source.controlPlane).catch(async (error: unknown) => {
          await source.close();
          throw error;
        })
      : undefined;
  const core = new Core(config, source, aggregation, log, tracer);
  const scheduler = new CallScheduler<Call<Entry>>((call) => core.pipeline.start(call));

  const server: HttpServer = createHttpServer({
    tls: certificate?.options,
    // Callers with a token have no certificate. Aggregation looks at what was verified.
    requestCert: config.aggregation,
    limits: serverLimits(config.limits, core.proxies),
    onRequest(exchange) {
      // So that no kept-alive connection is closed under its next request.
      if (shutdown.begun) exchange.closeAfterResponse();
      scheduler.add(core.accept(exchange));
    },
    onMalformed: (error, address) => core.malformed.answer(error, address),
    onError: (error) => log.error({ error: error.stack }, 'a connection has failed'),
  });
  const { listener, tls } = server;
  core.buffers.bytesOfNoCaller = () => server.idleSessionBytes;
  listener.on('connection', () => scheduler.noteConnection());
  if (certificate && tls) {
    certificate.follow(tls, log);
    aggregation?.follow(tls, certificate, () => server.closeIdleConnections(), log);
  }
  registerMetrics(core, server, output.droppedLines);
  // A replica that took calls before its first lists would make a read for each.
  const isReady = (): boolean =>
    listener.listening && !shutdown.begun && source.watching?.hasStarted() !== false;
  const admin = createAdminServer(
    isReady,
    core.metrics,
    config.admin.calls ? (filter) => listCalls(core, filter) : undefined,
  );

  const release = async (): Promise<void> => {
    certificate?.close();
    aggregation?.close();
    admin.server.close().closeAllConnections();
    await core.close();
  };
  const shutdown: Shutdown = new Shutdown({ core, server, scheduler, release });

  try {
    for (const feature of FEATURES) {
      const plugin = await feature.start(core);
      if (plugin) core.add(plugin);
    }
    source.informers?.start();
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
