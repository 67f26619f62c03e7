import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { checksum } from '../../support/gateway/workload.js';
import { head } from '../../support/net/http.js';

const world = useFilesWorld();

describe('with Expect: 100-continue', () => {
  const headers = { Expect: '100-continue', 'Content-Length': 5 };

  test('a refused request is not asked for its body', async () => {
    const app = await world.add();
    const refused = await world.raw('PUT', app.at('/api'), headers);
    await expect.poll(() => refused.received).toMatch(/^HTTP\/1.1 405/);
  });

  test('an allowed request is asked for its body', async () => {
    const app = await world.add();
    const allowed = await world.raw('POST', app.at('/api'), headers);
    await expect.poll(() => allowed.received).toBe('HTTP/1.1 100 Continue\r\n\r\n');
    allowed.write('hello');
    await expect.poll(() => allowed.received).toContain(checksum('hello'));
  });
});

test('serves an h2c offer as plain HTTP, body included', async () => {
  const app = await world.add();
  const headers = { Connection: 'Upgrade, HTTP2-Settings', Upgrade: 'h2c', 'HTTP2-Settings': 'AAMAAABk' };
  const { json } = await world.send(app.at('/api'), { method: 'POST', body: 'hello', headers });
  expect([json.checksum, json.headers.upgrade]).toEqual([checksum('hello'), undefined]);
});

test('a body whose length is named in Connection cannot become a second request', async () => {
  const app = await world.add();
  const body = head('POST', '/sync', '');
  const socket = await world.raw(
    'GET',
    app.at('/api'),
    { Connection: 'Content-Length', 'Content-Length': body.length },
    body,
  );
  await expect.poll(() => socket.received).toContain(checksum(body));
  expect(app.workload.requests.map(({ url, headers }) => [url, headers.connection])).toEqual([
    ['/v1', 'close'],
  ]);
});

test('a caller who does not read holds the workload back', async () => {
  const app = await world.add();
  const chunk = Buffer.alloc(1 << 20);
  let sent = 0;
  app.workload.handle = async (_request, response) => {
    for (; sent < 200; sent++) if (!response.write(chunk)) await once(response, 'drain');
    response.end();
  };
  const response = await world.open(app.at('/log'));
  await sleep(500);
  expect(sent).toBeLessThan(50);
  let received = 0;
  for await (const { length } of response) received += length;
  expect(received).toBe(200 << 20);
});

test('a body that is malformed, after an h2c offer, is refused', async () => {
  const app = await world.add();
  const headers = { Connection: 'Upgrade', Upgrade: 'h2c', 'Transfer-Encoding': 'chunked' };
  const socket = await world.raw('POST', app.at('/proxy'), headers, 'zz\r\n');
  await expect.poll(() => socket.received).toMatch(/^HTTP\/1.1 400/);
  socket.destroy();
});

test('a workload that does not read holds the caller back', async () => {
  const app = await world.add();
  app.workload.handle = () => {};
  const socket = await world.raw('POST', app.at('/proxy'), { 'Content-Length': 200 << 20 });
  const chunk = Buffer.alloc(1 << 20);
  let flushed = 0;
  const pump = () => socket.write(chunk, (error) => !error && ++flushed < 200 && pump());
  pump();
  await sleep(500);
  expect(flushed).toBeLessThan(50);
  socket.resetAndDestroy();
});
