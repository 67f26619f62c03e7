import fc from 'fast-check';
import { expect, test } from 'vitest';
import { FrameError, FrameReader } from '../../../dist/http/websocket/frames.js';
import { clientFrame } from '../../support/net/frames.js';

const seeded = { seed: 20_261_226, numRuns: 500 };

/** The messages and control frames in `bytes`, given to the reader `step` at a time. */
function read(bytes, step = bytes.length, maxMessageBytes = 1 << 20) {
  const seen = [];
  let pieces;
  const listener = {
    onPiece(piece, { isBinary, isFirst, isLast }) {
      if (isFirst) pieces = [];
      pieces.push(Buffer.from(piece));
      if (isLast) seen.push([isBinary ? 2 : 1, Buffer.concat(pieces).toString('hex')]);
    },
    onControl: (opcode, payload) => seen.push([opcode, payload.toString('hex')]),
  };
  const reader = new FrameReader(listener, maxMessageBytes);
  for (let offset = 0; offset < bytes.length; offset += step)
    reader.push(bytes.subarray(offset, offset + step));
  return seen;
}

const bytesOf = (options) => fc.uint8Array({ size: 'max', ...options }).map(Buffer.from);

test('messages come out whole, however they are fragmented, masked, mixed with pings and cut', () => {
  const message = fc.record({
    opcode: fc.constantFrom(1, 2),
    parts: fc.array(bytesOf({ maxLength: 300 }), { minLength: 1, maxLength: 3 }),
    mask: bytesOf({ minLength: 4, maxLength: 4 }),
    ping: bytesOf({ maxLength: 125 }),
  });
  const property = fc.property(
    fc.array(message, { maxLength: 3 }),
    fc.integer({ min: 1, max: 400 }),
    (messages, step) => {
      const frames = messages.flatMap(({ opcode, parts, mask, ping }) =>
        parts.flatMap((part, index) => {
          const first = index === 0 ? opcode : 0;
          if (index < parts.length - 1) return [clientFrame(first, part, mask)];
          return [clientFrame(0x89, ping, mask), clientFrame(0x80 | first, part, mask)];
        }),
      );
      expect(read(Buffer.concat(frames), step)).toEqual(
        messages.flatMap(({ opcode, parts, ping }) => [
          [9, ping.toString('hex')],
          [opcode, Buffer.concat(parts).toString('hex')],
        ]),
      );
    },
  );
  fc.assert(property, seeded);
});

test('a frame with a 64-bit length is read', () => {
  const payload = Buffer.alloc(70_001, 'abc');
  expect(read(clientFrame(0x82, payload), 9999)).toEqual([[2, payload.toString('hex')]]);
});

test('any bytes give frames or a FrameError', () => {
  const property = fc.property(bytesOf({ maxLength: 200 }), (bytes) => {
    try {
      read(bytes);
    } catch (error) {
      expect(error).toBeInstanceOf(FrameError);
    }
  });
  fc.assert(property, seeded);
});

const x = Buffer.from('x');
test.each([
  ['no mask', [Buffer.of(0x82, 1, 0)], 1002],
  ['a reserved bit', [clientFrame(0xc2, x)], 1002],
  ['a reserved opcode', [clientFrame(0x83, x)], 1002],
  ['a split ping', [clientFrame(0x09, x)], 1002],
  ['a long ping', [clientFrame(0x89, Buffer.alloc(126))], 1002],
  ['a continuation of nothing', [clientFrame(0x80, x)], 1002],
  ['a message inside another', [clientFrame(0x02, x), clientFrame(0x82, x)], 1002],
  [
    'fragments that add up past the limit',
    [clientFrame(0x02, Buffer.alloc(200)), clientFrame(0x80, x)],
    1009,
  ],
])('%s is refused', (_name, frames, code) => {
  expect(() => read(Buffer.concat(frames), 1, 200)).toThrow(expect.objectContaining({ code }));
});
