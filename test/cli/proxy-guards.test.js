import fc from 'fast-check';
import { afterEach, beforeAll, describe, expect, test } from 'vitest';
import { parseAddress } from '../../dist/contract/address.js';
import { useFilesWorld } from '../support/gateway/use-world.js';
import { startLocalProxy } from '../support/local-proxy.js';
import { openRaw } from '../support/net/http.js';

const world = useFilesWorld();
const API = '/apis/subresources.sluice.dev/v1alpha1/instances/shop';
const verbs = { proxy: { methods: ['GET'] } };
const INDEX = { resource: 'instances', name: 'shop', verbs, components: { api: { verbs } } };

// In place of a gateway, which would hide what the proxy let through by refusing it too.
let gateway;
let proxy;
let answerHeaders;
const start = (...args) =>
  startLocalProxy(world, args, world.env({ SLUICE_SERVER: `http://127.0.0.1:${gateway.port}` }));

beforeAll(async () => {
  gateway = await world.workload();
  gateway.handle = ({ url }, response) => {
    if (url.endsWith('/tokenrequests')) response.writeHead(404).end();
    else response.writeHead(200, answerHeaders).end(JSON.stringify(INDEX));
  };
  proxy = await start('shop');
  gateway.requests = [];
});
afterEach(() => {
  gateway.requests = [];
  answerHeaders = undefined;
});

const calls = () => gateway.requests.filter(({ url }) => !url.endsWith('/tokenrequests'));
const NAVIGATION = { 'Sec-Fetch-Mode': 'navigate', 'Sec-Fetch-Dest': 'document' };

describe('refuses', () => {
  test.each([
    ['another Host', () => ({ Host: `rebound.example.com:${proxy.port}` })],
    ["another app's Host", () => ({ Host: `blog.localhost:${proxy.port}` })],
    ['another Origin', () => ({ Origin: 'http://127.0.0.1:1' })],
    ["the bare address's Origin at the app's own", () => ({ ...proxy.own, Origin: proxy.url })],
    ['an Origin of null', () => ({ Origin: 'null' })],
    ["another site's image", () => ({ 'Sec-Fetch-Site': 'cross-site', 'Sec-Fetch-Mode': 'no-cors' })],
    [
      "another port's frame",
      () => ({ ...NAVIGATION, 'Sec-Fetch-Site': 'same-site', 'Sec-Fetch-Dest': 'iframe' }),
    ],
    ['a prefetch', () => ({ 'Sec-Purpose': 'prefetch' })],
    ['a service worker', () => ({ ...proxy.own, 'Service-Worker': 'script' })],
  ])('%s', async (_name, headers) => {
    const { status } = await proxy.send('/', { headers: headers() });
    expect([status, calls()]).toEqual([403, []]);
  });

  test.each([
    ['another Origin', '/', { Origin: 'http://example.com' }, 403],
    ['another Host', '/', { Host: 'rebound.example.com' }, 403],
    ['a component', '/?component=api', {}, 400],
    ['a body', '/', { 'Content-Length': 5 }, 400],
  ])('a WebSocket with %s', async (_name, path, headers, status) => {
    await expect(proxy.openWebSocket(path, { headers })).rejects.toMatchObject({ status });
    expect(calls()).toEqual([]);
  });

  test.each([
    '/../exec',
    '/a/%2e%2E/b',
    '/%252e%252e%252fexec',
    '/a\\..\\b',
    '/..;/exec',
    '/.',
    '/?component=api',
    '/?a=1&%63omponent=api',
    '/?a=1;component=api',
    '/a#b',
    'http://127.0.0.1/',
    '*',
  ])('the target %s', async (target) => {
    expect([(await proxy.send(target)).status, calls()]).toEqual([400, []]);
  });

  test('a query with so many parameters that an API server would drop the component', async () => {
    expect((await proxy.send(`/?${'&'.repeat(10_000)}`)).status).toBe(400);
  });
});

describe.each([
  ['a request', (headers) => proxy.send('/', { headers })],
  ['a handshake', async (headers) => (await proxy.openWebSocket('/', { headers })).terminate()],
])('%s', (_name, call) => {
  async function passed(headers) {
    await call(headers);
    return calls()[0].headers;
  }

  test('loses each claim of identity', async () => {
    const claims = [
      'sluice-replica',
      'sluice_passive',
      'impersonate-user',
      'x-remote-user',
      'x-forwarded-for',
    ];
    const headers = await passed(Object.fromEntries([...claims, 'x-app'].map((name) => [name, 'claim'])));
    expect(Object.keys(headers).filter((name) => headers[name] === 'claim')).toEqual(['x-app']);
  });

  test("has the user's credential in place of its own", async () => {
    const { authorization } = await passed({ Authorization: 'Bearer other' });
    expect(authorization).toBe(`Bearer ${world.tokens.owner}`);
  });

  test('loses its cookies on the bare address', async () => {
    expect((await passed({ Cookie: 'a=1' })).cookie).toBeUndefined();
  });

  test("keeps its cookies on the app's own origin", async () => {
    expect((await passed({ ...proxy.own, Origin: proxy.origin, Cookie: 'a=1' })).cookie).toBe('a=1');
  });
});

