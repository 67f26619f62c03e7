import type { Metrics } from '../../core/telemetry/metrics.js';
import type { Transitions } from './transitions.js';

const WAKE_BUCKETS = [0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300];

/** For the suspensions and wakes that this replica makes. Gives the function that hears how long a wake has taken. */
export function registerIdleMetrics(
  metrics: Metrics,
  { counts, failures }: Transitions,
): (seconds: number) => void {
  const counters = [
    ['suspensions', 'Objects suspended.', () => counts.suspended],
    ['suspension_failures', 'Suspensions that could not be written.', () => failures.suspended],
    ['suspensions_undone', 'Suspensions that someone else has reversed.', () => counts.released],
    ['wakes', 'Objects woken.', () => counts.woken],
    ['wake_failures', 'Wakes that could not be written.', () => failures.woken],
  ] as const;
  for (const [name, help, read] of counters) metrics.counter(`sluice_${name}_total`, help, read);
  const help = "From a wake's patch until the workload can be reached.";
  const times = metrics.histogram('sluice_wake_duration_seconds', help, WAKE_BUCKETS);
  return (seconds) => times.observe(seconds);
}
