import type { Config } from '../config/load.js';
import { LookupLimiter } from '../decision/lookup-limiter.js';
import { Planner } from '../decision/planner.js';
import { StreamRechecker } from '../decision/stream-rechecker.js';
import { UserNames } from '../decision/user-names.js';
import { createHttpClient } from '../http/client/create.js';
import type { HttpClient } from '../http/client.js';
import { Activity } from '../idle/activity.js';
import { Idle } from '../idle/idle.js';
import { summaryOf } from '../idle/summary.js';
import type { Previews } from '../preview/previews.js';
import type { Source } from '../sources/source.js';
import type { Log } from '../support/log.js';
import type { BlockFile } from './block/block-file.js';
import { Blocks } from './block/blocks.js';
import { BufferBudget } from './limits/buffer-budget.js';
import { OpenCalls } from './limits/open-calls.js';
import { RunningCommands } from './running-commands.js';
import { AccessLog } from './telemetry/access-log.js';
import { CommandLog } from './telemetry/command-log.js';
import { IdleMetrics } from './telemetry/idle-metrics.js';
import { MalformedRequests } from './telemetry/malformed.js';
import { type MetricSources, Metrics } from './telemetry/metrics.js';
import { watchMetrics } from './telemetry/watch-metrics.js';
import { discoveryHandler } from './verbs/discovery.js';
import { execHandler } from './verbs/exec.js';
import type { Handlers } from './verbs/handler.js';
import { httpHandler } from './verbs/http.js';
import { indexHandler } from './verbs/index.js';
import { interactiveExecHandler } from './verbs/interactive-exec.js';
import { passthroughHandler } from './verbs/passthrough.js';
import { podHandler, viewDiscoveryHandler } from './verbs/pod.js';
import { podExecHandler } from './verbs/pod-exec.js';
import { podListHandler } from './verbs/pod-list.js';
import { podLogHandler } from './verbs/pod-log.js';
import { forwardedConnectionHandler, portForwardHandler } from './verbs/pod-port-forward.js';
import { podWatchHandler } from './verbs/pod-watch.js';
import { previewHandlers } from './verbs/previews.js';
import { statusHandler } from './verbs/status.js';
import { tunnelHandler } from './verbs/tunnel.js';
import { WakeStep } from './wake-step.js';

export type GatewayLog = Pick<Log, 'logger' | 'droppedLines'>;

/** What the pipeline works with. */
export interface Parts {
  readonly openCalls: OpenCalls;
  readonly buffers: BufferBudget;
  readonly planner: Planner;
  readonly handlers: Handlers;
  readonly client: HttpClient;
  readonly rechecker: StreamRechecker;
  readonly activity: Activity;
  /** These two are absent where nothing can be suspended. */
  readonly idle: Idle | undefined;
  readonly wakeStep: WakeStep | undefined;
  readonly commands: RunningCommands;
  readonly blocks: Blocks;
  readonly metrics: Metrics;
  readonly accessLog: AccessLog;
  readonly malformed: MalformedRequests;
}

export function createParts(
  config: Config,
  source: Source,
  { logger: log, droppedLines }: GatewayLog,
  server: MetricSources['server'],
  previews: Previews | undefined,
  blockFile: BlockFile | undefined,
): Parts {
  const userNames = new UserNames(source.authorizer, config.kubernetes?.kcp);
  const limiter = new LookupLimiter(config.limits, config.files === undefined, userNames);
  const planner = new Planner(config, source, limiter, userNames);
  const rechecker = new StreamRechecker(
    (request, openedAt) => planner.recheck(request, openedAt),
    config.recheckSeconds * 1000,
    config.identitySeconds * 1000,
  );
  const { writer, watching } = source;
  watching?.rights?.onChange((isAffected) => rechecker.recheckNow(isAffected));
  const openCalls = new OpenCalls(config, (caller) => limiter.userKeyOf(caller));
  const activity = new Activity(source, log);
  const onAwake = (seconds: number): void => idleMetrics?.observeWake(seconds);
  const idle = writer && new Idle({ config, source, writer, planner, log, onAwake });
  const idleMetrics: IdleMetrics | undefined = idle && new IdleMetrics(idle.transitions);
  const accessLog = new AccessLog(config, log, limiter, userNames, openCalls);
  const commandLog = new CommandLog(accessLog, config.records.argv);
  const client = createHttpClient();
  const commands = new RunningCommands(client, idle?.leases, commandLog);
  const buffers = new BufferBudget(config.limits, () => openCalls.all());
  const malformed = new MalformedRequests(log);
  return {
    openCalls,
    buffers,
    malformed,
    planner,
    client,
    activity,
    idle,
    wakeStep: idle && new WakeStep(idle, planner, openCalls),
    commands,
    blocks: new Blocks({
      config,
      file: blockFile,
      source,
      limiter,
      userNames,
      rechecker,
      openCalls,
      commands,
    }),
    handlers: {
      index: indexHandler(
        (instance) => summaryOf(instance, config, activity, idle),
        previews?.origins,
        planner,
      ),
      status: statusHandler,
      http: httpHandler(client, config.timeoutSeconds),
      tunnel: tunnelHandler,
      exec: execHandler(openCalls, commands, config.limits.headSeconds * 1000),
      interactiveExec: interactiveExecHandler(client, openCalls, commandLog, config.exec.interactive),
      portForward: portForwardHandler,
      forwardedConnection: forwardedConnectionHandler,
      podLog: podLogHandler(client, config.timeoutSeconds),
      podExec: podExecHandler(client, openCalls, commands),
      pod: podHandler,
      podList: podListHandler(config.timeoutSeconds),
      podWatch: podWatchHandler,
      ...previewHandlers(config, previews),
      viewDiscovery: viewDiscoveryHandler,
      discovery: discoveryHandler(config.catalog),
      passthrough: passthroughHandler(client, config.timeoutSeconds),
    },
    rechecker,
    accessLog,
    metrics: new Metrics(
      {
        openCalls: () => openCalls.all(),
        cacheReads: () => planner.cacheReads(),
        apiCalls: () => source.apiCalls ?? [],
        activity: () => ({
          written: activity.counts.written + (idle?.leases.counts.written ?? 0),
          failed: activity.counts.failed + (idle?.leases.counts.failed ?? 0),
          unrecordable: activity.counts.unrecordable,
        }),
        bufferedBytes: () => buffers.bytes,
        malformed: () => malformed.counts,
        droppedLines,
        server,
      },
      [idleMetrics?.registry ?? [], watching ? watchMetrics(watching) : []].flat(),
    ),
  };
}
