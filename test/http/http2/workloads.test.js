// Connections to a workload that speaks HTTP/2.
import { constants } from 'node:http2';
import { expect, test } from 'vitest';
import { expectRefusal } from '../../support/gateway/refusals.js';
import { useClockedWorld } from '../../support/gateway/use-world.js';
import { follow } from '../../support/net/http.js';
import { startTcp } from '../../support/net/tcp.js';
import { until } from '../../support/processes.js';

const world = useClockedWorld();
const saying =
  (appProtocol) =>
  ({ service }) =>
    Object.assign(service.spec.ports[0], { appProtocol });
const followLogs = (app, length) =>
  Promise.all(Array.from({ length }, async () => follow(await world.open(app.at('/log')))));

test.each([
  ['kubernetes.io/h2c', 2],
  ['grpc', 2],
  ['GRPC', 2],
  ['http', 1],
  ['kubernetes.io/ws', 1],
])('the appProtocol %s means HTTP/%i', async (appProtocol, major) => {
  const backends = [await world.workload({ http2: major === 2 ? {} : undefined })];
  const app = await world.add({ backends, edit: saying(appProtocol) });
  expect((await world.send(app.at('/api'))).status).toBe(200);
});

test('an upgrade stays on HTTP/1.1', async () => {
  const app = await world.add({ edit: saying('kubernetes.io/h2c') });
  (await world.openWebSocket(app.at('/proxy'))).terminate();
  expect(app.workload.requests[0].httpVersion).toBe('1.1');
});

test('a workload that speaks only HTTP/1.1 is a 502, whose record says why', async () => {
  const app = await world.add({ edit: saying('grpc') });
  expectRefusal(await world.send(app.at('/api')), 502, 'relay', /no valid answer/);
  await expect.poll(() => world.gateway.records().at(-1).detail).toContain('does not speak HTTP/2');
});

test('a workload that says nothing is a 502 after 3 s', async () => {
  const silent = await startTcp(world, (socket) => socket.resume());
  const app = await world.add({ backends: [silent], edit: saying('grpc') });
  const answer = world.send(app.at('/api'));
  await until(() => silent.sockets.size);
  expectRefusal(await world.after(3000, answer), 502, 'relay', /no valid answer/);
});

test('calls share one connection', async () => {
  const app = await world.addHttp2();
  const logs = await followLogs(app, 20);
  expect(app.workload.sockets.size).toBe(1);
  for (const log of logs) log.stop();
});

test('calls past what the workload takes on one connection get another', async () => {
  const app = await world.addHttp2({ settings: { maxConcurrentStreams: 2 } });
  const logs = await followLogs(app, 5);
  expect(app.workload.sockets.size).toBe(3);
  for (const log of logs) log.stop();
});

test('a connection is closed after 4 s with no call', async () => {
  const app = await world.addHttp2();
  await world.send(app.at('/api'));
  await expect(
    world.after(
      4000,
      until(() => app.workload.sockets.size === 0),
      1000,
    ),
  ).resolves.toBe(true);
});

test('after a GOAWAY, a call goes on and the next has a new connection', async () => {
  const app = await world.addHttp2();
  const [log] = await followLogs(app, 1);
  const { session } = app.workload.log.stream;
  session.goaway();
  await world.pass(0);
  await world.send(app.at('/api'), { method: 'POST', body: 'x' });
  const isOnOld = app.workload.requests[1].stream.session === session;
  app.workload.log.end();
  expect([isOnOld, await log.ending]).toEqual([false, 'complete']);
});

test.each([
  ['GET', 200],
  ['POST', 502],
])('a %s whose stream is refused gets a %i', async (method, status) => {
  const app = await world.addHttp2();
  app.workload.handle = ({ stream }, response) =>
    app.workload.requests.length === 1 ? stream.close(constants.NGHTTP2_REFUSED_STREAM) : response.end();
  expect((await world.send(app.at('/api'), { method })).status).toBe(status);
});

test.each([
  ['is reset with no error', ({ log }) => log.stream.destroy()],
  ['loses its connection', ({ sockets }) => [...sockets][0].destroy()],
])('an answer that %s is cut', async (_name, act) => {
  const app = await world.addHttp2();
  const [log] = await followLogs(app, 1);
  act(app.workload);
  expect(await log.ending).toBe('cut');
});

test.each([
  [4, 'complete'],
  [5, 'cut'],
])('4 bytes of a stated %i, and then a reset with no error, are %s', async (length, ending) => {
  const app = await world.addHttp2();
  app.workload.handle = (_request, response) =>
    response.writeHead(200, { 'Content-Length': length }).write('four');
  const answer = follow(await world.open(app.at('/log'), { version: '2' }));
  await until(() => answer.text);
  app.workload.requests[0].stream.destroy();
  expect(await answer.ending).toBe(ending);
});

test('an answer is whole though the workload closes its connection right behind it', async () => {
  const app = await world.addHttp2();
  app.workload.handle = ({ stream }, response) => {
    stream.session.close();
    response.end(Buffer.alloc(200_000));
  };
  expect((await world.send(app.at('/api'))).bytes).toHaveLength(200_000);
});

test('over 10 interim answers are a 502', async () => {
  const app = await world.addHttp2();
  app.workload.handle = ({ stream }) => {
    for (let count = 0; count < 11; count++) stream.additionalHeaders({ ':status': 103 });
  };
  expectRefusal(await world.send(app.at('/api')), 502, 'relay', /no valid answer/);
});

test('a workload that refuses every stream is asked twice', async () => {
  const app = await world.addHttp2();
  app.workload.handle = ({ stream }) => stream.close(constants.NGHTTP2_REFUSED_STREAM);
  expect([(await world.send(app.at('/log'))).status, app.workload.requests.length]).toEqual([502, 2]);
});

test('a workload that takes no streams is a 502', async () => {
  const app = await world.addHttp2({ settings: { maxConcurrentStreams: 0 } });
  expectRefusal(await world.send(app.at('/log')), 502, 'relay', /no valid answer/);
});

test('a head past the workload’s limit is not sent', async () => {
  const app = await world.addHttp2({ settings: { maxHeaderListSize: 2000 } });
  await world.send(app.at('/api'), { headers: { 'X-Large': 'x'.repeat(2000) } });
  await expect.poll(() => world.gateway.records().at(-1).detail).toContain('at most 2000 bytes');
});

test('an answer with over 1,000 headers is a 502', async () => {
  const app = await world.addHttp2();
  app.workload.handle = (_request, response) => response.writeHead(200, { a: Array(1001).fill('b') }).end();
  expectRefusal(await world.send(app.at('/api')), 502, 'relay', /no valid answer/);
});

test('1,500 cancelled calls do not cut another to the same Pod', async () => {
  const app = await world.addHttp2();
  const [kept] = await followLogs(app, 1);
  const source = app.workload.log;
  for (let round = 0; round < 30; round++) for (const log of await followLogs(app, 50)) log.stop();
  source.end();
  expect(await kept.ending).toBe('complete');
});

test('an answer with a length keeps its trailers', async () => {
  const app = await world.addHttp2();
  app.workload.handle = (_request, response) => {
    response.addTrailers({ 'x-sum': '1' });
    response.writeHead(200, { 'Content-Length': 4 }).end('body');
  };
  const answer = await world.open(app.at('/api'), { version: '2' });
  await follow(answer).ending;
  expect(answer.trailers).toEqual({ 'x-sum': '1' });
});
