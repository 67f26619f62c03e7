// `node flood.js KIND PORT SECONDS`: keeps HTTP/1.1 connections busy on loopback, as the caller of instance 1.
import { connect } from 'node:net';
import { head } from '../test/support/net/http.js';
import { callOf, FLOOD, MIB, ONE_BYTE_CHUNKS, pour, SMALL_BODY } from './payloads.js';

const [kind, port, seconds] = process.argv.slice(2);
const buffer = Buffer.alloc(MIB);

function get(rest) {
  const { path, token } = callOf(1, rest);
  return Buffer.from(head('GET', path, token));
}

/** `statuses` are those that show that the flood is the one that it is meant to be. */
const {
  request,
  statuses,
  body,
  repeats,
  stalls,
  connections = FLOOD.connections,
} = {
  honest: { request: get('api/small'), statuses: ['200'], repeats: true },
  crowd: { request: get('api/small'), statuses: ['200'], repeats: true, connections: FLOOD.crowd },
  slow: { request: get('proxy/bulk'), statuses: ['200', '429'], stalls: true, connections: FLOOD.downloads },
  refused: {
    request: head('POST', callOf(1, 'api/post').path, undefined, { 'Transfer-Encoding': 'chunked' }),
    statuses: ['401'],
    body: ONE_BYTE_CHUNKS,
  },
  hints: { request: get('proxy/hints'), statuses: ['103', '502'] },
  chunks: { request: get('proxy/chunks'), statuses: ['200'] },
}[kind];

function flood() {
  let left;
  const callback = (length) => {
    if (left === undefined) {
      const status = buffer.toString('latin1', 9, 12);
      if (!statuses.includes(status)) throw new Error(`The ${kind} flood was answered with ${status}`);
      left = buffer.indexOf('\r\n\r\n') + 4 + SMALL_BODY.length;
    }
    left -= length;
    if (stalls) socket.pause();
    if (!repeats || left > 0) return;
    left = undefined;
    socket.write(request);
  };
  // A flood that sends a body takes no hint from a half-close.
  const socket = connect({ port, host: '127.0.0.1', allowHalfOpen: !!body, onread: { buffer, callback } });
  socket.on('error', () => {}).on('close', flood);
  socket.write(request);
  if (body) pour(socket, body);
}

for (let count = 0; count < connections; count++) flood();
setTimeout(() => console.log('flooding'), 250);
setTimeout(() => process.exit(0), seconds * 1000);
