import type { Logger } from 'pino';
import type { z } from 'zod';
import type { Checked, Config, NoSettings } from '../config/config.js';
import type { TokenCaller, UserCaller } from '../contract/caller.js';
import type { Contract } from '../contract/contract.js';
import type { Manifest } from '../contract/dot-path.js';
import type { ObjectRef } from '../contract/object-ref.js';
import { createHttpClient } from '../http/client/create.js';
import type { HttpClient } from '../http/client.js';
import type { Exchange } from '../http/server.js';
import type { IdleState, InstanceIndex } from '../protocol/index-document.js';
import type { Source } from '../sources/source.js';
import type { Aggregation } from './auth/aggregation.js';
import { type Authenticator, createAuthenticator } from './auth/authenticator.js';
import { Identities } from './auth/identities.js';
import { type BackgroundWork, Call, type Tracer } from './call/call.js';
import type { Entry } from './call/entry.js';
import type { Instance } from './call/instance.js';
import type { Allowed, DecisionContext, DecisionHooks } from './decision/context.js';
import { LookupLimiter } from './decision/lookup-limiter.js';
import { Planner } from './decision/planner.js';
import { StreamRechecker } from './decision/stream-rechecker.js';
import { BufferBudget } from './limits/buffer-budget.js';
import { OpenCalls } from './limits/open-calls.js';
import { limitedCgroup, SocketMemory } from './limits/socket-memory.js';
import { dataPlane } from './pipeline/data-plane.js';
import { discovery } from './pipeline/discovery.js';
import { type CallHooks, Pipeline } from './pipeline/pipeline.js';
import { TrustedProxies } from './relay/forwarded.js';
import { AccessLog } from './telemetry/access-log.js';
import { ActivityWrites } from './telemetry/activity-writes.js';
import { MalformedRequests } from './telemetry/malformed.js';
import { Metrics } from './telemetry/metrics.js';

/** When an object's workload runs, for one that does not always. Times are in milliseconds since the epoch. */
export interface Schedule {
  readonly state: IdleState;
  readonly lastActivity: number | undefined;
  readonly suspendAt: number | 'never' | 'unknown';
}

/** What a workload says that it is doing, whichever replica started that. */
export interface FoundWork {
  /** Set if that counts as activity. */
  readonly active: Instance | undefined;
  /** Set if part of the workload gave no answer. */
  readonly failure: unknown;
}

/** Where a feature tells other features something, so that neither imports the other. */
export interface ReportHooks {
  /** Adds to an instance's index. */
  describe?(index: InstanceIndex, instance: Instance): void;
  /** The same for what needs lookups. It is cached with the decision. */
  inspectWorkload?(allowed: Allowed, context: DecisionContext): Promise<Partial<InstanceIndex> | undefined>;
  /** From the object alone, for lists. */
  scheduleOf?(contract: Contract, object: Manifest, isReady: boolean): Schedule | undefined;
  /** What it has going on after their calls have ended. */
  backgroundWork?(): readonly BackgroundWork[];
  /** Asks the workload about such work, and ends that of a blocked principal, as `principalsOf` gives them. */
  findWork?(ref: ObjectRef, isBlocked: (principal: string) => boolean): Promise<FoundWork | undefined>;
  /** Hears, several times a second, that such work is using an instance. */
  onBackgroundActivity?(instance: Instance, type: string): void;
}

/** A feature that has started. All of it is optional. */
export interface Plugin extends CallHooks, DecisionHooks, ReportHooks {
  readonly entries?: readonly Entry[];
  /** Finds out whom a Sluice token stands for. Throws a Refusal. */
  openToken?(bearer: TokenCaller): UserCaller;
  /** For a shutdown: writes what is pending. It may be called twice. */
  flush?(): Promise<unknown>;
  close?(): void;
}

