import fc from 'fast-check';
import { expect, test } from 'vitest';
import { FrameFilter } from '../../../dist/http/http2/frames.js';
import { FLAG, FRAME, frame } from '../../support/net/http2.js';

const CLOSED = 3;
const frames = fc.array(
  fc.record({
    type: fc.constantFrom(FRAME.DATA, FRAME.HEADERS, FRAME.RST_STREAM, FRAME.PING),
    id: fc.constantFrom(1, CLOSED),
    payload: fc.oneof(fc.uint8Array({ maxLength: 30 }), fc.constant(new Uint8Array(16_384))),
  }),
  { maxLength: 40, size: 'max' },
);
const bytesOf = (all) =>
  Buffer.concat(all.map(({ type, id, payload }) => frame(type, FLAG.END_HEADERS, id, payload)));

function read(bytes, cuts) {
  const filter = new FrameFilter(0, (id) => id === CLOSED);
  const seen = { passed: [], heads: 0, resets: 0, droppedBytes: 0 };
  for (let start = 0, turn = 0; start < bytes.length; turn++) {
    const chunk = bytes.subarray(start, start + cuts[turn % cuts.length]);
    for (let offset = 0; offset < chunk.length; ) {
      offset = filter.push(chunk, offset);
      seen.passed.push(filter.take());
      for (const count of ['heads', 'resets', 'droppedBytes']) seen[count] += filter[count];
    }
    start += chunk.length;
  }
  return { ...seen, passed: Buffer.concat(seen.passed).toString('base64') };
}

test('however frames are cut, all pass unchanged but the data of closed streams, and all are counted', () => {
  const cuts = fc.array(fc.oneof(fc.integer({ min: 1, max: 20 }), fc.constant(200_000)), { minLength: 3 });
  const property = fc.property(frames, cuts, (all, sizes) => {
    const dropped = all.filter(({ type, id }) => type === FRAME.DATA && id === CLOSED);
    const countOf = (wanted) => all.filter(({ type }) => type === wanted).length;
    expect(read(bytesOf(all), [...sizes, 500])).toEqual({
      passed: bytesOf(all.filter((each) => !dropped.includes(each))).toString('base64'),
      heads: countOf(FRAME.HEADERS),
      resets: countOf(FRAME.RST_STREAM),
      droppedBytes: dropped.reduce((sum, { payload }) => sum + payload.length, 0),
    });
  });
  fc.assert(property, { seed: 1, numRuns: 60 });
});

test('a chunk of many tiny frames is read a part at a time', () => {
  const chunk = Buffer.concat(Array(1000).fill(frame(FRAME.PING, 0, 0)));
  expect(new FrameFilter(0, () => false).push(chunk, 0)).toBeLessThan(chunk.length / 10);
});
