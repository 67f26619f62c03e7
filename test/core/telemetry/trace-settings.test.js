import { expect, test } from 'vitest';
import { traceSettingsIn } from '../../../dist/core/telemetry/trace-settings.js';

const ON = { OTEL_EXPORTER_OTLP_ENDPOINT: 'http://collector:4318' };

test.each([
  ['an endpoint', ON],
  ['an endpoint for traces', { OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: 'https://collector/v1/traces' }],
  ['the exporter alone, in any case', { OTEL_TRACES_EXPORTER: 'OTLP\r' }],
  [
    'gRPC for other signals',
    { ...ON, OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc', OTEL_EXPORTER_OTLP_TRACES_PROTOCOL: 'http/protobuf' },
  ],
])('traces are on with %s', (_name, env) => {
  expect(traceSettingsIn(env)).toMatchObject({ ratio: 1, isParentBased: true });
});

test.each([
  ['no variable', {}],
  ['an empty endpoint', { OTEL_EXPORTER_OTLP_ENDPOINT: ' ' }],
  ['only an endpoint for metrics', { OTEL_EXPORTER_OTLP_METRICS_ENDPOINT: 'http://collector' }],
  ['OTEL_SDK_DISABLED', { ...ON, OTEL_SDK_DISABLED: 'True' }],
  [
    'the exporter none, whatever else is wrong',
    { ...ON, OTEL_TRACES_EXPORTER: 'none', OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc' },
  ],
])('traces are off with %s', (_name, env) => {
  expect(traceSettingsIn(env)).toBeUndefined();
});

test.each([
  ['always_on', { ratio: 1, isParentBased: false }],
  ['parentbased_always_off', { ratio: 0, isParentBased: true }],
  ['traceidratio', { ratio: 0.25, isParentBased: false }],
])('the sampler %s is read', (name, sampling) => {
  const env = { ...ON, OTEL_TRACES_SAMPLER: name, OTEL_TRACES_SAMPLER_ARG: '0.25' };
  expect(traceSettingsIn(env)).toMatchObject(sampling);
});

test.each([
  ['OTEL_TRACES_EXPORTER', 'zipkin'],
  ['OTEL_EXPORTER_OTLP_PROTOCOL', 'grpc'],
  ['OTEL_EXPORTER_OTLP_TRACES_PROTOCOL', 'http/json'],
  ['OTEL_EXPORTER_OTLP_ENDPOINT', 'collector:4318'],
  ['OTEL_EXPORTER_OTLP_CERTIFICATE', '/no/such/file'],
  ['OTEL_TRACES_SAMPLER', 'jaeger_remote'],
  ['OTEL_TRACES_SAMPLER_ARG', '10%'],
  ['OTEL_TRACES_SAMPLER_ARG', '2'],
  ['OTEL_BSP_MAX_QUEUE_SIZE', 'Infinity'],
  ['OTEL_BSP_MAX_EXPORT_BATCH_SIZE', '0'],
])('%s=%s is an error that names the variable', (name, value) => {
  const env = { ...ON, OTEL_TRACES_SAMPLER: 'traceidratio', [name]: value };
  expect(() => traceSettingsIn(env)).toThrow(new RegExp(`^${name} `));
});
