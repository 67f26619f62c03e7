// What every proxy stands in front of. The route is the last segment of the path.
// It is written on bare sockets, with prebuilt answers, because it shares a core with the load.
import { createHash } from 'node:crypto';
import { createServer } from 'node:net';
import { controlToken } from '../test/support/gateway/manifests.js';
import { FrameReader, SMALL_FRAME } from './frames.js';
import { BULK_BYTES, FILL, MIB, ONE_BYTE_CHUNKS, POST_BYTES, pour, SMALL_BODY } from './payloads.js';

const [host, port, tcpPort, keepAliveSeconds] = process.argv.slice(2);
const WEBSOCKET_GUID = '258EAFA5-E914-47DA-95CA-C5AB0DC85B11';

const headOf = (status, ...fields) => `${[`HTTP/1.1 ${status}`, ...fields].join('\r\n')}\r\n\r\n`;
const chunkOf = (text) => `${text.length.toString(16)}\r\n${text}\r\n`;
const BLOCK = Buffer.alloc(MIB, FILL);
const CHUNKED = headOf('200 OK', 'Content-Type: text/plain', 'Transfer-Encoding: chunked');
const HINTS = Buffer.from(headOf('103 Early Hints', 'Link: </a>; rel=preload').repeat(1000));
const SMALL = Buffer.from(
  headOf(
    '200 OK',
    `Date: ${new Date().toUTCString()}`,
    'Content-Type: text/plain',
    `Content-Length: ${SMALL_BODY.length}`,
    ...(keepAliveSeconds ? [`Keep-Alive: timeout=${keepAliveSeconds}`] : []),
  ) + SMALL_BODY,
);

const ROUTE = /\/(\w+) HTTP\/1/;
const LENGTH = /\ncontent-length: *(\d+)/i;
const INSTANCE = /\nx-forwarded-prefix: *(?:\/[^/\r]*){4}\/([^/\r]*)|\nx-forwarded-prefix:/i;
/** The ready-made values send no token to a workload's `proxy`. */
const TOKENLESS = /\nx-forwarded-prefix: *\/apis\/\S*\/deployments\/[^/]+\/proxy/i;
const TOKEN = /\nx-sandbox-control-token: *([^\r]*)/i;
const KEY = /\nsec-websocket-key: *([^\r]*)/i;

const refuse = (socket, status) => socket.end(headOf(status, 'Content-Length: 0', 'Connection: close'));

const routes = {
  small: (socket) => socket.write(SMALL),
  head: (socket, head) => socket.write(headOf('200 OK', `Content-Length: ${head.length}`) + head),
  post: (socket, head) =>
    Number(LENGTH.exec(head)?.[1]) === POST_BYTES ? socket.write(SMALL) : refuse(socket, '400 Bad Request'),
  bulk(socket) {
    socket.write(headOf('200 OK', `Content-Length: ${BULK_BYTES}`));
    pour(socket, BLOCK, BULK_BYTES / MIB);
  },
  idle: (socket) => socket.write(CHUNKED + chunkOf('open\n')),
  lines(socket) {
    socket.write(CHUNKED);
    const timer = setInterval(() => socket.write(chunkOf(`${process.hrtime.bigint()}\n`)), 10);
    socket.on('close', () => clearInterval(timer));
  },
  hints: (socket) => pour(socket, HINTS),
  chunks(socket) {
    socket.write(CHUNKED);
    pour(socket, ONE_BYTE_CHUNKS);
  },
  echo(socket, head) {
    const accept = createHash('sha1')
      .update(`${KEY.exec(head)?.[1]}${WEBSOCKET_GUID}`)
      .digest('base64');
    const fields = ['Connection: Upgrade', 'Upgrade: websocket', `Sec-WebSocket-Accept: ${accept}`];
    socket.write(headOf('101 Switching Protocols', ...fields));
    const reader = new FrameReader((frame) => {
      if (frame.isSmallMessage()) socket.write(SMALL_FRAME);
      else socket.destroy();
    });
    socket.removeAllListeners('data').on('data', (bytes) => reader.read(bytes, 0, bytes.length));
  },
};

function answer(socket, head) {
  // Through a proxy with checks, the token must be that of the instance that was addressed.
  const prefix = INSTANCE.exec(head);
  const lacksToken = prefix && TOKEN.exec(head)?.[1] !== controlToken(prefix[1]);
  if (lacksToken && !TOKENLESS.test(head)) return refuse(socket, '401 Unauthorized');
  const route = routes[ROUTE.exec(head)?.[1]];
  return route ? route(socket, head) : refuse(socket, '404 Not Found');
}

/** Answers each request once all of its body has come. No load pipelines, or sends this a chunked body. */
function serve(socket) {
  let head = '';
  let bodyLeft = 0;
  socket.on('error', () => {});
  socket.on('data', (bytes) => {
    if (bodyLeft > 0) bodyLeft -= bytes.length;
    else {
      const before = head.length;
      head += bytes.toString('latin1', 0, 2048);
      const end = head.indexOf('\r\n\r\n');
      if (end < 0) return head.length < 2048 || refuse(socket, '431 Request Header Fields Too Large');
      head = head.slice(0, end);
      bodyLeft = Number(LENGTH.exec(head)?.[1] ?? 0) - (before + bytes.length - end - 4);
    }
    if (bodyLeft > 0) return;
    if (bodyLeft < 0) refuse(socket, '400 Bad Request');
    else answer(socket, head);
    head = '';
  });
}

createServer((socket) => {
  socket.on('error', () => {});
  pour(socket, BLOCK, BULK_BYTES / MIB, () => socket.end());
}).listen(tcpPort, host);
createServer({ noDelay: true }, serve).listen({ port, host, backlog: 4096 }, () => console.log('listening'));
