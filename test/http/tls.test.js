import { Agent } from 'node:https';
import { connect } from 'node:tls';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startFilesWorld } from '../support/gateway/files-world.js';
import { certificate } from '../support/net/certificates.js';
import { head, openWebSocket, send } from '../support/net/http.js';
import { scratch, write } from '../support/processes.js';

// A TLS write completes later than a plain one, which opens races that only repetition meets.
const REPEATS = 100;

let world;
let caller;
beforeAll(async () => {
  const issuer = certificate('ca');
  const { cert, key } = certificate('gateway', { issuer, names: ['127.0.0.1'] });
  const tls = { certFile: write(scratch(), 'tls.crt', cert), keyFile: write(scratch(), 'tls.key', key) };
  world = await startFilesWorld({ listen: { port: 0, tls }, records: { reads: true } });
  caller = { token: world.tokens.owner, ca: issuer.cert };
});
afterAll(() => world.stop());

test('an upgrade may follow an answer on a kept-alive connection', async () => {
  const app = await world.add();
  const options = { ...caller, agent: new Agent({ keepAlive: true, maxSockets: 1 }) };
  for (let round = 0; round < REPEATS; round++) {
    await send(world.gateway.url, app.at('/api'), options);
    (await openWebSocket(world.gateway.url, app.at('/proxy'), options)).terminate();
  }
  expect(app.workload.requests.filter(({ headers }) => headers.upgrade)).toHaveLength(REPEATS);
});

test('a caller who closes at the last byte of an answer has not abandoned it', async () => {
  const app = await world.add();
  app.workload.handle = (_request, response) => response.end(Buffer.alloc(90_000));
  for (let round = 0; round < REPEATS; round++) await send(world.gateway.url, app.at('/api'), caller);
  const outcomes = () =>
    world.gateway.records().flatMap(({ instance, outcome }) => (instance === app.name ? [outcome] : []));
  await expect.poll(outcomes).toEqual(Array(REPEATS).fill('completed'));
});

test('an answer to HTTP/1.0 that is cut ends in a reset, since a close would pass for its end', async () => {
  const app = await world.add();
  const socket = connect({ host: '127.0.0.1', port: world.gateway.port, ca: caller.ca });
  socket.write(head('GET', app.at('/log'), caller.token, {}, '1.0'));
  let received = '';
  socket.on('data', (chunk) => (received += chunk));
  await expect.poll(() => received).toContain('first line');
  const ending = new Promise((resolve) => socket.on('error', resolve).on('end', resolve));
  app.workload.log.destroy();
  expect(await ending).toMatchObject({ code: 'ECONNRESET' });
});
