// A client's SPDY frames, made with Node's streaming zlib and none of the gateway's own code but the dictionary.
import { constants, createDeflate } from 'node:zlib';
import { DICTIONARY } from '../../../dist/features/tunnel/kubectl/spdy/dictionary.js';

export const SPDY_PROTOCOL = 'SPDY/3.1+portforward.k8s.io';

export function words(...values) {
  const bytes = Buffer.alloc(4 * values.length);
  for (const [index, value] of values.entries()) bytes.writeUInt32BE(value, 4 * index);
  return bytes;
}

export const controlFrame = (type, payload) =>
  Buffer.concat([words(0x8003_0000 + type, payload.length), payload]);

export const dataFrame = (id, bytes, isLast = false) =>
  Buffer.concat([words(id, (isLast ? 1 << 24 : 0) + bytes.length), bytes]);

/** Gives a function that makes one session's SYN_STREAM frames, in order. */
export function streamOpener() {
  const deflate = createDeflate({ dictionary: DICTIONARY });
  return async (id, headers) => {
    const texts = Object.entries(headers).flat();
    deflate.write(
      Buffer.concat([
        words(texts.length / 2),
        ...texts.flatMap((text) => [words(text.length), Buffer.from(text)]),
      ]),
    );
    await new Promise((resolve) => deflate.flush(constants.Z_SYNC_FLUSH, resolve));
    return controlFrame(1, Buffer.concat([words(id, 0), Buffer.alloc(2), deflate.read()]));
  };
}
