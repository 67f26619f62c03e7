import type { Core } from '../core/core.js';
import type { MalformedRequests } from '../core/telemetry/malformed.js';
import type { Metrics } from '../core/telemetry/metrics.js';
import type { HttpServer } from '../http/server.js';
import type { Watching, WatchStatus } from '../sources/watching.js';
import type { Log } from '../support/log.js';
import { FEATURES } from './config.js';

/** What the core's parts count for themselves. */
export function registerMetrics(
  core: Core,
  server: HttpServer,
  malformed: MalformedRequests,
  log: Pick<Log, 'droppedLines'>,
): void {
  const { metrics, openCalls, buffers, planner, source, activityWrites } = core;
  const counterBy = (
    label: string,
    name: string,
    help: string,
    read: () => Iterable<[string | number, number]>,
  ): void =>
    metrics.counter(name, help, () => [...read()].map(([key, count]) => [{ [label]: key }, count]), [label]);

  metrics.gauge(
    'sluice_open_requests',
    'Requests and streams that count against the limits.',
    () => openCalls.count,
  );
  const streamTypes = FEATURES.flatMap((feature) => feature.streamTypes ?? []);
  metrics.gauge(
    'sluice_open_streams',
    'Open streams, upgrades and tunnels.',
    () => {
      const open = openCalls.all().filter((call) => call.isStream || call.isEndless);
      return streamTypes.map((type) => [{ type }, open.filter((call) => call.type === type).length]);
    },
    ['type'],
  );
  for (const result of ['hits', 'misses'] as const)
    counterBy('cache', `sluice_cache_${result}_total`, `Cache ${result}.`, () =>
      planner.cacheReads().map((reads) => [reads.name, reads[result]]),
    );
  counterBy('code', 'sluice_api_calls_total', 'Calls to API servers.', () => source.apiCalls ?? []);
  const { counts } = activityWrites;
  metrics.counter('sluice_activity_writes_total', 'Activity markers written.', () => counts.written);
  metrics.counter('sluice_activity_failures_total', 'Failed writes of a marker.', () => counts.failed);
  const buffered = 'Bytes that wait for a slow caller or workload, and large heads.';
  metrics.gauge('sluice_buffered_bytes', buffered, () => buffers.bytes);
  counterBy(
    'code',
    'sluice_malformed_requests_total',
    'Requests that could not be read.',
    () => malformed.counts,
  );
  metrics.counter(
    'sluice_log_dropped_lines_total',
    'Lines of the log that could not be written.',
    log.droppedLines,
  );
  metrics.gauge('sluice_open_connections', "Callers' connections.", () => server.connectionCount);
  const closed = 'Connections that a limit has refused or closed.';
  counterBy('limit', 'sluice_connection_limits_total', closed, () => server.closings);
  if (source.watching) registerWatchMetrics(metrics, source.watching);
}

/** A resource may have a watch in each of many namespaces. Those share one series. */
function registerWatchMetrics(metrics: Metrics, { statuses, bytes }: Watching): void {
  const byResource = (read: (watches: WatchStatus[]) => number) => () =>
    [...new Set(statuses().map(({ resource }) => resource))].map(
      (resource) => [{ resource }, read(statuses().filter((each) => each.resource === resource))] as const,
    );
  const live = byResource((watches) => Number(watches.every(({ isLive }) => isLive)));
  const lapses = byResource((watches) => watches.reduce((sum, each) => sum + each.lapses, 0));
  metrics.gauge('sluice_watch_live', 'Whether all watches of a resource are known to be live.', live, [
    'resource',
  ]);
  metrics.counter('sluice_watch_lapses_total', 'Times that a watch has stopped being live.', lapses, [
    'resource',
  ]);
  metrics.gauge('sluice_watched_bytes', 'What the watches keep, as limits.watchedMiB counts it.', bytes);
}
