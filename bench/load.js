// The ways to load a proxy. Each throws on a wrong answer.
import { once } from 'node:events';
import { connect } from 'node:net';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect as connectWithTls } from 'node:tls';
import autocannon from 'autocannon';
import { WEBSOCKET_HEADERS } from '../test/support/net/frames.js';
import { head, open } from '../test/support/net/http.js';
import { findProgram, ROOT, run, scratch, write } from '../test/support/processes.js';
import { FrameReader, MASKED_SMALL_FRAME, maskedFrame, OPCODE } from './frames.js';
import { BULK_BYTES, callOf, FILL, MIB, SMALL_BODY } from './payloads.js';
import { percentile } from './statistics.js';

const CONNECTIONS = 64;
/** Every socket reads into this one, and is done with it before the next read. */
const buffer = Buffer.alloc(MIB);
const folder = scratch();
const bearer = (token) => ({ Authorization: `Bearer ${token}` });
const headersOf = ({ token, headers }) => ({ ...(token && bearer(token)), ...headers });

export const wrk = findProgram('wrk');

export function assertRight(isRight, url, what) {
  if (!isRight) throw new Error(`${url} gave a wrong answer: ${what}`);
}

/** Counts wrong answers, and leaves it to the caller to judge them. */
export async function runWrk(url, calls, seconds, bodyBytes = 0) {
  const file = write(
    folder,
    `calls-${new URL(url).port}`,
    calls.map((call) => [call.path, ...Object.entries(headersOf(call)).flat()].join('\t')).join('\n'),
  );
  const flags = [
    '-t1',
    `-c${CONNECTIONS}`,
    `-d${seconds}s`,
    '--timeout',
    '10s',
    '-s',
    `${ROOT}bench/check.lua`,
  ];
  const { stdout } = await run(wrk, [...flags, url, '--', file, bodyBytes]);
  return JSON.parse(stdout.trim().split('\n').at(-1));
}

/** Each sends `calls` in turn on 64 connections, as fast as they are answered. */
export const hammers = {
  async autocannon(url, calls, seconds, bodyBytes = 0) {
    const post = {
      method: 'POST',
      body: Buffer.alloc(bodyBytes, FILL),
      headers: { 'Content-Type': 'application/octet-stream' },
    };
    const base = bodyBytes > 0 ? post : {};
    const requestOf = (call) => ({
      ...base,
      path: call.path,
      headers: { ...base.headers, ...headersOf(call) },
    });
    let turn = 0;
    const setupRequest = (request) => ({ ...request, ...requestOf(calls[turn++ % calls.length]) });
    const result = await autocannon({
      url,
      connections: CONNECTIONS,
      duration: seconds,
      requests: [calls.length > 1 ? { setupRequest } : requestOf(calls[0])],
      verifyBody: (body) => body === SMALL_BODY,
    });
    const wrong = result.errors + result.non2xx + result.mismatches;
    assertRight(wrong === 0 && result['2xx'] > 0, url, `${wrong} of ${result.requests.total}`);
    return { count: result['2xx'], p99: result.latency.p99 };
  },

  async wrk(url, calls, seconds, bodyBytes = 0) {
    const { wrong, ...result } = await runWrk(url, calls, seconds, bodyBytes);
    assertRight(wrong === 0 && result.count > 0, url, `${wrong} of ${result.count}`);
    return result;
  },
};

export const hammerName = wrk ? 'wrk' : 'autocannon';

/** Repeats `once` on each of `lanes` until the time is up, and adds up what it gives. */
export async function repeat(lanes, seconds, once) {
  const endAt = performance.now() + seconds * 1000;
  let count = 0;
  await Promise.all(
    lanes.map(async (lane) => {
      while (performance.now() < endAt) {
        const done = await once(lane);
        count += done;
      }
    }),
  );
  return { count };
}

/** Counts in MiB. It reads into one buffer, so that the load's core is not what limits the rate. */
export function download({ url }, seconds, { path, token } = callOf(0, 'api/bulk')) {
  const { port, protocol } = new URL(url);
  const dial = protocol === 'https:' ? connectWithTls : connect;
  return repeat([1, 2], seconds, async () => {
    let received;
    let isRight = true;
    const callback = (length) => {
      if (received === undefined) isRight = buffer.toString('latin1', 9, 12) === '200';
      received = (received ?? -buffer.indexOf('\r\n\r\n') - 4) + length;
      isRight &&= received === 0 || buffer[length - 1] === FILL;
      if (!isRight || received >= BULK_BYTES) socket.destroy();
    };
    // Like wrk, it does not verify the certificate.
    const socket = dial({ port, host: '127.0.0.1', rejectUnauthorized: false, onread: { buffer, callback } });
    socket.write(head('GET', path, token));
    await once(socket, 'close');
    assertRight(isRight && received === BULK_BYTES, url, `${received} bytes`);
    return received / MIB;
  });
}

