import { once } from 'node:events';
import { connect, constants } from 'node:http2';
import { connect as connectTcp } from 'node:net';
import { PassThrough } from 'node:stream';

export function connectHttp2(url, options) {
  return connect(url, { rejectUnauthorized: false, maxSessionMemory: 1000, ...options }).on(
    'error',
    () => {},
  );
}

/** Starts a request on `session`, or on a connection of its own. The caller writes its body. */
export function startStream(url, path, { method = 'GET', headers, session, ca, cert, key, ...options } = {}) {
  const own = session ?? connectHttp2(url, { ca, cert, key });
  const { Host, ...rest } = headers ?? {};
  const stream = own.request(
    { ':method': method, ':path': path, ...(Host && { ':authority': Host }), ...rest },
    options,
  );
  if (!session) stream.on('close', () => own.close());
  return stream.on('error', () => {});
}

/** The answer, in the form that node:http gives one. */
export async function answerOn(stream) {
  const headers = await new Promise((resolve, reject) => {
    stream.on('response', resolve).on('error', reject);
    stream.on('close', () => reject(new Error(`the stream was reset with ${stream.rstCode}`)));
  });
  const { ':status': statusCode, ...rest } = headers;
  const answer = Object.assign(new PassThrough(), {
    statusCode,
    headers: rest,
    trailers: {},
    complete: false,
  });
  stream.pipe(answer, { end: false });
  stream.on('trailers', (trailers) =>
    Object.assign(answer.trailers, Object.fromEntries(Object.entries(trailers))),
  );
  stream.on('end', () => {
    answer.complete = !stream.rstCode;
    // This runs inside nghttp2's read. A test that destroyed the session there would free what that still uses.
    if (answer.complete) setImmediate(() => answer.end());
  });
  stream.on('close', () => answer.complete || answer.destroy(new Error('the answer was cut')));
  return answer.on('error', () => {}).on('close', () => stream.close(constants.NGHTTP2_CANCEL));
}

export function openHttp2(url, path, { body, headers, ...options }) {
  const length = body === undefined ? {} : { 'Content-Length': Buffer.byteLength(body) };
  const stream = startStream(url, path, {
    ...options,
    headers: { ...length, ...headers },
    endStream: body === undefined,
  });
  if (body !== undefined) stream.end(body);
  return answerOn(stream);
}

export const FRAME = {
  DATA: 0,
  HEADERS: 1,
  RST_STREAM: 3,
  SETTINGS: 4,
  PING: 6,
  GOAWAY: 7,
  WINDOW_UPDATE: 8,
};
export const FLAG = { END_STREAM: 1, ACK: 1, END_HEADERS: 4 };
export const PREFACE = Buffer.from('PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n');

export function frame(type, flags, id, payload = '') {
  const bytes = Buffer.concat([Buffer.alloc(9), Buffer.from(payload)]);
  bytes.writeUIntBE(bytes.length - 9, 0, 3);
  bytes.set([type, flags], 3);
  bytes.writeUInt32BE(id, 5);
  return bytes;
}

/** HPACK's plainest form: each name and value spelt out, and none indexed. */
export function headerBlock(pairs) {
  const text = (value) => {
    const length = [Math.min(value.length, 127)];
    for (let rest = value.length - 127; rest >= 0; rest = rest < 128 ? -1 : rest >> 7)
      length.push(rest < 128 ? rest : (rest & 127) | 128);
    return [...length, ...Buffer.from(value, 'latin1')];
  };
  return Buffer.from(pairs.flatMap(([name, value]) => [0, ...text(name), ...text(`${value}`)]));
}

export function requestFrame(id, method, path, token, more = [], flags = FLAG.END_STREAM) {
  const own = { ':method': method, ':scheme': 'http', ':authority': 'gateway', ':path': path };
  const pairs = [...Object.entries(own), ...(token ? [['authorization', `Bearer ${token}`]] : []), ...more];
  return frame(FRAME.HEADERS, FLAG.END_HEADERS | flags, id, headerBlock(pairs));
}

export const resetFrame = (id, code = constants.NGHTTP2_CANCEL) =>
  frame(FRAME.RST_STREAM, 0, id, [0, 0, 0, code]);

/** A server's frames come after the preface. */
export function onFrames(socket, onFrame, isServer = false) {
  let rest = Buffer.alloc(0);
  let at = isServer ? PREFACE.length : 0;
  socket.on('data', (chunk) => {
    rest = Buffer.concat([rest, chunk]);
    while (rest.length >= at + 9 && rest.length >= at + 9 + rest.readUIntBE(at, 3)) {
      const end = at + 9 + rest.readUIntBE(at, 3);
      onFrame({
        type: rest[at + 3],
        flags: rest[at + 4],
        id: rest.readUInt32BE(at + 5),
        payload: rest.subarray(at + 9, end),
      });
      [rest, at] = [rest.subarray(end), 0];
    }
  });
}

/** A connection on which the test writes frames itself. It keeps those that it gets, and opens no window. */
export async function openRawHttp2(port) {
  const socket = connectTcp(port, '127.0.0.1').on('error', () => {});
  socket.frames = [];
  socket.framesOf = (name) => socket.frames.filter(({ type }) => type === FRAME[name]);
  socket.bodyOf = (id) =>
    socket.framesOf('DATA').reduce((text, each) => (each.id === id ? text + each.payload : text), '');
  socket.ended = new Promise((resolve) => socket.on('close', resolve));
  onFrames(socket, (each) => socket.frames.push(each));
  socket.write(Buffer.concat([PREFACE, frame(FRAME.SETTINGS, 0, 0)]));
  await once(socket, 'data');
  socket.write(frame(FRAME.SETTINGS, FLAG.ACK, 0));
  return socket;
}
