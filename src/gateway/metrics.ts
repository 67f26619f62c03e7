import type { Core } from '../core/core.js';
import type { MetricDefinition } from '../core/telemetry/metrics.js';
import type { HttpServer } from '../http/server.js';
import type { WatchStatus } from '../sources/watching.js';
import { FEATURES } from './config.js';

/** What the core's parts count for themselves. */
export function registerMetrics(core: Core, server: HttpServer, droppedLines: () => number): void {
  const { metrics, openCalls, buffers, planner, source, activityWrites, malformed } = core;
  const openStreams = (): [string, number][] => {
    const open = openCalls.all().filter((call) => call.isStream || call.isEndless);
    const types = new Set(FEATURES.flatMap((feature) => feature.streamTypes ?? []));
    return [...types].map((type) => [type, open.filter((call) => call.type === type).length]);
  };
  const cacheReads = (result: 'hits' | 'misses') => (): [string, number][] =>
    planner.cacheReads().map((reads) => [reads.name, reads[result]]);

  const gauges: MetricDefinition[] = [
    ['open_requests', 'Requests and streams that count against the limits.', () => openCalls.count],
    ['open_streams', 'Open streams, upgrades and tunnels.', openStreams, 'type'],
    ['open_connections', "Callers' connections.", () => server.connectionCount],
    [
      'buffered_bytes',
      'Bytes that wait for a slow caller or workload, and large heads.',
      () => buffers.bytes,
    ],
  ];
  const counters: MetricDefinition[] = [
    ['cache_hits', 'Cache hits.', cacheReads('hits'), 'cache'],
    ['cache_misses', 'Cache misses.', cacheReads('misses'), 'cache'],
    ['api_calls', 'Calls to API servers.', () => source.apiCalls ?? [], 'code'],
    ['activity_writes', 'Activity markers written.', () => activityWrites.counts.written],
    ['activity_failures', 'Failed writes of a marker.', () => activityWrites.counts.failed],
    ['malformed_requests', 'Requests that could not be read.', () => malformed.counts, 'code'],
    ['log_dropped_lines', 'Lines of the log that could not be written.', droppedLines],
    ['connection_limits', 'Connections that a limit has refused or closed.', () => server.closings, 'limit'],
  ];
  if (source.watching) {
    const { statuses, bytes } = source.watching;
    // A resource may have a watch in each of many namespaces. Those share one series.
    const byResource = (fold: (watch: WatchStatus, soFar?: number) => number) => () =>
      statuses().reduce(
        (all, each) => all.set(each.resource, fold(each, all.get(each.resource))),
        new Map<string, number>(),
      );
    const live = byResource(({ isLive }, soFar = 1) => (isLive ? soFar : 0));
    const lapses = byResource(({ lapses }, soFar = 0) => soFar + lapses);
    gauges.push(['watch_live', 'Whether all watches of a resource are known to be live.', live, 'resource']);
    gauges.push(['watched_bytes', 'What the watches keep, as limits.watchedMiB counts it.', bytes]);
    counters.push(['watch_lapses', 'Times that a watch has stopped being live.', lapses, 'resource']);
  }
  for (const [name, ...rest] of gauges) metrics.gauge(`sluice_${name}`, ...rest);
  for (const [name, ...rest] of counters) metrics.counter(`sluice_${name}_total`, ...rest);
}
