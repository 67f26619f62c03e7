import { once } from 'node:events';
import { expect, test } from 'vitest';
import { serverLimits } from '../../dist/core/limits/connections.js';
import { TrustedProxies } from '../../dist/core/relay/forwarded.js';
import { finishConfig } from '../../dist/gateway/config.js';
import { createHttpServer } from '../../dist/http/server/create.js';
import { clockForTest } from '../support/clock.js';
import { head, openRaw } from '../support/net/http.js';

test('a connection is closed after two idle minutes, but not one that is in use or carries a quiet stream', async () => {
  const clock = clockForTest();
  const served = {};
  const server = createHttpServer({
    limits: serverLimits(finishConfig({}).limits, new TrustedProxies([])),
    onError: (error) => expect.unreachable(error.message),
    onRequest(exchange) {
      served[exchange.head.target] = exchange.socket;
      exchange.writeHead(200, [], undefined);
      exchange.write(Buffer.from('x'));
      if (exchange.head.target !== '/stream') exchange.end();
    },
  });
  await once(server.listener.listen(0, '127.0.0.1'), 'listening');
  const ask = async (path, open) => {
    const socket = open ?? (await openRaw(server.listener.address().port));
    socket.write(head('GET', path));
    await once(socket, 'data');
    return socket;
  };
  const closed = () => Object.keys(served).filter((url) => served[url].destroyed);

  const [, , busy] = [await ask('/idle'), await ask('/stream'), await ask('/busy')];
  await clock.advance(110_000);
  expect(closed()).toEqual([]);
  await ask('/busy', busy);
  await clock.advance(20_000);
  expect(closed()).toEqual(['/idle']);
  server.destroyConnections();
  server.close();
});
