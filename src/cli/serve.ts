import { traceSettingsIn } from '../core/telemetry/trace-settings.js';
import { loadConfig } from '../gateway/config.js';
import { runGateway } from '../gateway/gateway.js';
import { atMost } from '../support/deadline.js';
import { tuneHeap } from '../support/heap.js';
import { createLog } from '../support/log.js';

/** All that a dead collector can add to a shutdown. */
const LAST_EXPORT_MS = 2000;
/** Of `drainSeconds`. The rest is for exiting. */
const EXPORT_UNTIL = 0.95;

export async function serve(options: { config: string }): Promise<void> {
  tuneHeap();
  const config = await loadConfig(options.config);
  const log = createLog();
  const traces = traceSettingsIn(process.env);
  // With traces off, nothing of OpenTelemetry's SDK is loaded.
  const tracer = traces && (await import('../core/telemetry/otlp-tracer.js')).otlpTracer(traces, log.logger);
  const starting = runGateway(config, log, tracer);
  let exportUntil = Infinity;
  const stopped = new Promise<void>((resolve) => {
    process.on('SIGTERM', () => {
      exportUntil = Math.min(exportUntil, performance.now() + config.drainSeconds * 1000 * EXPORT_UNTIL);
      starting.then((gateway) => gateway.drain()).then(resolve, resolve);
    });
    process.on('SIGINT', () => starting.then((gateway) => gateway.close()).then(resolve, resolve));
  });
  await starting;
  await stopped;
  if (tracer)
    await atMost(Math.max(0, Math.min(LAST_EXPORT_MS, exportUntil - performance.now())), tracer.close());
  await log.close();
  process.exit(0);
}
