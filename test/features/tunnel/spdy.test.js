import { constants, deflateSync, inflateSync } from 'node:zlib';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { DICTIONARY } from '../../../dist/features/tunnel/kubectl/spdy/dictionary.js';
import { SpdyError } from '../../../dist/features/tunnel/kubectl/spdy/frames.js';
import { SpdyReader } from '../../../dist/features/tunnel/kubectl/spdy/reader.js';
import { SpdyWriter } from '../../../dist/features/tunnel/kubectl/spdy/writer.js';
import { controlFrame, dataFrame, streamOpener, words } from '../../support/net/spdy.js';

const SEEDED = { seed: 31, numRuns: 100 };

/** What the reader makes of `bytes`, given in pieces of `sizes` that are overwritten after use. Data is an event a byte. */
function read(bytes, sizes = [bytes.length]) {
  const events = [];
  const reader = new SpdyReader({
    onFrame() {},
    onStream: (id, headers) => events.push(['stream', id, Object.fromEntries(headers)]),
    onData: (id, data) => events.push(...[...data].map((byte) => ['data', id, byte])),
    onEnd: (id) => events.push(['end', id]),
    onReset: (id) => events.push(['reset', id]),
    onPing: (id) => events.push(['ping', id]),
  });
  for (let offset = 0, turn = 0; offset < bytes.length; turn++) {
    const piece = Buffer.from(bytes.subarray(offset, offset + sizes[turn % sizes.length]));
    reader.push(piece);
    offset += piece.fill(0xee).length;
  }
  return events;
}

const sizes = fc.array(fc.integer({ min: 1, max: 90 }), { minLength: 1 });
const streams = fc.array(
  fc.record({
    headers: fc.dictionary(fc.constantFrom('port', 'streamtype', 'requestid', 'accept'), fc.string(), {
      noNullPrototype: true,
    }),
    data: fc.uint8Array({ maxLength: 40 }),
    isLast: fc.boolean(),
    ping: fc.nat(),
  }),
  { minLength: 1, maxLength: 5 },
);

async function sessionOf(streams) {
  const open = streamOpener();
  const [frames, events] = [[], []];
  for (const [index, { headers, data, isLast, ping }] of streams.entries()) {
    const id = 2 * index + 1;
    frames.push(await open(id, headers), controlFrame(6, words(ping)), dataFrame(id, data, isLast));
    frames.push(controlFrame(9, words(id, 1)), controlFrame(3, words(id, 5)));
    events.push(['stream', id, headers], ['ping', ping], ...[...data].map((byte) => ['data', id, byte]));
    events.push(...(isLast ? [['end', id]] : []), ['reset', id]);
  }
  return { bytes: Buffer.concat(frames), events };
}

test('the dictionary has the checksum by which SPDY/3 names it', () => {
  expect(deflateSync('', { dictionary: DICTIONARY }).toString('hex', 2, 6)).toBe('e3c6a7c2');
});

describe('the reader', () => {
  test('reads any session, however it is split', () =>
    fc.assert(
      fc.asyncProperty(streams, sizes, async (streams, sizes) => {
        const { bytes, events } = await sessionOf(streams);
        expect(read(bytes, sizes)).toEqual(events);
      }),
      SEEDED,
    ));

  test('reads a damaged session alike however it is split, and throws nothing but a SpdyError', () =>
    fc.assert(
      fc.asyncProperty(
        streams,
        sizes,
        fc.nat(),
        fc.integer({ min: 1, max: 255 }),
        async (streams, sizes, at, flip) => {
          const { bytes } = await sessionOf(streams);
          bytes[at % bytes.length] ^= flip;
          const outcome = (sizes) => {
            try {
              return read(bytes, sizes);
            } catch (error) {
              if (error instanceof SpdyError) return error.message;
              throw error;
            }
          };
          expect(outcome(sizes)).toEqual(outcome());
        },
      ),
      SEEDED,
    ));

  test('follows headers past the end of zlib’s window', async () => {
    const many = Array.from({ length: 300 }, (_, index) => ({
      headers: { port: `${index % 97}-`.repeat(100) },
      data: Buffer.alloc(0),
      ping: 1,
    }));
    const { bytes, events } = await sessionOf(many);
    expect(read(bytes)).toEqual(events);
  });

  test.each([
    [
      'headers that inflate too far',
      (open) => open(1, { port: 'a'.repeat(1 << 20) }),
      /inflates to over 4096/,
    ],
    ['a long control frame, before its payload comes', () => words(0x8003_0001, 8193), /too long/],
    ['a short control frame', () => controlFrame(3, words(1)), /too short/],
    ['another version', () => words(0x8002_0006, 4), /version 3/],
    ['an even stream id', (open) => open(2, {}), /odd/],
    ['a stream id used twice', async (open) => Buffer.concat([await open(1, {}), await open(1, {})]), /rise/],
    ['data before its stream', () => dataFrame(1, Buffer.from('a')), /never opened/],
  ])('refuses %s', async (_name, make, message) => {
    const bytes = await make(streamOpener());
    expect(() => read(bytes)).toThrow(message);
  });
});

describe('the writer', () => {
  function written(use) {
    const sent = [];
    use(new SpdyWriter((bytes) => sent.push(Buffer.from(bytes)) > 0));
    return sent;
  }

  test('frames any data', () => {
    fc.assert(
      fc.property(fc.integer({ min: 1 }), fc.uint8Array(), (id, data) => {
        const sent = written((writer) => writer.data(id, Buffer.from(data)) && writer.end(id));
        expect(Buffer.concat(sent)).toEqual(
          Buffer.concat([dataFrame(id, data), dataFrame(id, Buffer.alloc(0), true)]),
        );
      }),
      SEEDED,
    );
  });

  test('makes one zlib stream of its replies’ headers', () => {
    const replies = written((writer) => [1, 3, 5].map((id) => writer.accept(id)));
    const stream = Buffer.concat(replies.map((reply) => reply.subarray(12)));
    expect(inflateSync(stream, { dictionary: DICTIONARY, finishFlush: constants.Z_SYNC_FLUSH })).toEqual(
      words(0, 0, 0),
    );
  });
});
