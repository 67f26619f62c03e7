import { chmodSync, readdirSync, readFileSync, statSync, utimesSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { json, text } from 'node:stream/consumers';
import { afterEach, beforeAll, beforeEach, describe, expect, test, vi } from 'vitest';
import { Client } from '../../dist/index.js';
import { clockForTest } from '../support/clock.js';
import { startRoutes } from '../support/gateway/routes.js';
import { revokeToken, tokenSettings } from '../support/gateway/tokens.js';
import { useFilesWorld } from '../support/gateway/use-world.js';
import { certificate } from '../support/net/certificates.js';
import { startProxy } from '../support/net/proxy.js';
import { startTcp } from '../support/net/tcp.js';
import { scratch, until, write } from '../support/processes.js';

const world = useFilesWorld({ tokens: tokenSettings() });
let app;
let routes;
let clock;
let warnings;
let cache;

beforeAll(async () => {
  app = await world.add();
});
beforeEach(async () => {
  vi.stubEnv('XDG_CACHE_HOME', scratch());
  cache = join(process.env.XDG_CACHE_HOME, 'sluice/tokens');
  [routes, clock, warnings] = [await startRoutes(world), clockForTest(), []];
});
afterEach(() => vi.unstubAllEnvs());

/** Each is as a new command: it shares only the cache with the others. */
const newClient = (options) =>
  new Client({ kubeconfig: routes.kubeconfig, onWarning: (message) => warnings.push(message), ...options });

async function routeOf(client = newClient()) {
  await client.describe({ name: app.name });
  return (await client.route()).route;
}

const closesAfterAnswering = (_, outgoing) => void outgoing.setHeader('Connection', 'close');
const cacheFiles = () => readdirSync(cache).map((name) => join(cache, name));

describe('with a publicUrl', () => {
  test('the API server carries one token request and no call', async () => {
    const client = newClient();
    await Promise.all([routeOf(client), routeOf(client), routeOf(client)]);
    expect(routes.api.requests.map(({ url }) => url)).toEqual([expect.stringMatching(/tokenrequests$/)]);
  });

  test('nothing of the caller’s own credential goes to that address', async () => {
    const { cert, key } = certificate('owner');
    const user = { 'client-certificate-data': btoa(cert), 'client-key-data': btoa(key), as: 'someone' };
    routes = await startRoutes(world, { user });
    await routeOf();
    const seen = ({ requests }) =>
      new Set(
        requests.map(
          ({ headers, certificate }) =>
            `${headers.authorization} ${certificate} ${headers['impersonate-user']}`,
        ),
      );
    expect([...seen(routes.api)]).toEqual([`Bearer ${world.tokens.owner} CN=owner someone`]);
    expect([...seen(routes.direct)]).toEqual([`Bearer ${routes.made[0].token} undefined undefined`]);
  });

  test.each([
    [
      'CA',
      () => ({ 'certificate-authority-data': btoa(routes.api.ca.cert + routes.direct.ca.cert) }),
      'certificateAuthorityData',
    ],
    ['insecure-skip-tls-verify', () => ({ 'insecure-skip-tls-verify': true }), 'certificateAuthorityData'],
    [
      'tls-server-name',
      () => ({ 'insecure-skip-tls-verify': true, 'tls-server-name': 'sluice.test' }),
      'tlsServerName',
    ],
  ])('the kubeconfig’s %s does not apply there', async (_name, trust, missing) => {
    routes.config.clusters[0].cluster = { server: routes.api.url, ...trust() };
    write(routes.folder, 'config', routes.config);
    delete routes.address[missing];
    expect([await routeOf(), routes.direct.requests]).toEqual(['apiserver', []]);
  });

  test('a plain HTTP address that is not for loopback is refused', async () => {
    // It is this machine all the same.
    const { port, sockets } = await startTcp(world);
    routes.address = { server: `http://[::ffff:127.0.0.1]:${port}` };
    expect([await routeOf(), sockets.size]).toEqual(['apiserver', 0]);
    expect(warnings).toEqual([expect.stringContaining('neither https nor on loopback')]);
  });

  test('the cluster’s proxy-url carries both routes', async () => {
    const proxy = world.own(await startProxy());
    routes = await startRoutes(world, { cluster: { 'proxy-url': proxy.url } });
    expect(await routeOf()).toBe('direct');
    expect(new Set(proxy.asked)).toEqual(
      new Set([routes.api, routes.direct].map(({ port }) => `127.0.0.1:${port}`)),
    );
  });

  test('HTTPS_PROXY is looked up for that address, and not for the API server’s', async () => {
    const proxy = world.own(await startProxy());
    for (const [name, value] of [
      ['HTTPS_PROXY', proxy.url],
      ['NO_PROXY', 'none'],
    ])
      vi.stubEnv(name, value);
    routes.address.server = `https://sluice.localhost:${routes.direct.port}`;
    expect(await routeOf()).toBe('direct');
    expect(new Set(proxy.asked)).toEqual(new Set([`sluice.localhost:${routes.direct.port}`]));
  });

  test('no proxy is given plain HTTP', async () => {
    const proxy = world.own(await startProxy());
    routes = await startRoutes(world, { cluster: { 'proxy-url': proxy.url } });
    routes.address = { server: world.gateway.url };
    expect([await routeOf(), proxy.asked]).toEqual(['direct', [`127.0.0.1:${routes.api.port}`]]);
  });

  test('the workspace in the kubeconfig’s URL is kept', async () => {
    routes.config.clusters[0].cluster.server += '/clusters/default';
    write(routes.folder, 'config', routes.config);
    await routeOf();
    expect(routes.direct.requests.at(-1).url).toMatch(/^\/clusters\/default\/apis\//);
  });

  test('a kubeconfig that names that very address keeps its own credential', async () => {
    routes.address.server = routes.api.url;
    expect(await routeOf()).toBe('direct');
    expect(routes.relayed().map(({ headers }) => headers.authorization)).toEqual([
      `Bearer ${world.tokens.owner}`,
    ]);
  });
});

describe('the token', () => {
  test('serves the next command too', async () => {
    expect([await routeOf(), await routeOf(), routes.made.length]).toEqual(['direct', 'direct', 1]);
  });

  test('is kept where only its user can read it', async () => {
    await routeOf();
    expect([cache, ...cacheFiles()].map((path) => statSync(path).mode & 0o777)).toEqual([0o700, 0o600]);
  });

  test('is kept without the credential that made it', async () => {
    await routeOf();
    expect(readFileSync(cacheFiles()[0], 'utf8')).not.toContain(world.tokens.owner);
  });

  test.each([
    ['credential', () => ({ token: world.tokens.reader })],
    ['as', () => ({ as: 'someone' })],
  ])('does not serve another %s', async (_name, change) => {
    await routeOf();
    Object.assign(routes.config.users[0].user, change());
    write(routes.folder, 'config', routes.config);
    expect([await routeOf(), routes.made.length]).toEqual(['direct', 2]);
  });

  test('does not serve another workspace', async () => {
    await routeOf();
    expect([await routeOf(newClient({ workspace: 'default' })), routes.made.length]).toEqual(['direct', 2]);
  });

  test('is renewed when half of its life is over', async () => {
    const client = newClient();
    const countAfter = async (ms) => {
      await clock.advance(ms);
      await routeOf(client);
      return routes.made.length;
    };
    expect([await countAfter(0), await countAfter(140_000), await countAfter(11_000)]).toEqual([1, 1, 2]);
  });

  test('is renewed after a 401', async () => {
    await routeOf();
    await revokeToken(world, routes.made[0].id);
    expect([await routeOf(), routes.made.length, warnings]).toEqual(['direct', 2, []]);
  });

  test('is used to its end while the API server is down', async () => {
    const client = newClient();
    await routeOf(client);
    routes.api.close();
    await clock.advance(200_000);
    expect(await routeOf(client)).toBe('direct');
  });
});

describe('the cache', () => {
  test.each([
    ['is cut short', (file) => writeFileSync(file, '{"until":')],
    [
      'has other types',
      (file) => writeFileSync(file, JSON.stringify({ until: clock.wallTime() + 1000, status: { token: 1 } })),
    ],
    ['would never end', (file) => writeFileSync(file, JSON.stringify({ until: 1e15 }))],
    ['others can write', (file) => chmodSync(file, 0o666)],
  ])('is not believed if an entry %s', async (_name, spoil) => {
    await routeOf();
    spoil(cacheFiles()[0]);
    expect([await routeOf(), routes.made.length]).toEqual(['direct', 2]);
  });

  test('need not be writable', async () => {
    vi.stubEnv('XDG_CACHE_HOME', routes.kubeconfig);
    const client = newClient();
    expect([await routeOf(client), await routeOf(client), routes.made.length, warnings]).toEqual([
      'direct',
      'direct',
      1,
      [],
    ]);
  });

  test('is whole after several commands have written it at once', async () => {
    await Promise.all(Array.from({ length: 8 }, () => routeOf()));
    const { length } = routes.made;
    await routeOf();
    expect([cacheFiles().length, routes.made.length]).toEqual([1, length]);
  });

  test('loses its old entries', async () => {
    utimesSync(write(cache, `${'0'.repeat(64)}.json`, '{}'), 0, 0);
    await routeOf();
    expect(cacheFiles()).toHaveLength(1);
  });
});

describe('an address that fails', () => {
  test('is said once, and the API server is used', async () => {
    routes.direct.close();
    const client = newClient();
    expect([await routeOf(client), await routeOf(client)]).toEqual(['apiserver', 'apiserver']);
    expect(warnings).toEqual([expect.stringMatching(/through the API server.*ECONNREFUSED/)]);
  });

  test.each([
    ['a new token', async () => {}],
    ['a kept token', () => routeOf()],
  ])('gets 2 s to shake hands, with %s', async (_name, before) => {
    routes.direct.intercept = closesAfterAnswering;
    await before();
    routes.direct.close();
    const { sockets } = await startTcp(world, () => {}, routes.direct.port);
    const route = routeOf();
    await until(() => sockets.size > 0);
    await clock.advance(2000);
    expect([await route, warnings]).toEqual(['apiserver', [expect.stringContaining('no answer in 2 s')]]);
  });

  test.each([200, 404, 503])('may be another server, which answers %d', async (code) => {
    routes.direct.intercept = (_, outgoing) => outgoing.writeHead(code).end('{}');
    expect(await routeOf()).toBe('apiserver');
  });

  test('is left alone for a minute', async () => {
    routes.direct.close();
    await routeOf();
    await routes.direct.open();
    expect([await routeOf(), routes.made.length, routes.direct.requests]).toEqual(['apiserver', 1, []]);
    await clock.advance(60_000);
    expect(await routeOf()).toBe('direct');
  });

  test('before a write is sent leaves the write to the API server', async () => {
    const client = newClient();
    routes.direct.intercept = closesAfterAnswering;
    await routeOf(client);
    routes.direct.close();
    const answer = await client.call({ name: app.name, component: 'main' }, 'sync', {
      method: 'POST',
      body: 'abc',
    });
    expect([(await json(answer)).length, routes.relayed().length]).toEqual([3, 1]);
  });

  test('before a WebSocket opens leaves that to the API server', async () => {
    const echo = await world.add({ backends: [await startTcp(world)] });
    routes.direct.intercept = closesAfterAnswering;
    const forward = await newClient().portForward({ name: echo.name }, { port: 0 });
    world.own({ stop: forward.close });
    routes.direct.close();
    expect(await text(connect(forward.address.split(':')[1], '127.0.0.1').end('hello'))).toBe('hello');
  });

  test.each(['close', 'keep-alive'])(
    'after a write was sent does not repeat it, with Connection: %s',
    async (mode) => {
      const client = newClient();
      routes.direct.intercept = ({ method, socket }, outgoing) =>
        method === 'POST' ? socket.destroy() : void outgoing.setHeader('Connection', mode);
      await routeOf(client);
      const call = client.call({ name: app.name, component: 'main' }, 'restart', { method: 'POST' });
      await expect(call).rejects.toThrow(/the connection to .* failed/);
      expect([
        routes.relayed(),
        routes.direct.requests.filter(({ method }) => method === 'POST').length,
      ]).toEqual([[], 1]);
    },
  );
});

describe('with no token to be had', () => {
  test.each([
    ['the gateway has no tokens', () => routes.refuseTokens(404)],
    ['the caller may not ask', () => routes.refuseTokens(403)],
    ['there is no publicUrl', () => (routes.address = {})],
  ])('because %s, only the first command asks, and none warns', async (_name, arrange) => {
    arrange();
    expect([await routeOf(), await routeOf(), routes.tokenRequests().length, warnings]).toEqual([
      'apiserver',
      'apiserver',
      1,
      [],
    ]);
  });

  test('yet, a signal ends the wait', async () => {
    const abort = new AbortController();
    routes.api.intercept = () => !abort.abort(new Error('enough'));
    await expect(newClient().describe({ name: app.name }, { signal: abort.signal })).rejects.toThrow(
      'enough',
    );
  });

  test('in 5 s, the call goes through the API server', async () => {
    routes.api.intercept = ({ method }) => method === 'POST';
    const route = routeOf();
    await until(() => routes.tokenRequests().length > 0);
    await clock.advance(5000);
    expect(await route).toBe('apiserver');
  });

  test('because of an outage, the next command asks again', async () => {
    routes.refuseTokens(503);
    expect(await routeOf()).toBe('apiserver');
    routes.api.intercept = () => false;
    expect(await routeOf()).toBe('direct');
  });
});

describe('route', () => {
  test('apiserver asks for no token', async () => {
    expect([await routeOf(newClient({ route: 'apiserver' })), routes.made]).toEqual(['apiserver', []]);
  });

  test.each([
    ['a closed address', () => routes.direct.close(), /ECONNREFUSED/],
    ['no publicUrl', () => (routes.address = {}), /no publicUrl/],
    ['no tokens', () => routes.refuseTokens(404), /tokens\.keyFiles/],
  ])('direct fails with %s', async (_name, arrange, cause) => {
    arrange();
    await expect(routeOf(newClient({ route: 'direct' }))).rejects.toThrow(cause);
    expect(routes.relayed()).toEqual([]);
  });

  test('direct tries an address that has just failed, and later commands follow', async () => {
    routes.direct.close();
    await routeOf();
    await routes.direct.open();
    expect([await routeOf(newClient({ route: 'direct' })), await routeOf()]).toEqual(['direct', 'direct']);
  });

  test('takes no other word', () => {
    expect(() => newClient({ route: 'fast' })).toThrow(/"direct" or "apiserver"/);
  });
});

test('a kept token is not used at an address that has lost its gateway', async () => {
  await routeOf();
  routes.direct.intercept = (_request, response) => response.writeHead(503).end('no backend');
  expect(await routeOf()).toBe('apiserver');
});
