// The API server carries many tenants' calls on one HTTP/2 connection.
import { once } from 'node:events';
import { connect } from 'node:tls';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import {
  aggregate,
  startClusterWorld,
  startSluiceCluster,
  stopAll,
} from '../support/cluster/cluster-world.js';
import { binding } from '../support/cluster/rbac.js';
import { follow, head, open, send } from '../support/net/http.js';
import { connectHttp2, startStream } from '../support/net/http2.js';
import { until } from '../support/processes.js';

const API = '/apis/subresources.sluice.dev/v1alpha1/instances';
let cluster;
let world;
let app;

const asTenant = (options) => ({ ca: cluster.ca.cert, token: cluster.tokens.tenant, ...options });
const pathOf = ({ name }, rest) => `${API}/${name}${rest}`;

beforeAll(async () => {
  cluster = await startSluiceCluster(['tenant']);
  world = await startClusterWorld(cluster, { aggregation: true, kubernetes: { watch: true } });
  await cluster.apply([binding('tenant', `${await aggregate(world)}-user`)]);
  app = await world.add();
  await until(async () => (await send(cluster.url, pathOf(app, '/proxy/'), asTenant())).status === 200);
});
afterAll(() => stopAll(world, cluster));

test('the API server’s calls share a connection', async () => {
  const before = await world.gateway.metric('sluice_open_connections');
  const logs = [];
  while (logs.length < 20) logs.push(await open(cluster.url, pathOf(app, '/log'), asTenant()));
  expect(await world.gateway.metric('sluice_open_connections')).toBeLessThan(before + 10);
  for (const log of logs) log.destroy();
});

test('Sluice-Address does not count on that route', async () => {
  const other = await world.add();
  const headers = { 'Sluice-Address': other.at('/proxy') };
  expect((await send(cluster.url, pathOf(app, '/proxy/'), asTenant({ headers }))).json.name).toBe(app.name);
});

test('a watched Service’s appProtocol is heeded', async () => {
  const http2App = await world.addHttp2();
  await until(async () => (await send(cluster.url, pathOf(http2App, '/proxy/'), asTenant())).status === 200);
  expect(http2App.workload.requests[0].httpVersion).toBe('2.0');
});

describe('another’s stream outlasts a tenant’s', () => {
  async function sendRaw(method, rest, headers, body = '') {
    const socket = connect({ host: '127.0.0.1', port: new URL(cluster.url).port, ca: cluster.ca.cert });
    socket
      .on('error', () => {})
      .write(head(method, pathOf(app, rest), cluster.tokens.tenant, headers) + body, 'latin1');
    await Promise.race([once(socket, 'data'), once(socket, 'close')]);
    socket.destroy();
  }

  async function onOneConnection(act) {
    const session = connectHttp2(cluster.url);
    const headers = { Authorization: `Bearer ${cluster.tokens.tenant}` };
    await act((rest, options) =>
      startStream(cluster.url, pathOf(app, rest), {
        session,
        ...options,
        headers: { ...headers, ...options?.headers },
      }),
    );
    session.destroy();
  }

  const chunked = { 'Transfer-Encoding': 'chunked' };
  const many = (length) => Object.fromEntries(Array.from({ length }, (_, index) => [`x-${index}`, 'a']));
  test.each(
    Object.entries({
      'huge header': () => sendRaw('GET', '/proxy/', { 'X-Large': '\xfe'.repeat(100_000) }),
      'many headers': () => sendRaw('POST', '/proxy/', { ...many(1500), ...chunked }, '1\r\nx\r\n0\r\n\r\n'),
      'headers of HTTP/1.1': () => sendRaw('GET', '/proxy/', { TE: 'gzip', Upgrade: 'x', 'Keep-Alive': '5' }),
      'odd path': () => sendRaw('GET', '/proxy/\xe9%20%00?a=\xe9%0a'),
      CONNECT: () => sendRaw('CONNECT', '/proxy/'),
      'forbidden trailers': () =>
        sendRaw(
          'POST',
          '/proxy/',
          { ...chunked, Trailer: 'TE, Connection' },
          '1\r\nx\r\n0\r\nTE: gzip\r\nConnection: x\r\n\r\n',
        ),
      'body that is short': () =>
        onOneConnection(async (start) => {
          const stream = start('/proxy/', { method: 'POST', headers: { 'Content-Length': 5 } });
          await new Promise((resolve) => stream.on('close', resolve).resume().end('x'));
        }),
      '1,500 cancelled calls': () =>
        onOneConnection(async (start) => {
          const cancel = async () => {
            for (let count = 0; count < 50; count++) {
              const stream = start('/log');
              await once(stream, 'response');
              stream.close(8);
            }
          };
          await Promise.all(Array.from({ length: 30 }, cancel));
        }),
    }),
  )('%s', async (_name, act) => {
    const log = follow(await open(cluster.url, pathOf(app, '/log'), asTenant()));
    const source = app.workload.log;
    await act();
    await send(cluster.url, pathOf(app, '/proxy/'), asTenant());
    source.end();
    expect(await log.ending).toBe('complete');
  });
});
