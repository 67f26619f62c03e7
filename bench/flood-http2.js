// `node flood-http2.js KIND PORT SECONDS`: keeps HTTP/2 connections busy on loopback, as the caller of instance 1.
// It writes its own frames, since a library would keep to the server's limits.
import { connect } from 'node:net';
import { callOf, FLOOD } from './payloads.js';

const [kind, port, seconds] = process.argv.slice(2);

// RFC 9113, sections 3.4, 6 and 7.
const PREFACE = Buffer.from('PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n');
const TYPE = { data: 0, headers: 1, reset: 3, settings: 4, goAway: 7, windowUpdate: 8 };
const FLAG = { endStream: 1, ack: 1, endHeaders: 4 };
const SETTING = { maxStreams: 3, initialWindow: 4 };
const CANCEL = 8;
const FRAME_HEAD_BYTES = 9;
const WIDE_WINDOW = 2 ** 30;
/** RFC 7541, appendix A: the first byte of a header block whose status is 200. */
const STATUS_200 = 0x88;

/** For a server that names no limit, or a higher one. */
const MOST_STREAMS = 1000;
const RESETS_A_WRITE = 100;

const uint32 = (value) => Buffer.of(value >> 24, value >> 16, value >> 8, value);

function frame(type, flags, id, payload = Buffer.alloc(0)) {
  return Buffer.concat([uint32((payload.length << 8) | type), Buffer.of(flags), uint32(id), payload]);
}

/** RFC 7541, section 6.2.2. Each text is under 127 bytes, so its length takes one. */
function headerBlock(rest) {
  const { path, token } = callOf(1, rest);
  const fields = { ':method': 'GET', ':scheme': 'http', ':authority': 'gateway', ':path': path };
  const literal = (text) => String.fromCharCode(text.length) + text;
  const lines = Object.entries({ ...fields, authorization: `Bearer ${token}` });
  return Buffer.from(lines.map(([name, value]) => `\0${literal(name)}${literal(value)}`).join(''));
}

const [SMALL, BULK] = [headerBlock('api/small'), headerBlock('proxy/bulk')];
const downloads = () => FLOOD.downloads / FLOOD.connections;

/** `streams` gives how many a connection keeps open, from how many the server allows. */
const FLOODS = {
  honest: { block: SMALL, streams: () => 1, isServed: true },
  streams: { block: SMALL, streams: (allowed) => allowed },
  excess: { block: SMALL, streams: (allowed) => 2 * allowed },
  resets: { block: SMALL, resets: true },
  slow: { block: BULK, streams: downloads, streamWindow: 65_535 },
  deaf: { block: BULK, streams: downloads, stalls: true },
};

function onFrames(socket, onFrame) {
  let bytes = Buffer.alloc(0);
  socket.on('data', (more) => {
    bytes = bytes.length > 0 ? Buffer.concat([bytes, more]) : more;
    socket.cork();
    while (bytes.length >= FRAME_HEAD_BYTES) {
      const end = FRAME_HEAD_BYTES + bytes.readUIntBE(0, 3);
      if (bytes.length < end) break;
      onFrame(bytes[3], bytes[4], bytes.readUInt32BE(5), bytes.subarray(FRAME_HEAD_BYTES, end));
      bytes = bytes.subarray(end);
    }
    socket.uncork();
  });
}

function allowedBy(settings) {
  for (let at = 0; at < settings.length; at += 6)
    if (settings.readUInt16BE(at) === SETTING.maxStreams)
      return Math.min(MOST_STREAMS, settings.readUInt32BE(at + 2));
  return MOST_STREAMS;
}

function open({ block, streams, resets, stalls, isServed, streamWindow = WIDE_WINDOW }, onAnswer) {
  const socket = connect({ port, host: '127.0.0.1', noDelay: true }).on('error', () => {});
  const openIds = new Set();
  let [lastId, received] = [-1, 0];
  const headers = () => {
    lastId += 2;
    return frame(TYPE.headers, FLAG.endStream | FLAG.endHeaders, lastId, block);
  };
  const request = () => {
    socket.write(headers());
    openIds.add(lastId);
  };
  const reset = () => {
    const pair = () => [headers(), frame(TYPE.reset, 0, lastId, uint32(CANCEL))];
    const frames = Array.from({ length: RESETS_A_WRITE }, pair).flat();
    socket.write(Buffer.concat(frames), (error) => error || setImmediate(reset));
  };
  const widen = () => socket.write(frame(TYPE.windowUpdate, 0, 0, uint32(WIDE_WINDOW)));

  socket.write(PREFACE);
  socket.write(frame(TYPE.settings, 0, 0, Buffer.of(0, SETTING.initialWindow, ...uint32(streamWindow))));
  widen();
  onFrames(socket, (type, flags, id, payload) => {
    if (type === TYPE.goAway) return socket.destroy();
    if (type === TYPE.settings && !(flags & FLAG.ack)) {
      socket.write(frame(TYPE.settings, FLAG.ack, 0));
      if (lastId > 0) return;
      if (resets) return reset();
      for (let left = streams(allowedBy(payload)); left > 0; left--) request();
      if (stalls) socket.pause();
    }
    if (type === TYPE.data) received += payload.length;
    if (received >= WIDE_WINDOW) {
      received -= WIDE_WINDOW;
      widen();
    }
    if (isServed && (type === TYPE.reset || (type === TYPE.headers && payload[0] !== STATUS_200)))
      throw new Error(`The ${kind} flood was refused`);
    if (type === TYPE.headers) onAnswer?.();
    const ends = type === TYPE.reset || (type <= TYPE.headers && flags & FLAG.endStream);
    if (ends && openIds.delete(id)) request();
  });
  return socket;
}

function flood() {
  open(FLOODS[kind]).on('close', flood);
}

// Most floods are refused in part. So one call is served first, to show that the request is a good one.
await new Promise((resolve, reject) => {
  const socket = open({ ...FLOODS.honest, block: FLOODS[kind].block }, () => resolve(socket.destroy()));
  socket.on('close', () => reject(new Error('The gateway did not answer in HTTP/2')));
});
for (let count = 0; count < FLOOD.connections; count++) flood();
setTimeout(() => console.log('flooding'), 250);
setTimeout(() => process.exit(0), seconds * 1000);