/** The parts that every call needs, and that features build on. */
export class Core<Shape extends z.ZodRawShape = NoSettings> {
  readonly plugins: Plugin[] = [];
  readonly client: HttpClient = createHttpClient();
  readonly metrics = new Metrics();
  /** Finds out who an API client is. */
  readonly authenticate: Authenticator;
  readonly identities: Identities;
  readonly limiter: LookupLimiter;
  readonly planner: Planner;
  readonly rechecker: StreamRechecker;
  readonly openCalls: OpenCalls;
  readonly buffers: BufferBudget;
  readonly accessLog: AccessLog;
  readonly activityWrites: ActivityWrites;
  readonly malformed: MalformedRequests;
  readonly proxies: TrustedProxies;
  readonly pipeline: Pipeline;
  private readonly socketMemory: SocketMemory | undefined;
  private readonly entries: Entry[];
  private readonly fallback: Entry;
  private tokenOpener: Plugin | undefined;

  constructor(
    readonly config: Config & Checked<Shape>,
    readonly source: Source,
    private readonly aggregation: Aggregation | undefined,
    readonly log: Logger,
    tracer?: Tracer,
  ) {
    this.authenticate = createAuthenticator(aggregation, (bearer) => this.tokenOpener?.openToken?.(bearer));
    this.identities = new Identities(source.authorizer, config.kubernetes?.kcp);
    this.limiter = new LookupLimiter(config.limits, config.files === undefined, this.identities);
    this.planner = new Planner(config, source, this.limiter, this.identities, this.plugins);
    this.rechecker = new StreamRechecker(
      (request, openedAt) => this.planner.recheck(request, openedAt),
      config.recheckSeconds * 1000,
      config.identitySeconds * 1000,
    );
    source.watching?.rights?.onChange((isAffected) => this.rechecker.recheckNow(isAffected));
    this.openCalls = new OpenCalls(config, (caller) => this.identities.limitKeyOf(caller));
    this.buffers = new BufferBudget(config.limits, () => this.openCalls.all());
    const cgroup = limitedCgroup();
    this.socketMemory = cgroup && new SocketMemory(cgroup, log);
    this.accessLog = new AccessLog(config, log, this.identities, this.openCalls);
    this.activityWrites = new ActivityWrites(log);
    this.malformed = new MalformedRequests(log);
    this.proxies = new TrustedProxies(config.listen.trustedProxies);
    this.pipeline = new Pipeline(this, tracer);
    this.entries = [discovery(this.authenticate, config, this.planner)];
    this.fallback = dataPlane(config.catalog, this.authenticate, this.proxies);
  }

  add(plugin: Plugin): void {
    this.plugins.push(plugin);
    this.pipeline.add(plugin);
    if (plugin.openToken) this.tokenOpener = plugin;
    for (const entry of plugin.entries ?? []) this.entries[entry.ownsHost ? 'unshift' : 'push'](entry);
    this.entries.sort((a, b) => Number(a.isAskedLast ?? false) - Number(b.isAskedLast ?? false));
  }

  /** The call, with its way in. The pipeline has yet to start it. */
  accept(exchange: Exchange): Call<Entry> {
    for (const entry of this.entries)
      if (entry.matches(exchange.head)) return new Call(exchange, entry, this.pipeline);
    return new Call(exchange, this.fallback, this.pipeline);
  }

  /** Whether it came by the aggregated route. */
  isFromApiServer(exchange: Exchange): boolean {
    return this.aggregation?.hasCertificate(exchange) === true;
  }

  readonly backgroundWork = (): BackgroundWork[] =>
    this.plugins.flatMap((plugin) => plugin.backgroundWork?.() ?? []);

  /** It makes calls, so it is only for a rare moment. */
  async findWork(
    ref: ObjectRef,
    isBlocked: (principal: string) => boolean = () => false,
  ): Promise<FoundWork[]> {
    const found = await Promise.all(this.plugins.map((plugin) => plugin.findWork?.(ref, isBlocked)));
    return found.filter((each) => each !== undefined);
  }

  flush(): Promise<unknown> {
    return Promise.all([...this.plugins.map((plugin) => plugin.flush?.()), this.accessLog.settled()]);
  }

  async close(): Promise<void> {
    for (const part of [...this.plugins, this.planner, this.client, this.accessLog]) part.close?.();
    this.socketMemory?.close();
    await this.source.close();
  }
}
