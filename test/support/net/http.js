import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { connect } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { WebSocket } from 'ws';
import { openHttp2 } from './http2.js';

/** The body of every refusal that this process has been given, to be searched for tokens. */
export const refusalsSeen = new Set();

const bearer = (token) => (token ? { Authorization: `Bearer ${token}` } : {});

/** Sends `path` exactly as given, which fetch would not, and resolves at the head of the answer. */
export function open(url, path, { token, body, headers, version, ...options } = {}) {
  const client = url.startsWith('https') ? https : http;
  const content = typeof body === 'object' && !Buffer.isBuffer(body) ? JSON.stringify(body) : body;
  if (version === '2')
    return openHttp2(url, path, { ...options, body: content, headers: { ...bearer(token), ...headers } });
  // Node would send the body of a DELETE with no framing.
  const length = options.method === 'DELETE' && content && { 'Content-Length': Buffer.byteLength(content) };
  return new Promise((resolve, reject) => {
    const request = client.request(url, {
      path,
      agent: false,
      ...options,
      headers: { ...bearer(token), ...length, ...headers },
    });
    request.on('response', resolve).on('error', reject);
    request.end(content);
  });
}

export async function send(url, path, options) {
  const response = await open(url, path, options);
  const bytes = await buffer(response);
  const text = bytes.toString();
  if (response.headers['sluice-error']) refusalsSeen.add(text);
  const json = response.headers['content-type']?.includes('json') && text ? JSON.parse(text) : undefined;
  return { status: response.statusCode, headers: response.headers, bytes, text, json };
}

/** Resolves with the open socket, or rejects with an error that has the refusal's `status` and `text`. */
export function openWebSocket(url, path, { token, protocols, headers, ...options } = {}) {
  const socket = new WebSocket(url + path, protocols, {
    ...options,
    headers: { ...bearer(token), ...headers },
  });
  socket.messages = [];
  socket.on('message', (data, isBinary) => socket.messages.push(isBinary ? data : data.toString()));
  socket.closed = new Promise((resolve) =>
    socket.on('close', (code, reason) => resolve({ code, reason: `${reason}` })),
  );
  return new Promise((resolve, reject) => {
    socket.on('open', () => resolve(socket)).on('error', reject);
    socket.on('unexpected-response', async (_request, response) => {
      const text = (await buffer(response)).toString();
      refusalsSeen.add(text);
      reject(Object.assign(new Error(text), { status: response.statusCode, text }));
    });
  });
}

/** A bare TCP connection that keeps what it receives. */
export async function openRaw(port, options) {
  const socket = connect({ port, host: '127.0.0.1', ...options });
  socket.received = '';
  socket.on('data', (chunk) => (socket.received += chunk.toString('latin1'))).on('error', () => {});
  socket.ended = new Promise((resolve) => socket.on('close', resolve));
  await once(socket, 'connect');
  return socket;
}

/** The head of a request, for `openRaw`. */
export function head(method, path, token, headers = {}, version = '1.1') {
  const lines = Object.entries({ Host: 'gateway', ...bearer(token), ...headers }).map((pair) =>
    pair.join(': '),
  );
  return `${method} ${path} HTTP/${version}\r\n${lines.join('\r\n')}\r\n\r\n`;
}

/** Reads a response in the background. `ending` is "complete" or "cut". */
export function follow(response) {
  const follower = { text: '', stop: () => response.destroy() };
  response.on('data', (chunk) => (follower.text += chunk)).on('error', () => {});
  follower.ending = new Promise((resolve) =>
    response.on('close', () => resolve(response.complete ? 'complete' : 'cut')),
  );
  return follower;
}

/** Reads nothing until all of its body is sent, as many clients do, and gives the answer's first bytes. */
export async function sendThenRead(socket, headOf) {
  // More than the kernel's buffers hold, so the server must have read it.
  const body = Buffer.alloc(32 << 20);
  socket.pause().write(headOf({ 'Content-Length': body.length }));
  await promisify(socket.write).call(socket, body);
  const [answer] = await once(socket.resume(), 'data');
  socket.destroy();
  return `${answer}`;
}

/** Sends a body that has no end, and takes no hint. Resolves with the answer once the server has hung up. */
export async function sendForEver(port, headOf) {
  const socket = await openRaw(port, { allowHalfOpen: true });
  socket.write(headOf({ 'Content-Length': 1e12 }));
  const timer = setInterval(() => socket.write('more'), 20);
  await socket.ended;
  clearInterval(timer);
  return socket.received;
}
