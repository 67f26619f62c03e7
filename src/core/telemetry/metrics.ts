import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from 'prom-client';
import type { Call } from '../call/call.js';

const DURATION_BUCKETS = [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 600, 3600];

/** `read` is called when Prometheus asks. With a label, it gives a number for each of the label's values. */
export type MetricDefinition = readonly [
  name: string,
  help: string,
  read: () => number | Iterable<readonly [string | number, number]>,
  label?: string,
];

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
  private readonly tallies = new Map<string, Tally>();

  constructor() {
    const byType = (name: string, help: string, read: (tally: Tally) => number): void =>
      this.counter(name, help, () => [...this.tallies].map(([type, tally]) => [type, read(tally)]), 'type');
    byType('sluice_cut_total', 'Answers and streams that were ended early.', (tally) => tally.cut);
    byType('sluice_received_bytes_total', 'Body bytes from callers.', (tally) => tally.bytesIn);
    byType('sluice_sent_bytes_total', 'Body bytes to callers.', (tally) => tally.bytesOut);

    // These cannot be stopped, so gateways in one process share them.
    if (!processMetrics) {
      processMetrics = new Registry();
      collectDefaultMetrics({ register: processMetrics });
    }
  }

  counter(...definition: MetricDefinition): void {
    this.collected(Counter, ...definition);
  }

  gauge(...definition: MetricDefinition): void {
    this.collected(Gauge, ...definition);
  }

  histogram(name: string, help: string, buckets: number[]): Pick<Histogram, 'observe'> {
    return new Histogram({ name, help, buckets, registers: [this.registry] });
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
    const texts = [this.requests(), this.durations(), this.registry.metrics(), processMetrics?.metrics()];
    return (await Promise.all(texts)).join('\n');
  }

  private requests(): string {
    const name = 'sluice_requests_total';
    const lines = [`# HELP ${name} Ended requests.`, `# TYPE ${name} counter`];
    for (const [type, { counts }] of this.tallies) {
      for (const [key, count] of counts) {
        const [code, step = ''] = String(key).split(' ');
        lines.push(`${name}{type="${type}",code="${code}",step="${step}"} ${count}`);
      }
    }
    return `${lines.join('\n')}\n`;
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

  private collected(
    Type: typeof Counter | typeof Gauge,
    ...[name, help, read, label]: MetricDefinition
  ): void {
    const collect = (): void => {
      const samples = read();
      metric.reset();
      if (typeof samples === 'number') metric.inc(samples);
      else for (const [key, value] of samples) metric.inc({ [String(label)]: key }, value);
    };
    const labelNames = label ? [label] : [];
    const metric: Counter | Gauge = new Type({ name, help, labelNames, collect, registers: [this.registry] });
  }
}
