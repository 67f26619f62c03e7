import { Refusal } from '../../contract/refusal.js';
import type { ClientExchange } from '../../http/client.js';
import type { Reader } from '../../http/message.js';
import { ByteCollector } from '../../support/byte-collector.js';
import { clock } from '../../support/clock.js';
import type { Downstream } from './downstream.js';
import { trailersForWorkload } from './headers.js';

/** On a stream, a chunked body may be one side of a conversation, and so be silent for any time. */
export function pipeRequestBody(
  downstream: Downstream,
  upstream: ClientExchange,
  { isStream, passesTrailers }: { readonly isStream: boolean; readonly passesTrailers?: boolean },
  onProgress: () => void,
): void {
  const reader: Reader = {
    onData(chunk) {
      downstream.bytesIn += chunk.length;
      downstream.noteInput(chunk);
      onProgress();
      return upstream.write(chunk);
    },
    onEnd: (trailers) => upstream.end(passesTrailers && trailers ? trailersForWorkload(trailers) : undefined),
  };
  downstream.exchange.readBody(reader, isStream && downstream.head.bodyLength === undefined);
}

function untilReleased(downstream: Downstream): AbortSignal {
  const left = new AbortController();
  downstream.upstream = { release: () => left.abort() };
  return left.signal;
}

/** For a body that the gateway reads itself. `signal` aborts when the caller leaves. */
export function readWholeBody(
  downstream: Downstream,
  maxBytes: number,
  timeoutMs: number,
  signal = untilReleased(downstream),
): Promise<Buffer> {
  const { exchange, head } = downstream;
  const tooLarge = (): Refusal => new Refusal(413, 'parse', `the body is over ${maxBytes} bytes`);
  if ((head.bodyLength ?? 0) > maxBytes) return Promise.reject(tooLarge());
  exchange.sendContinue();

  const body = new ByteCollector(downstream);
  let timer: NodeJS.Timeout;
  return new Promise<Buffer>((resolve, reject) => {
    const giveUp = (): void => reject(new Refusal(408, 'parse', 'the body came too slowly'));
    timer = clock.setTimeout(giveUp, timeoutMs);
    signal.addEventListener('abort', giveUp);
    const reader: Reader = {
      onData(chunk) {
        downstream.bytesIn += chunk.length;
        if (downstream.bytesIn > maxBytes) reject(tooLarge());
        else if (downstream.isOpen) body.append(chunk);
        return downstream.bytesIn <= maxBytes;
      },
      onEnd: () => resolve(body.take()),
    };
    exchange.readBody(reader, true);
  }).finally(() => {
    clock.clear(timer);
    body.take();
  });
}