test('Connection cannot take the credential away', async () => {
  await proxy.send('/', { headers: { Connection: 'authorization' } });
  expect(calls()[0].headers.authorization).toBe(`Bearer ${world.tokens.owner}`);
});

test('a call goes to the namespace of -n', async () => {
  await (await start('apps/shop', '-n', 'team-a')).send('/cart');
  expect(calls().at(-1).url).toMatch(/v1alpha1\/namespaces\/team-a\/apps\/shop\/proxy\/cart$/);
});

test('a call goes to the workspace of --workspace', async () => {
  await (await start('shop', '-c', 'api', '--workspace', 'one')).send('/cart');
  expect(calls().at(-1).url).toBe('/dataplane/clusters/one/instances/shop/components/api/proxy/cart');
});

test('a handshake loses its bearer subprotocol', async () => {
  await proxy.openWebSocket('/', { protocols: ['base64url.bearer.authorization.k8s.io.b3RoZXI', 'chat'] });
  expect(calls()[0].headers['sec-websocket-protocol']).toBe('chat');
});

describe('an answer', () => {
  test('sets no cookie on the bare address', async () => {
    answerHeaders = { 'Set-Cookie': 'a=1', 'Clear-Site-Data': '"cookies"' };
    const { headers } = await proxy.send('/');
    expect([headers['set-cookie'], headers['clear-site-data']]).toEqual([undefined, undefined]);
  });

  test('to a handshake sets no cookie on the bare address', async () => {
    const { handleUpgrade } = gateway;
    gateway.handleUpgrade = (_request, socket) =>
      socket.end('HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSet-Cookie: a=1\r\n\r\n');
    const socket = await openRaw(proxy.port);
    socket.write(
      `GET / HTTP/1.1\r\nHost: localhost:${proxy.port}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n`,
    );
    await socket.ended;
    gateway.handleUpgrade = handleUpgrade;
    expect(socket.received.match(/ 101 |cookie/gi)).toEqual([' 101 ']);
  });

  test("sets cookies for the app's own host alone", async () => {
    answerHeaders = { 'Set-Cookie': ['a=1; Domain=localhost', `b=2; Path=${API}/proxy/cart`] };
    const { headers } = await proxy.send('/', { headers: proxy.own });
    expect(headers['set-cookie']).toEqual(['a=1', 'b=2; Path=/cart']);
  });

  test('cannot be opened to other origins', async () => {
    answerHeaders = { 'Access-Control-Allow-Origin': '*', 'Content-Security-Policy': 'frame-ancestors *' };
    const { headers } = await proxy.send('/');
    expect(headers['access-control-allow-origin']).toBeUndefined();
    expect(headers['content-security-policy']).toBe("frame-ancestors *, frame-ancestors 'self'");
  });
});

describe("the app's own origin", () => {
  const hostname = ({ origin }) => new URL(origin).hostname;

  test('is where a browser is sent from the bare address', async () => {
    const { status, headers } = await proxy.send('//cart?a=1', { headers: NAVIGATION });
    expect([status, headers.location, calls()]).toEqual([307, `${proxy.origin}//cart?a=1`, []]);
  });

  test('has the same name in the next run', async () => {
    expect(hostname(await start('instances/shop'))).toBe(hostname(proxy));
  });

  test("is not a component's", async () => {
    expect(hostname(await start('shop', '-c', 'api'))).not.toBe(hostname(proxy));
  });

  test('is not that of the same name on another server', async () => {
    await world.add({ name: 'shop' });
    expect(hostname(await startLocalProxy(world, ['shop']))).not.toBe(hostname(proxy));
  });
});

describe('no target leaves the verb', () => {
  const pieces = [
    ...[
      '/',
      '/',
      '//',
      '\\',
      '%2f',
      '%5c',
      '.',
      '..',
      '%2e',
      '%252E',
      ';',
      '?',
      '?',
      '&',
      '&',
      '#',
      '=',
      '%',
      '@',
    ],
    ...['a', 'exec', '%09', '%00', '%3f', '%26', 'component', '%63omponent', 'component=web', `${API}/proxy`],
  ];
  const targets = fc.array(fc.constantFrom(...pieces), { maxLength: 7 }).map((parts) => `/${parts.join('')}`);

  /** As it is, as a URL parser reads it, and as an API server passes it on. */
  function readingsOf(sent) {
    const { pathname, search, searchParams } = new URL(sent, 'http://gateway');
    const decoded = pathname.replace(/%2f/gi, '/').replace(/%2e/gi, '.');
    return [sent, pathname + search, `${new URL(decoded, 'http://gateway').pathname}?${searchParams}`];
  }

  test.each([
    ["the instance's", [], undefined],
    ["a component's", ['-c', 'api'], 'api'],
  ])('%s', async (_name, flags, component) => {
    const { send } = await start('shop', ...flags);
    let served = 0;
    const property = fc.asyncProperty(targets, async (target) => {
      gateway.requests = [];
      const { status } = await send(target);
      expect([status, calls().length]).toEqual(status === 200 ? [200, 1] : [400, 0]);
      for (const reading of calls().flatMap(({ url }) => readingsOf(url)))
        expect(parseAddress(reading)).toMatchObject({ prefix: `${API}/proxy`, component });
      served += calls().length;
    });
    await fc.assert(property, { seed: 20_261_231, numRuns: 1000 });
    expect(served).toBeGreaterThan(400);
  });
});
