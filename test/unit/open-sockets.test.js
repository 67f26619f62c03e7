import { once } from 'node:events';
import { afterEach, expect, test, vi } from 'vitest';
import { finishConfig } from '../../src/config/load.ts';
import { OpenSockets } from '../../src/gateway/open-sockets.ts';
import { createCallerServer } from '../../src/gateway/server.ts';
import { head, openRaw } from '../support/http.js';

afterEach(() => vi.useRealTimers());

test('a connection is closed after two idle minutes, but not one that is in use or carries a quiet stream', async () => {
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval', 'performance'] });
  const served = {};
  const server = createCallerServer(finishConfig({}), undefined, ({ url, socket }, response) => {
    served[url] = socket;
    response[url === '/stream' ? 'write' : 'end']('x');
  });
  const sockets = new OpenSockets(server);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const ask = async (path, open) => {
    const socket = open ?? (await openRaw(server.address().port));
    socket.write(head('GET', path));
    await once(socket, 'data');
    return socket;
  };
  const closed = () => Object.keys(served).filter((url) => served[url].destroyed);

  const [, , busy] = [await ask('/idle'), await ask('/stream'), await ask('/busy')];
  vi.advanceTimersByTime(110_000);
  expect(closed()).toEqual([]);
  await ask('/busy', busy);
  vi.advanceTimersByTime(20_000);
  expect(closed()).toEqual(['/idle']);
  sockets.destroyAll();
  server.close();
});
