// All that Sluice uses of OpenTelemetry. Only the command can load it, from its bundle: the packages are not installed.
export type { Attributes, Span, Tracer } from '@opentelemetry/api';
export { ROOT_CONTEXT, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
export { parseTraceParent, setGlobalErrorHandler } from '@opentelemetry/core';
export { OTLPTraceExporter } from '@opentelemetry/exporter-trace-otlp-proto';
export {
  defaultResource,
  detectResources,
  envDetector,
  resourceFromAttributes,
} from '@opentelemetry/resources';
export type { Sampler } from '@opentelemetry/sdk-trace';
export {
  AlwaysOffSampler,
  BatchSpanProcessor,
  ParentBasedSampler,
  SamplingDecision,
  TracerProvider,
} from '@opentelemetry/sdk-trace';
