import { once } from 'node:events';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { expectRefusal } from '../../support/gateway/refusals.js';
import { useClockedWorld } from '../../support/gateway/use-world.js';
import { follow } from '../../support/net/http.js';
import { until } from '../../support/processes.js';

const world = useClockedWorld({ timeoutSeconds: 30, limits: { headSeconds: 10 } });

describe('at timeoutSeconds', () => {
  let app;
  let log;
  let answer;
  beforeAll(async () => {
    app = await world.add();
    app.workload.handle = (request, response) => request.url === '/logs' && response.flushHeaders();
    log = follow(await world.open(app.at('/log')));
    const answering = world.send(app.at('/api'));
    await until(() => app.workload.requests.length === 2);
    answer = await world.after(30_000, answering);
  });
  afterAll(() => void log.stop());

  test('an ordinary verb gets a 504', () => expectRefusal(answer, 504, 'relay', /30 s/));

  test('only the stream’s connection to the workload is left', async () => {
    await expect.poll(() => app.workload.sockets.size).toBe(1);
  });

  test('a stream goes on', async () => {
    await world.pass(30_000);
    app.workload.requests[0].socket.write('4\r\nmore\r\n');
    await expect.poll(() => log.text).toBe('more');
  });
});

describe('a cut answer never looks complete', () => {
  test.each([
    ['chunked', 'Transfer-Encoding: chunked\r\n\r\n4\r\npart\r\n', 'end'],
    ['with a length', 'Content-Length: 100\r\n\r\npart', 'end'],
    ['ended by a reset', 'Connection: close\r\n\r\npart', 'resetAndDestroy'],
  ])('%s', async (_name, rest, ending) => {
    const app = await world.add();
    app.workload.handle = ({ socket }) => socket.write(`HTTP/1.1 200 OK\r\n${rest}`);
    const answer = follow(await world.open(app.at('/log')));
    await expect.poll(() => answer.text).toBe('part');
    app.workload.requests[0].socket[ending]();
    expect(await answer.ending).toBe('cut');
  });

  test('on HTTP/1.0, a cut answer ends in a reset', async () => {
    const app = await world.add();
    const socket = await world.raw('GET', app.at('/log'), {}, '', '1.0');
    await expect.poll(() => socket.received).toContain('first line');
    app.workload.log.destroy();
    expect((await once(socket, 'error'))[0].code).toBe('ECONNRESET');
  });
});

test.each([
  'SSH-2.0\r\n',
  'HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n',
  'HTTP/1.1 200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n',
  'HTTP/1.1 101 Unasked\r\nConnection: Upgrade\r\nUpgrade: x\r\n\r\n',
])('the answer %j is a 502', async (answer) => {
  const app = await world.add();
  app.workload.handle = ({ socket }) => socket.end(answer);
  expectRefusal(await world.send(app.at('/api')), 502, 'relay', /no valid answer/);
});
