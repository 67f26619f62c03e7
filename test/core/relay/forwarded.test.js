import { beforeAll, describe, expect, test } from 'vitest';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { send } from '../../support/net/http.js';

const world = useFilesWorld({ listen: { port: 0, trustedProxies: ['127.0.0.2', '192.0.2.0/24'] } });
let app;
beforeAll(async () => {
  app = await world.add();
});

const seenFrom = async (localAddress, headers) =>
  (await world.send(app.at('/api'), { localAddress, headers })).json.headers;

const CLAIMS = [
  ...['X-Real-IP', 'X_Real_IP', 'True-Client-IP', 'CF-Connecting-IP', 'X-Client-IP', 'X-Cluster-Client-IP'],
  ...['Fastly-Client-IP', 'X-Azure-ClientIP', 'X-Envoy-External-Address', 'X-Original-Forwarded-For'],
  ...['Forwarded', 'Forwarded-For', 'X-Forwarded', 'X-Forwarded-Ssl', 'X-Scheme'],
];

describe('from a caller', () => {
  test.each(CLAIMS)('%s is dropped', async (name) => {
    expect(await seenFrom('127.0.0.1', { [name]: 'forged' })).not.toHaveProperty(name.toLowerCase());
  });

  test('a header that only looks like those passes', async () => {
    expect(await seenFrom('127.0.0.1', { 'X-Client-Id': 'mine' })).toHaveProperty('x-client-id', 'mine');
  });

  test('X-Forwarded-For and -Proto are the gateway’s own', async () => {
    expect(
      await seenFrom('127.0.0.1', { 'X-Forwarded-For': '203.0.113.7', 'X-Forwarded-Proto': 'https' }),
    ).toMatchObject({
      'x-forwarded-for': '127.0.0.1',
      'x-forwarded-proto': 'http',
    });
  });
});

describe('from a trusted proxy', () => {
  test('X-Real-IP passes', async () => {
    expect(await seenFrom('127.0.0.2', { 'X-Real-IP': '203.0.113.7' })).toHaveProperty(
      'x-real-ip',
      '203.0.113.7',
    );
  });

  test('its scheme and host are the caller’s', async () => {
    expect(
      await seenFrom('127.0.0.2', { 'X-Forwarded-Proto': 'https', 'X-Forwarded-Host': 'a.example' }),
    ).toMatchObject({
      'x-forwarded-proto': 'https',
      'x-forwarded-host': 'a.example',
    });
  });

  test.each([
    ['the one that it names', '203.0.113.7', '203.0.113.7'],
    ['not one that the caller put before that', '198.51.100.1, 203.0.113.7', '203.0.113.7'],
    ['found behind other trusted proxies', '203.0.113.7:4711, 192.0.2.9', '203.0.113.7'],
    ['the proxy’s, if it names none', 'unknown', '127.0.0.2'],
  ])('the caller’s address is %s', async (_name, chain, expected) => {
    expect((await seenFrom('127.0.0.2', { 'X-Forwarded-For': chain }))['x-forwarded-for']).toBe(expected);
  });

  test('an identity header is still dropped', async () => {
    expect(await seenFrom('127.0.0.2', { 'X-Remote-User': 'root' })).not.toHaveProperty('x-remote-user');
  });
});

test('on a dual-stack listener, an IPv4 caller has its IPv4 address', async ({ skip }) => {
  const gateway = await world
    .addGateway({ listen: { host: '::ffff:127.0.0.1', port: 0 } })
    .catch(() => skip('no IPv6 here'));
  const { json } = await send(`http://127.0.0.1:${gateway.port}`, app.at('/api'), {
    token: world.tokens.owner,
  });
  expect(json.headers['x-forwarded-for']).toBe('127.0.0.1');
  await world.gateways.pop().stop();
});
