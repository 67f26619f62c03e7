import { setTimeout as sleep } from 'node:timers/promises';
import { FLAG, FRAME, frame, headerBlock, onFrames, resetFrame } from './http2.js';

const SETTING = { MAX_STREAMS: 3, WINDOW: 4 };
const words = (...numbers) => numbers.flatMap((number) => [number >> 24, number >> 16, number >> 8, number]);
const setting = (name, value) => frame(FRAME.SETTINGS, 0, 0, [0, SETTING[name], ...words(value)]);
const headers = (id, isLast, pairs) =>
  frame(FRAME.HEADERS, FLAG.END_HEADERS | (isLast ? FLAG.END_STREAM : 0), id, headerBlock(pairs));

/** Gives one of its arguments, the same for each seed. */
export function picker(seed) {
  let state = seed;
  return (...choices) => {
    state = (Math.imul(state, 1_103_515_245) + 12_345) >>> 0;
    return choices[(state >>> 8) % choices.length];
  };
}

/** Either end of an HTTP/2 connection. It sends data, trailers, resets and GOAWAYs at random, and hangs up. */
export class RandomPeer {
  streams = new Map();
  #lastId = 0;

  constructor(socket, pick, isServer) {
    Object.assign(this, { socket, pick, isServer });
    socket.on('error', () => {}).write(setting('WINDOW', pick(0, 1000, 65_535, 1e6)));
    socket.write(setting('MAX_STREAMS', pick(3, 100, 100)));
    onFrames(socket, (each) => this.#onFrame(each), isServer);
  }

  async run(beforeEach = () => {}) {
    while (this.socket.writable) {
      beforeEach();
      const frames = Array.from({ length: this.pick(1, 4, 8) }, () => this.#next()).flat();
      if (this.socket.writable && this.socket.writableLength < 1e6) this.socket.write(Buffer.concat(frames));
      await sleep(this.pick(0, 1, 3));
    }
    this.socket.destroy();
  }

  #onFrame({ type, flags, id, payload }) {
    if (type === FRAME.SETTINGS && !flags) this.socket.write(frame(FRAME.SETTINGS, FLAG.ACK, 0));
    if (type === FRAME.DATA && payload.length)
      this.socket.write(frame(FRAME.WINDOW_UPDATE, 0, 0, words(payload.length)));
    if (type === FRAME.RST_STREAM) this.streams.delete(id);
    if (type !== FRAME.HEADERS || !this.isServer || id <= this.#lastId) return;
    this.#lastId = id;
    this.streams.set(id, { id, needsHead: true, sent: 0 });
  }

  #oneIn(count) {
    return this.pick(...Array(count).keys()) === 0;
  }

  #next() {
    const { pick, socket } = this;
    const stream = pick(...this.streams.values());
    if (this.#oneIn(300))
      return frame(FRAME.GOAWAY, 0, 0, words(this.isServer ? this.#lastId : 0, pick(0, 0, 2)));
    if (this.#oneIn(300)) socket[pick('end', 'destroy', 'resetAndDestroy')]();
    if (!stream) return [];
    const { id } = stream;
    if (this.#oneIn(20) && this.streams.delete(id)) return resetFrame(id, pick(0, 2, 7, 8));
    if (this.#oneIn(7)) return frame(FRAME.WINDOW_UPDATE, 0, id, words(pick(1, 20_000, 500_000)));
    if (stream.isEnded) return [];
    stream.isEnded = this.#oneIn(12) || stream.sent > 200_000;
    if (stream.needsHead) {
      stream.needsHead = false;
      return headers(id, stream.isEnded, [
        [':status', pick(200, 200, 205, 404, 700)],
        ['x', 'a'.repeat(pick(1, 12_000))],
      ]);
    }
    if (stream.isEnded && pick(true, false)) return headers(id, true, [['y', 'b'.repeat(pick(1, 9000))]]);
    const body = Buffer.alloc(pick(0, 1, 500, 16_384, 16_384));
    stream.sent += body.length;
    return frame(FRAME.DATA, stream.isEnded ? FLAG.END_STREAM : 0, id, body);
  }
}
