import type { ByteStream } from '../../http/byte-stream.js';
import type { FailureStage, HttpClient, OutgoingRequest } from '../../http/client.js';
import type { HeaderList } from '../../http/message.js';
import { ByteCollector } from '../../support/byte-collector.js';
import { clock } from '../../support/clock.js';
import type { Endpoint } from '../confinement/endpoints.js';
import type { Requester } from './downstream.js';

export type Fetched =
  | { readonly type: 'answer'; readonly status: number; readonly body: Buffer }
  | { readonly type: 'error'; readonly error: Error; readonly stage: FailureStage }
  | { readonly type: 'upgrade'; readonly headers: HeaderList; readonly stream: ByteStream }
  | { readonly type: 'late' }
  | { readonly type: 'oversized' };

export interface WholeRequest extends Pick<OutgoingRequest, 'method' | 'target' | 'headers'> {
  readonly body?: Buffer;
  readonly upgrade?: string;
  readonly timeoutMs: number;
  readonly maxAnswerBytes: number;
  readonly meter: Requester;
}

/** One request of the gateway's own to a workload, and all of its answer, within bounds. */
export function fetchWhole(client: HttpClient, endpoint: Endpoint, request: WholeRequest): Promise<Fetched> {
  const {
    method,
    target,
    headers,
    body = Buffer.alloc(0),
    upgrade,
    timeoutMs,
    maxAnswerBytes,
    meter,
  } = request;
  return new Promise((resolve) => {
    const answer = new ByteCollector(meter);
    let status = 0;
    const finish = (result: Fetched): void => {
      clock.clear(timer);
      answer.take();
      if (result.type !== 'answer') exchange.abort();
      resolve(result);
    };
    const timer = clock.setTimeout(finish, Math.max(timeoutMs, 0), { type: 'late' });
    const exchange = client.send(
      endpoint,
      {
        method,
        target,
        headers: meter.trace?.toWorkload(headers) ?? headers,
        bodyLength: body.length,
        upgrade,
      },
      {
        onWritable(writable) {
          writable.write(body);
          writable.end();
        },
        onDrain() {},
        onBuffered: (deltaBytes) => meter.onBuffered(deltaBytes),
        onHead(head) {
          status = head.status;
        },
        onData(chunk) {
          if (answer.length + chunk.length > maxAnswerBytes) finish({ type: 'oversized' });
          else answer.append(chunk);
          return true;
        },
        onEnd: () => finish({ type: 'answer', status, body: answer.take() }),
        onUpgrade: (head, stream) => finish({ type: 'upgrade', headers: head.headers, stream }),
        onError: (error, stage) => finish({ type: 'error', error, stage }),
      },
      false,
    );
  });
}
