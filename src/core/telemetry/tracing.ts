import type { Logger } from 'pino';
import { traceSettingsIn } from './trace-settings.js';
import type { Tracer } from './tracer.js';

/** Undefined if traces are off, and then nothing of OpenTelemetry's SDK is loaded. */
export async function startTracer(env: NodeJS.ProcessEnv, log: Logger): Promise<Tracer | undefined> {
  const settings = traceSettingsIn(env);
  return settings && (await import('./otlp-tracer.js')).otlpTracer(settings, log);
}
