import { createCipheriv, createHash } from 'node:crypto';
import { once } from 'node:events';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, describe, expect, test } from 'vitest';
import { useFilesWorld } from '../support/gateway/use-world.js';
import { certificate } from '../support/net/certificates.js';
import { open, openWebSocket } from '../support/net/http.js';
import { connectHttp2 } from '../support/net/http2.js';
import { startTcp } from '../support/net/tcp.js';
import { scratch, write } from '../support/processes.js';

const CALLERS = 6;
/** More than the kernel holds for a reader who has stopped, so that writes are left unfinished. */
const BYTES = 6 << 20;
const MESSAGE_BYTES = 128 << 10;
const STALL_MS = 300;

/** Bytes that no other caller has, at any offset. */
const secrets = Array.from({ length: CALLERS }, (_, caller) => {
  const key = createHash('sha256').update(`${caller}`).digest();
  return createCipheriv('aes-256-ctr', key, Buffer.alloc(16)).update(Buffer.alloc(BYTES));
});

const world = useFilesWorld();
const urls = {};
let web;
let http2Web;
let tcp;
beforeAll(async () => {
  const { cert, key } = certificate('gateway');
  const tls = { certFile: write(scratch(), 'tls.crt', cert), keyFile: write(scratch(), 'tls.key', key) };
  web = await world.add();
  tcp = await world.add({ backends: [await startTcp(world)] });
  http2Web = await world.addHttp2();
  web.workload.handle = http2Web.workload.handle = async (request, response) => {
    const secret = secrets[request.headers['x-caller']];
    if (request.method === 'GET') return response.end(secret);
    await sleep(STALL_MS);
    response.end(`${secret.equals(await buffer(request))}`);
  };
  urls.plain = world.gateway.url;
  urls.TLS = (await world.addGateway({ listen: { port: 0, tls } })).url;
});

describe.each(['plain', 'TLS'])(
  'with slow readers on %s connections, every byte is the caller’s own',
  (kind) => {
    const options = (caller) => ({
      token: world.tokens.owner,
      rejectUnauthorized: false,
      headers: { 'X-Caller': caller },
    });
    const expectOfAll = async (isIntact) =>
      expect(await Promise.all(secrets.map(isIntact))).toEqual(secrets.map(() => true));

    const echoesAt = (path) => async (secret, caller) => {
      const socket = await openWebSocket(urls[kind], path, options(caller));
      let received = 0;
      socket.on('message', ({ length }) => {
        received += length;
        if (received >= BYTES) socket.close();
      });
      socket.pause();
      for (let at = 0; at < BYTES; at += MESSAGE_BYTES) socket.send(secret.subarray(at, at + MESSAGE_BYTES));
      setTimeout(() => socket.resume(), 2 * STALL_MS);
      await once(socket, 'close');
      return secret.equals(Buffer.concat(socket.messages));
    };

    describe.each([
      ['HTTP/1.1', {}, () => web],
      ['HTTP/1.1 to a workload’s HTTP/2', {}, () => http2Web],
      ['HTTP/2', { version: '2' }, () => web],
      ['one shared HTTP/2 connection', { version: '2', isShared: true }, () => web],
      ['shared HTTP/2 connections on both sides', { version: '2', isShared: true }, () => http2Web],
    ])('over %s', (_name, { version, isShared }, appOf) => {
      let session;
      beforeAll(() => {
        session = isShared ? connectHttp2(urls[kind]) : undefined;
        return () => session?.destroy();
      });
      const call = (caller, more) =>
        open(urls[kind], appOf().at('/api'), { ...options(caller), version, session, ...more });

      test('in downloads', () =>
        expectOfAll(async (secret, caller) => {
          const response = await call(caller);
          await sleep(STALL_MS);
          return secret.equals(await buffer(response));
        }));

      test('in uploads', () =>
        expectOfAll(
          async (body, caller) => `${await buffer(await call(caller, { method: 'POST', body }))}` === 'true',
        ));
    });

    test('in WebSockets', () => expectOfAll(echoesAt(web.at('/proxy'))));

    test('in tunnels', () => expectOfAll(echoesAt(tcp.at('/portforward'))));
  },
);