/** Resolves with a bare socket once it has been upgraded. `onFrame` gets each frame but pings. */
function openWebSocket({ url, port }, rest, onFrame) {
  const { path, token } = callOf(0, rest);
  return new Promise((resolve, reject) => {
    const reader = new FrameReader((frame) => {
      if (frame.opcode === OPCODE.ping) socket.write(maskedFrame(OPCODE.pong, frame.payload));
      else onFrame(frame, socket);
    });
    let isOpen = false;
    const callback = (length) => {
      const start = isOpen ? 0 : buffer.indexOf('\r\n\r\n') + 4;
      if (!isOpen) {
        const status = buffer.toString('latin1', 9, 12);
        assertRight(status === '101' && start <= length, url, status);
        isOpen = true;
        resolve(socket);
      }
      reader.read(buffer, start, length);
    };
    const socket = connect({ port, host: '127.0.0.1', noDelay: true, onread: { buffer, callback } });
    socket.on('error', reject).on('close', () => reject(new Error(`${url} did not upgrade`)));
    socket.write(head('GET', path, token, WEBSOCKET_HEADERS));
  });
}

/** Counts in MiB. */
export function tunnel(proxy, seconds) {
  return repeat([1, 2], seconds, async () => {
    let received = 0;
    let code;
    const socket = await openWebSocket(proxy, 'portforward', (frame, socket) => {
      if (frame.opcode === OPCODE.text) socket.write(maskedFrame(OPCODE.text, 'eof'));
      else if (frame.opcode === OPCODE.close) {
        code = frame.payload.readUInt16BE();
        socket.end(maskedFrame(OPCODE.close, frame.payload));
      } else if (frame.length > 0) {
        assertRight(frame.lastByte === FILL, proxy.url, 'a changed byte');
        received += frame.length;
      }
    });
    await once(socket, 'close');
    assertRight(code === 1000 && received === BULK_BYTES, proxy.url, `${received} bytes, code ${code}`);
    return received / MIB;
  });
}

export async function echo(proxy, seconds) {
  const endAt = performance.now() + seconds * 1000;
  let count = 0;
  const converse = async () => {
    let isDone = false;
    const socket = await openWebSocket(proxy, 'proxy/echo', (frame, socket) => {
      assertRight(frame.isSmallMessage(), proxy.url, 'a changed message');
      count++;
      isDone = performance.now() >= endAt;
      if (isDone) socket.destroy();
      else socket.write(MASKED_SMALL_FRAME);
    });
    socket.write(MASKED_SMALL_FRAME);
    await once(socket, 'close');
    assertRight(isDone, proxy.url, 'a closed WebSocket');
  };
  await Promise.all(Array.from({ length: CONNECTIONS }, converse));
  return { count };
}

/**
 * The milliseconds that each of 200 requests a second took, in order. `stopsOnTime` drops those that fell behind.
 * It is on a bare socket, since the garbage of an HTTP client would show in the p99.
 */
export async function trickle(url, { path, token }, seconds, { stopsOnTime = false } = {}) {
  const request = Buffer.from(head('GET', path, token));
  let answer = '';
  const callback = (length) => {
    const arrivedAt = performance.now();
    answer += buffer.toString('latin1', 0, length);
    assertRight(answer.startsWith('HTTP/1.1 200'), url, answer.slice(0, 12));
    if (answer.endsWith(SMALL_BODY)) socket.emit('answer', arrivedAt);
  };
  const { hostname: host, port } = new URL(url);
  const socket = connect({ host, port, noDelay: true, onread: { buffer, callback } });
  socket.on('end', () => assertRight(false, url, 'a closed connection'));
  socket.setTimeout(30_000, () => assertRight(false, url, 'none in 30 s'));
  await once(socket, 'connect');
  const startedAt = performance.now();
  const times = [];
  for (let index = 0; index < seconds * 200; index++) {
    if (stopsOnTime && performance.now() - startedAt > seconds * 1000) break;
    await sleep(Math.max(0, startedAt + index * 5 - performance.now()));
    answer = '';
    const sentAt = performance.now();
    socket.write(request);
    const [arrivedAt] = await once(socket, 'answer');
    times.push(arrivedAt - sentAt);
  }
  socket.destroy();
  return times;
}

/** The milliseconds from the backend's writing a line to its being read here. */
export async function lineDelays({ url }, seconds) {
  const { path, token } = callOf(0, 'log/lines');
  const response = await open(url, path, { token });
  assertRight(response.statusCode === 200, url, response.statusCode);
  const delays = [];
  for await (const line of createInterface({ input: response })) {
    if (delays.push(Number(process.hrtime.bigint() - BigInt(line)) / 1e6) === seconds * 100) break;
  }
  response.on('error', () => {}).destroy();
  return { p50: percentile(delays, 50), p99: percentile(delays, 99) };
}

/** Opens `count` streams, spread over `instances` and their callers, and gives them. */
export async function idleStreams({ url }, count, instances) {
  const streams = [];
  const openNext = async () => {
    while (streams.length < count) {
      const index = streams.push(undefined) - 1;
      const { path, token } = callOf(index % instances, 'log/idle');
      streams[index] = (await open(url, path, { token })).on('error', () => {});
      assertRight(`${await once(streams[index], 'data')}` === 'open\n', url, streams[index].statusCode);
    }
  };
  await Promise.all(Array.from({ length: 16 }, openNext));
  return streams;
}
