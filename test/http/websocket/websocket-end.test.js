import { beforeEach, describe, expect, test } from 'vitest';
import { FrameReader, OPCODE } from '../../../dist/http/websocket/frames.js';
import { WebSocketEnd } from '../../../dist/http/websocket/websocket-end.js';
import { clockForTest } from '../../support/clock.js';
import { clientFrame } from '../../support/net/frames.js';

let clock;
beforeEach(() => {
  clock = clockForTest();
});

/** An end whose stream has room only while the test says so. `sent` is what its peer reads. */
function start(role = 'server') {
  const peer = { hasRoom: true, sent: [], writes: [] };
  const reader = new FrameReader(
    {
      onPiece: (bytes) => peer.sent.push({ opcode: OPCODE.binary, payload: Buffer.from(bytes) }),
      onControl: (opcode, payload) => peer.sent.push({ opcode, payload }),
    },
    Infinity,
    role === 'server' ? 'client' : 'server',
  );
  const stream = {
    ...Object.fromEntries(['read', 'resume', 'charge', 'end', 'destroy'].map((name) => [name, () => {}])),
    write(chunk) {
      peer.writes.push(Buffer.from(chunk));
      reader.push(Buffer.from(chunk));
      return peer.hasRoom;
    },
  };
  const end = new WebSocketEnd(role, stream, { onPiece: () => true, onDrain() {}, onClose() {} });
  end.start();
  const payloads = (wanted) =>
    peer.sent.filter(({ opcode }) => opcode === wanted).map(({ payload }) => payload);
  return Object.assign(peer, {
    end,
    says: (first, payload) => end.onData(clientFrame(first, Buffer.from(payload))),
    pongs: () => payloads(OPCODE.pong).map(String),
    closeCodes: () => payloads(OPCODE.close).map((payload) => payload.length && payload.readUInt16BE()),
  });
}

describe('a pong', () => {
  test('answers the last ping that came while there was no room, once there is some', () => {
    const peer = start();
    peer.hasRoom = false;
    peer.end.send(Buffer.from('data'));
    for (const text of ['first', 'second', 'last']) peer.says(0x89, text);
    expect(peer.pongs()).toEqual([]);
    peer.end.onDrain();
    expect(peer.pongs()).toEqual(['last']);
  });

  test('comes unasked within client-go’s 61 s, for a caller whose pings lie behind its upload', async () => {
    const peer = start();
    await clock.advance(60_000);
    expect(peer.pongs()).toHaveLength(3);
  });

  test('comes among the data, for a caller who takes minutes to read what buffers hold', () => {
    const peer = start();
    for (let count = 0; count <= 16; count++) peer.end.send(Buffer.alloc(64 * 1024));
    expect(peer.pongs()).toHaveLength(4);
  });

  test('does not pile up for a caller who never reads', async () => {
    const peer = start();
    peer.hasRoom = false;
    peer.end.send(Buffer.from('data'));
    await clock.advance(3_600_000);
    expect(peer.sent).toHaveLength(1);
  });
});

describe('a close frame', () => {
  const answerTo = (...payload) => {
    const peer = start();
    peer.says(0x88, payload);
    return peer.closeCodes();
  };

  test.each([1000, 1003, 1007, 1014, 3000, 4999])('with the code %i is echoed', (code) => {
    expect(answerTo(code >> 8, code, 0xc3, 0xa9)).toEqual([code]);
  });

  test.each([0, 999, 1004, 1005, 1006, 1015, 2999, 5000])('with the code %i is a protocol error', (code) => {
    expect(answerTo(code >> 8, code)).toEqual([1002]);
  });

  test('with no code is answered with none', () => expect(answerTo()).toEqual([0]));
  test('with half a code is a protocol error', () => expect(answerTo(3)).toEqual([1002]));
  test('with a reason that is not UTF-8 gets 1007', () => expect(answerTo(3, 0xe8, 0xff)).toEqual([1007]));
});

test.each([
  ['may be cut inside a character', [0xc3], [0xa9], []],
  ['that is not UTF-8 gets 1007', [0x61], [0xff], [1007]],
  ['that ends inside a character gets 1007', [0x61], [0xc3], [1007]],
])('a text message %s', (_name, first, last, codes) => {
  const peer = start();
  peer.says(0x01, first);
  peer.says(0x80, last);
  expect(peer.closeCodes()).toEqual(codes);
});

describe('as a client, it', () => {
  test('masks each frame with a new key', () => {
    const peer = start('client');
    for (let count = 0; count < 3; count++) peer.end.send(Buffer.from('same'));
    expect(new Set(peer.writes.map((frame) => frame.readUInt32BE(2))).size).toBe(3);
  });

  test.each([0, 5, 125, 70_001])(
    'sends %i bytes after their channel, and leaves the lent ones alone',
    (length) => {
      const peer = start('client');
      const bytes = Buffer.alloc(length, 'abc');
      peer.end.send(bytes, 4);
      expect(peer.sent[0].payload.equals(Buffer.concat([Buffer.of(4), bytes]))).toBe(true);
    },
  );
});
