import fc from 'fast-check';
import { expect, test } from 'vitest';
import { HeartbeatFilter } from '../../../dist/http/websocket/heartbeats.js';
import { clientFrame } from '../../support/net/frames.js';

const seeded = { seed: 20_261_227, numRuns: 500 };
const [TEXT, BINARY, CLOSE, PING, PONG] = [0x81, 0x82, 0x88, 0x89, 0x8a];
const [FIRST_PART, LAST_PART] = [0x01, 0x80];
const VITE_PING = '{"type":"ping"}';

const frame = (first, text = '', mask) => clientFrame(first, Buffer.from(text), mask);
const text = (payload, mask) => frame(TEXT, payload, mask);
const unmasked = (payload) => Buffer.concat([Buffer.of(TEXT, payload.length), Buffer.from(payload)]);

function answersFor(chunks, filter = new HeartbeatFilter()) {
  return chunks.map((chunk) => filter.hasActivity(chunk));
}

function split(bytes, cuts) {
  const ends = [...cuts.map((cut) => cut % (bytes.length + 1)).sort((a, b) => a - b), bytes.length];
  return ends.map((end, index) => bytes.subarray(ends[index - 1] ?? 0, end));
}

const cuts = fc.array(fc.oneof(fc.nat(16), fc.nat()), { maxLength: 12 });

test.each([
  ['a ping', [frame(PING, 'a')]],
  ['a pong', [frame(PONG, 'a')]],
  ['a close', [frame(CLOSE)]],
  ['a repeat under another mask', [text(VITE_PING), text(VITE_PING, Buffer.of(9, 8, 7, 6))]],
  ['a repeat with no mask', [text(VITE_PING), unmasked(VITE_PING)]],
  ['a repeat after a pong', [text(VITE_PING), frame(PONG, 'other'), text(VITE_PING)]],
  ['a repeat of 125 bytes', [text('a'.repeat(125)), text('a'.repeat(125))]],
  ['a repeated empty message', [text(''), text('')]],
])('%s is not activity', (_name, frames) => {
  expect(answersFor(frames).at(-1)).toBe(false);
});

test.each([
  ['the first message', [text(VITE_PING)]],
  ['a first message of zeros', [frame(BINARY, '\0\0')]],
  ['a message that differs in its last byte', [text('abc'), text('abd')]],
  ['the start of the last message', [text('abc'), text('ab')]],
  ['a repeat of 126 bytes', [text('a'.repeat(126)), text('a'.repeat(126))]],
  ['a repeat of the message before last', [text('a'), text('b'), text('a')]],
  ['a repeated fragment', [frame(FIRST_PART, 'a'), frame(LAST_PART, 'a')]],
  ['a message between pings in one chunk', [Buffer.concat([frame(PING), text('a'), frame(PING)])]],
  ['each chunk of a long message', split(text('a'.repeat(70_000)), [100])],
])('%s is activity', (_name, chunks) => {
  expect(answersFor(chunks).at(-1)).toBe(true);
});

test('only a message that is large, fragmented or unlike the last is activity, however the bytes are split', () => {
  const mask = fc.uint8Array({ minLength: 4, maxLength: 4 }).map(Buffer.from);
  const small = fc.constantFrom('', 'a', 'b', VITE_PING, '{"type":"pong"}', 'a'.repeat(125));
  const large = fc.constantFrom(126, 65_536).map((length) => 'a'.repeat(length));
  const frames = fc.array(
    fc.oneof(
      { weight: 12, arbitrary: fc.tuple(fc.constant(TEXT), small, mask, cuts) },
      { weight: 5, arbitrary: fc.tuple(fc.constantFrom(PING, PONG), small, mask, cuts) },
      { weight: 2, arbitrary: fc.tuple(fc.constantFrom(FIRST_PART, LAST_PART), small, mask, cuts) },
      { weight: 1, arbitrary: fc.tuple(fc.constant(TEXT), large, mask, cuts) },
    ),
  );
  const property = fc.property(frames, (sent) => {
    const filter = new HeartbeatFilter();
    let last;
    for (const [first, payload, key, at] of sent) {
      const isControl = first >= CLOSE;
      const isSmall = first === TEXT && payload.length <= 125;
      const answers = answersFor(split(frame(first, payload, key), at), filter);
      expect(answers.includes(true)).toBe(!isControl && !(isSmall && payload === last));
      if (!isControl) last = isSmall ? payload : undefined;
    }
  });
  fc.assert(property, seeded);
});

test('for any bytes, a chunk is activity exactly if one of its bytes is, and is left unchanged', () => {
  const byte = fc.oneof(fc.constantFrom(TEXT, PING, 0, 1, 2, 126, 127, 0xfe, 0xff), fc.nat(255));
  const property = fc.property(fc.array(byte, { maxLength: 200, size: 'max' }), cuts, (values, at) => {
    const bytes = Buffer.from(values);
    const chunks = split(bytes, at);
    const byByte = new HeartbeatFilter();
    const expected = chunks.map((chunk) =>
      [...chunk].map((it) => byByte.hasActivity(Buffer.of(it))).includes(true),
    );
    expect(answersFor(chunks)).toEqual(expected);
    expect([...bytes]).toEqual(values);
  });
  fc.assert(property, seeded);
});
