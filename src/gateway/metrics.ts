import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from 'prom-client';
import type { CacheReads } from './cache.js';
import type { Call, CallType } from './call.js';

const DURATION_BUCKETS = [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 600, 3600];

type Labels = Record<string, string | number>;
type Samples = Iterable<readonly [Labels, number]>;
type Definition = [name: string, help: string, labelNames: string[], read: () => Samples];

/** What the other parts count for themselves, read when Prometheus asks. */
export interface Readings {
  openCalls(): readonly Call[];
  cacheReads(): Iterable<CacheReads>;
  apiCalls(): Iterable<readonly [string, number]>;
  activity(): { written: number; failed: number; unrecordable: number };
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

  constructor(readings: Readings) {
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
    this.durations();
    gauge('sluice_open_requests', 'Requests and streams that count against the limits.', [], () => [
      [{}, readings.openCalls().length],
    ]);
    gauge('sluice_open_streams', 'Open streams, upgrades and tunnels.', ['type'], () => {
      const open = readings.openCalls();
      return ['stream', 'upgrade', 'tunnel'].map((type) => [
        { type },
        open.filter((call) => call.type === type).length,
      ]);
    });
    for (const result of ['hits', 'misses'] as const) {
      counter(`sluice_cache_${result}_total`, `Cache ${result}.`, ['cache'], () =>
        [...readings.cacheReads()].map((reads) => [{ cache: reads.name }, reads[result]]),
      );
    }
    counter('sluice_api_calls_total', 'Calls to API servers.', ['code'], () =>
      [...readings.apiCalls()].map(([code, count]) => [{ code }, count]),
    );
    counter('sluice_activity_writes_total', 'Activity markers written.', [], () => [
      [{}, readings.activity().written],
    ]);
    counter('sluice_activity_failures_total', 'Failed writes of a marker.', [], () => [
      [{}, readings.activity().failed],
    ]);
    counter('sluice_activity_unrecorded_total', 'Writes left out for want of a valid runtimeRef.', [], () => [
      [{}, readings.activity().unrecordable],
    ]);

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
    return `${await this.registry.metrics()}\n${await processMetrics?.metrics()}`;
  }

  private *requestCounts(): Samples {
    for (const [type, { counts }] of this.tallies) {
      for (const [key, count] of counts) {
        const [code = '', step = ''] = String(key).split(' ');
        yield [{ type, code, step }, count];
      }
    }
  }

  /** prom-client takes observations one by one, so this histogram reports its own buckets. */
  private durations(): void {
    const name = 'sluice_request_duration_seconds';
    const help = 'From the head of a request to its end.';
    const histogram = new Histogram({ name, help, labelNames: ['type'], registers: [this.registry] });
    const values = (): object[] =>
      [...this.tallies].flatMap(([type, { buckets, seconds }]) => {
        let count = 0;
        const cumulative = [...buckets].map((inBucket, index) => {
          count += inBucket;
          return {
            metricName: `${name}_bucket`,
            labels: { type, le: DURATION_BUCKETS[index] ?? '+Inf' },
            value: count,
          };
        });
        const total = (suffix: string, value: number): object => ({
          metricName: `${name}_${suffix}`,
          labels: { type },
          value,
        });
        return [...cumulative, total('sum', seconds), total('count', count)];
      });
    Object.assign(histogram, {
      getForPromString: async () => ({ name, help, type: 'histogram', values: values() }),
    });
  }

  private fold(Type: typeof Counter | typeof Gauge, ...[name, help, labelNames, read]: Definition): void {
    const collect = (): void => {
      metric.reset();
      for (const [labels, value] of read()) metric.inc(labels, value);
    };
    const metric: Counter | Gauge = new Type({ name, help, labelNames, collect, registers: [this.registry] });
  }
}
