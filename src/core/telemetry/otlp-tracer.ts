import { hostname } from 'node:os';
import { setGlobalErrorHandler } from '@opentelemetry/core';
import { OTLPTraceExporter } from '@opentelemetry/exporter-trace-otlp-proto';
import * as resources from '@opentelemetry/resources';
import * as sdk from '@opentelemetry/sdk-trace';
import type { Logger } from 'pino';
import { messageOf } from '../../contract/refusal.js';
import { clock } from '../../support/clock.js';
import type { Tracer } from '../call/call.js';
import { CallSpans } from './call-spans.js';
import type { TraceSettings } from './trace-settings.js';

/** Some attributes are a caller's text. */
const MAX_ATTRIBUTE_LENGTH = 256;
const WARN_EVERY_MS = 60_000;

/** Sends spans in batches, from a queue that drops what it has no room for. The exporter reads its own variables. */
export function otlpTracer(settings: TraceSettings, log: Logger): Tracer {
  let warnedAt = -Infinity;
  const warn = (error: unknown): void => {
    if (clock.now() - warnedAt < WARN_EVERY_MS) return;
    warnedAt = clock.now();
    log.warn({ error: messageOf(error) }, 'spans could not be exported');
  };
  setGlobalErrorHandler(warn);

  const provider = new sdk.TracerProvider({
    resource: resources
      .defaultResource()
      .merge(resources.resourceFromAttributes({ 'service.name': 'sluice', 'host.name': hostname() }))
      .merge(resources.detectResources({ detectors: [resources.envDetector] })),
    sampler: samplerFor(settings),
    spanLimits: { attributeValueLengthLimit: MAX_ATTRIBUTE_LENGTH },
    spanProcessors: [new sdk.BatchSpanProcessor({ exporter: new OTLPTraceExporter(), ...settings.batches })],
  });
  const tracer = provider.getTracer('sluice');
  return {
    begin: (call) => new CallSpans(tracer, call.head.headers),
    close: () => provider.shutdown().catch(warn),
  };
}

/** A caller chooses both the trace's id and its flag, so neither may raise the odds. Each call is a draw of its own. */
function samplerFor({ ratio, isParentBased }: TraceSettings): sdk.Sampler {
  const { RECORD_AND_SAMPLED, NOT_RECORD } = sdk.SamplingDecision;
  const draw: sdk.Sampler = {
    shouldSample: () => ({ decision: Math.random() < ratio ? RECORD_AND_SAMPLED : NOT_RECORD }),
  };
  return new sdk.ParentBasedSampler({
    root: draw,
    remoteParentSampled: draw,
    remoteParentNotSampled: isParentBased ? new sdk.AlwaysOffSampler() : draw,
  });
}
