import { once } from 'node:events';
import { connect } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { finishConfig } from '../../src/config/load.ts';
import { createCallerServer } from '../../src/gateway/server.ts';
import { head } from '../support/http.js';

const BUSY = 100;
const NEW = 100;

// Both ends share this event loop, so waiting is counted in requests served and not in time.
test('new connections are let in while others keep the gateway busy, and those are still served', async () => {
  let served = 0;
  const server = createCallerServer(finishConfig({}), undefined, (request, response) => {
    if (request.url === '/busy') served++;
    response.end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const sockets = [];
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy();
    server.close();
  });
  const call = (count, path) =>
    Promise.all(
      Array.from({ length: count }, () => {
        const socket = connect(server.address().port, '127.0.0.1');
        sockets.push(socket);
        socket.write(head('GET', path));
        if (path === '/busy') socket.on('data', () => socket.write(head('GET', path)));
        return once(socket, 'data');
      }),
    );

  await call(BUSY, '/busy');
  served = 0;
  await call(NEW, '/new');
  expect(served).toBeGreaterThan(NEW);
  expect(served).toBeLessThan(10 * NEW);
});
