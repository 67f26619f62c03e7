import * as otel from '@opentelemetry/api';
import { parseTraceParent } from '@opentelemetry/core';
import { asRefusal } from '../../contract/refusal.js';
import type { HeaderList, RawHeaders } from '../../http/message.js';
import { apiCallSpans, type StartApiSpan } from '../../support/api-call-spans.js';
import type { Call, CallTrace } from '../call/call.js';
import { subjectOf } from './access-log.js';

/** A long wait for a workload asks the API server again and again. */
const MAX_CHILDREN = 128;
const FAILED = { code: otel.SpanStatusCode.ERROR };

/** The span of a call, and its children. They hold no header, tail, query or body. */
export class CallSpans implements CallTrace {
  readonly id: string;
  private readonly span: otel.Span;
  private readonly hasParent: boolean;
  /** The innermost of the steps that are under way. */
  private step: otel.Span;
  private workload: otel.Span | undefined;
  private children = 0;

  constructor(
    private readonly tracer: otel.Tracer,
    headers: HeaderList,
  ) {
    // `tracestate` is not read: it is free text, and would be exported with each span.
    const parent = parseTraceParent(headers.get('traceparent') ?? '');
    const context = parent
      ? otel.trace.setSpanContext(otel.ROOT_CONTEXT, { ...parent, isRemote: true })
      : otel.ROOT_CONTEXT;
    this.hasParent = parent !== null;
    this.step = this.span = tracer.startSpan('call', { kind: otel.SpanKind.SERVER }, context);
    this.id = this.span.spanContext().traceId;
  }

  async during<Result>(name: string, work: () => Promise<Result>): Promise<Result> {
    if (!this.hasRoomUnder(this.step)) return work();
    const outer = this.step;
    const span = this.startChild(outer, name, otel.SpanKind.INTERNAL);
    this.step = span;
    try {
      return await apiCallSpans.run(this.apiSpansUnder(span), work);
    } catch (error) {
      if (asRefusal(error).code >= 500) span.setStatus(FAILED);
      throw error;
    } finally {
      this.step = outer;
      span.end();
    }
  }

  toWorkload(headers: RawHeaders): RawHeaders {
    this.workload ??= this.startChild(this.span, 'workload', otel.SpanKind.CLIENT);
    const { traceId, spanId, traceFlags } = this.workload.spanContext();
    const passed = ['traceparent', `00-${traceId}-${spanId}-0${traceFlags}`];
    for (let index = 0; index < headers.length; index += 2) {
      const name = (headers[index] as string).toLowerCase();
      // A `tracestate` belongs to the trace that it came with (W3C Trace Context, section 4.3).
      if (name === 'traceparent' || (name === 'tracestate' && !this.hasParent)) continue;
      passed.push(headers[index] as string, headers[index + 1] as string);
    }
    return passed;
  }

  end(call: Call): void {
    const { span, workload } = this;
    if (!span.isRecording()) return;
    span.setAttributes(attributesOf(call));
    if ((call.failure?.code ?? call.status) >= 500) {
      span.setStatus(FAILED);
      workload?.setStatus(FAILED);
    }
    workload?.end();
    span.end();
  }

  private apiSpansUnder(parent: otel.Span): StartApiSpan {
    return (method, path) => {
      // A timer that was set during the step can outlast it.
      if (!this.hasRoomUnder(parent)) return undefined;
      const span = this.startChild(parent, 'api', otel.SpanKind.CLIENT);
      return (status) => {
        span.setAttributes({
          'http.request.method': method,
          'url.path': path.split('?', 1)[0],
          'http.response.status_code': status,
        });
        if (status === undefined || status >= 500) span.setStatus(FAILED);
        span.end();
      };
    };
  }

  private hasRoomUnder(parent: otel.Span): boolean {
    return parent.isRecording() && this.children < MAX_CHILDREN;
  }

  private startChild(parent: otel.Span, name: string, kind: number): otel.Span {
    this.children++;
    return this.tracer.startSpan(name, { kind }, otel.trace.setSpan(otel.ROOT_CONTEXT, parent));
  }
}

/** Those under `sluice.` are named as in the access record. */
function attributesOf(call: Call): otel.Attributes {
  const { uid, ...subject } = subjectOf(call);
  return {
    'http.request.method': call.head.method,
    'http.response.status_code': call.status || undefined,
    ...Object.fromEntries(Object.entries(subject).map(([name, value]) => [`sluice.${name}`, value])),
    'sluice.verb': call.address?.verb,
    'sluice.type': call.type,
    'sluice.target': call.target,
    'sluice.outcome': call.outcome,
    'sluice.step': call.failure?.step,
  };
}
