import { Counter, collectDefaultMetrics, Gauge, Registry } from 'prom-client';
import type { CacheReads } from '../../decision/cache.js';
import type { HttpServer } from '../../http/server.js';
import type { Call, CallType } from '../call.js';

const DURATION_BUCKETS = [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 600, 3600];
const STREAM_TYPES: readonly CallType[] = [
  'stream',
  'upgrade',
  'tunnel',
  'exec',
  'pods',
  'frontdoor',
  'http',
];

type Labels = Record<string, string | number>;
type Samples = Iterable<readonly [Labels, number]>;
type Definition = [name: string, help: string, labelNames: string[], read: () => Samples];

/** What the other parts count for themselves, read when Prometheus asks. */
export interface MetricSources {
  openCalls(): readonly Call[];
  cacheReads(): Iterable<CacheReads>;
  apiCalls(): Iterable<readonly [string, number]>;
  activity(): { written: number; failed: number; unrecordable: number };
  bufferedBytes(): number;
  malformed(): Iterable<readonly [number, number]>;
  droppedLines(): number;
  server(): Pick<HttpServer, 'connectionCount' | 'closings'>;
}

/** One type of call. A request only adds to plain numbers; labels are made at scrape time. */
class Tally {
  /** By status for an answer, and by `status step` for a refusal. */
  readonly counts = new Map<number | string, number>();
  readonly buckets = new Float64Array(DURATION_BUCKETS.length + 1);
  seconds = 0;
  cut = 0;
  bytesIn = 0;
  bytesOut = 0;
}

let processMetrics: Registry | undefined;

/** No label names a caller or an instance, so the number of series is bounded. */
export class Metrics {
  readonly contentType = Registry.PROMETHEUS_CONTENT_TYPE;
  private readonly registry = new Registry();
  private readonly tallies = new Map<CallType, Tally>();

  /** `others` are the registries of features that keep their own. */
  constructor(
    sources: MetricSources,
    private readonly others: readonly Registry[] = [],
  ) {
    const byType = (read: (tally: Tally) => number) => (): Samples =>
      [...this.tallies].map(([type, tally]) => [{ type }, read(tally)]);
    const counter = (...definition: Definition): void => this.fold(Counter, ...definition);
    const gauge = (...definition: Definition): void => this.fold(Gauge, ...definition);

    counter('sluice_requests_total', 'Ended requests.', ['type', 'code', 'step'], () => this.requestCounts());
    counter(
      'sluice_cut_total',
      'Answers and streams that were ended early.',
      ['type'],
      byType((tally) => tally.cut),
    );
    counter(
      'sluice_received_bytes_total',
      'Body bytes from callers.',
      ['type'],
      byType((tally) => tally.bytesIn),
    );
    counter(
      'sluice_sent_bytes_total',
      'Body bytes to callers.',
      ['type'],
      byType((tally) => tally.bytesOut),
    );
    gauge('sluice_open_requests', 'Requests and streams that count against the limits.', [], () => [
      [{}, sources.openCalls().length],
    ]);
    gauge('sluice_open_streams', 'Open streams, upgrades and tunnels.', ['type'], () => {
      const open = sources.openCalls().filter((call) => call.isStream || call.isEndless);
      return STREAM_TYPES.map((type) => [{ type }, open.filter((call) => call.type === type).length]);
    });
    for (const result of ['hits', 'misses'] as const) {
      counter(`sluice_cache_${result}_total`, `Cache ${result}.`, ['cache'], () =>
        [...sources.cacheReads()].map((reads) => [{ cache: reads.name }, reads[result]]),
      );
    }
    counter('sluice_api_calls_total', 'Calls to API servers.', ['code'], () =>
      [...sources.apiCalls()].map(([code, count]) => [{ code }, count]),
    );
    counter('sluice_activity_writes_total', 'Activity markers written.', [], () => [
      [{}, sources.activity().written],
    ]);
    counter('sluice_activity_failures_total', 'Failed writes of a marker.', [], () => [
      [{}, sources.activity().failed],
    ]);
    counter('sluice_activity_unrecorded_total', 'Writes left out for want of a valid runtimeRef.', [], () => [
      [{}, sources.activity().unrecordable],
    ]);
    gauge(
      'sluice_buffered_bytes',
      'Bytes that wait for a slow caller or workload, and large heads.',
      [],
      () => [[{}, sources.bufferedBytes()]],
    );
    counter('sluice_malformed_requests_total', 'Requests that could not be read.', ['code'], () =>
      [...sources.malformed()].map(([code, count]) => [{ code }, count]),
    );
    counter('sluice_log_dropped_lines_total', 'Lines of the log that could not be written.', [], () => [
      [{}, sources.droppedLines()],
    ]);
    gauge('sluice_open_connections', "Callers' connections.", [], () => [
      [{}, sources.server().connectionCount],
    ]);
    counter(
      'sluice_connection_limits_total',
      'Connections that a limit has refused or closed.',
      ['limit'],
      () => [...sources.server().closings].map(([limit, count]) => [{ limit }, count]),
    );

    // These cannot be stopped, so gateways in one process share them.
    if (!processMetrics) {
      processMetrics = new Registry();
      collectDefaultMetrics({ register: processMetrics });
    }
  }

  count(call: Call, durationMs: number): void {
    let tally = this.tallies.get(call.type);
    if (!tally) {
      tally = new Tally();
      this.tallies.set(call.type, tally);
    }
    const key = call.failure && !call.cut ? `${call.status} ${call.failure.step}` : call.status;
    tally.counts.set(key, (tally.counts.get(key) ?? 0) + 1);
    const seconds = durationMs / 1000;
    let bucket = 0;
    while (bucket < DURATION_BUCKETS.length && seconds > (DURATION_BUCKETS[bucket] as number)) bucket++;
    (tally.buckets[bucket] as number)++;
    tally.seconds += seconds;
    tally.bytesIn += call.bytesIn;
    tally.bytesOut += call.bytesOut;
    if (call.cut) tally.cut++;
  }

  async text(): Promise<string> {
    const others = this.others.map((registry) => registry.metrics());
    return (
      await Promise.all([this.registry.metrics(), ...others, this.durations(), processMetrics?.metrics()])
    ).join('\n');
  }

  private *requestCounts(): Samples {
    for (const [type, { counts }] of this.tallies) {
      for (const [key, count] of counts) {
        const [code = '', step = ''] = String(key).split(' ');
        yield [{ type, code, step }, count];
      }
    }
  }

  /** prom-client takes observations only one by one, so this histogram's text is written here. */
  private durations(): string {
    const name = 'sluice_request_duration_seconds';
    const lines = [`# HELP ${name} From the head of a request to its end.`, `# TYPE ${name} histogram`];
    for (const [type, { buckets, seconds }] of this.tallies) {
      let count = 0;
      for (const [index, inBucket] of buckets.entries()) {
        count += inBucket;
        lines.push(`${name}_bucket{type="${type}",le="${DURATION_BUCKETS[index] ?? '+Inf'}"} ${count}`);
      }
      lines.push(`${name}_sum{type="${type}"} ${seconds}`, `${name}_count{type="${type}"} ${count}`);
    }
    return `${lines.join('\n')}\n`;
  }

  private fold(Type: typeof Counter | typeof Gauge, ...[name, help, labelNames, read]: Definition): void {
    const collect = (): void => {
      metric.reset();
      for (const [labels, value] of read()) metric.inc(labels, value);
    };
    const metric: Counter | Gauge = new Type({ name, help, labelNames, collect, registers: [this.registry] });
  }
}
