import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { useClock } from '../../support/clock.js';
import { startClockedGateway } from '../../support/gateway/gateway.js';
import { expectRefusal } from '../../support/gateway/refusals.js';
import { startWorkload } from '../../support/gateway/workload.js';
import { head, openRaw, openWebSocket, send } from '../../support/net/http.js';
import { scratch, write } from '../../support/processes.js';

const clock = useClock();
let api;
let gateway;
let answer;
let revoked = false;
beforeAll(async () => {
  api = await startWorkload();
  api.handle = (request, response) => {
    if (revoked || request.headers.authorization !== 'Bearer mine') response.writeHead(401).end('{}');
    else if (request.url.endsWith('selfsubjectreviews'))
      response.end('{"status": {"userInfo": {"username": "dev"}}}');
    else answer(request, response);
  };
  const kubeconfig = write(scratch(), 'kubeconfig', {
    'current-context': 'c',
    contexts: [{ name: 'c', context: { cluster: 'c', user: 'u' } }],
    clusters: [
      {
        name: 'c',
        cluster: {
          server: `http://127.0.0.1:${api.port}/clusters/provider`,
          'insecure-skip-tls-verify': true,
        },
      },
    ],
  });
  gateway = await startClockedGateway(
    { frontDoor: true, timeoutSeconds: 20, kubernetes: { kubeconfig, kcp: true } },
    clock,
  );
});
afterAll(() => Promise.all([gateway.stop(), api.stop()]));

const knock = (path, options) => send(gateway.url, path, { token: 'mine', ...options });

test('each line of a repeated header is passed on', async () => {
  answer = (request, response) => response.end(JSON.stringify(request.headersDistinct['impersonate-group']));
  expect((await knock('/api', { headers: { 'Impersonate-Group': ['a, b', 'c'] } })).text).toBe(
    '["a, b","c"]',
  );
});

describe('a write that is answered with 503', () => {
  const disposition = 'attachment; filename="日本é.txt"';
  const path = '/api/v1/namespaces/a/pods/b/proxy';
  let result;
  beforeAll(async () => {
    answer = ({ socket }) =>
      socket.end(`HTTP/1.1 503 Busy\r\nContent-Length: 2\r\nContent-Disposition: ${disposition}\r\n\r\nno`);
    result = await knock(`/clusters/root:org${path}/private?q`, { method: 'PUT', body: 'abc' });
  });

  test('goes to the caller’s workspace once', () => {
    expect(api.requests.filter(({ method }) => method === 'PUT')).toMatchObject([
      { url: `/clusters/root:org${path}/private?q` },
    ]);
  });

  test('keeps its answer’s status and the bytes of its headers', () => {
    const { status, headers } = result;
    expect([status, Buffer.from(headers['content-disposition'], 'latin1').toString()]).toEqual([
      503,
      disposition,
    ]);
  });

  test('is recorded', async () => {
    await expect
      .poll(() => gateway.logs().at(-1))
      .toMatchObject({ user: 'dev', target: path, bytesIn: 3, bytesOut: 2 });
  });
});

describe('the API server’s side', () => {
  async function holdWatch() {
    const held = [];
    answer = ({ socket }) => held.push(socket);
    const leaver = await openRaw(gateway.port);
    leaver.write(head('GET', '/api/v1/pods?watch=True', 'mine'));
    await expect.poll(() => held.length).toBe(1);
    return { held, leaver };
  }

  test('is closed at timeoutSeconds, unless it is a watch', async () => {
    const { held, leaver } = await holdWatch();
    const listing = knock('/api/v1/pods');
    await expect.poll(() => held.length).toBe(2);
    expectRefusal(await gateway.after(20_000, listing), 504, 'relay', /timeoutSeconds/);
    await expect.poll(() => held.map(({ destroyed }) => destroyed)).toEqual([false, true]);
    leaver.destroy();
  });

  test('is closed within 2 s when the caller leaves', async () => {
    const { held, leaver } = await holdWatch();
    leaver.destroy();
    await gateway.pass(2000);
    await expect.poll(() => held[0].destroyed).toBe(true);
  });
});

describe('an upgrade with its token in a subprotocol', () => {
  const protocols = [
    `base64url.bearer.authorization.k8s.io.${Buffer.from('mine').toString('base64url')}`,
    'chat',
  ];
  let socket;
  beforeAll(async () => {
    socket = await openWebSocket(gateway.url, '/api/v1/namespaces/a/pods/b/proxy/', { protocols });
  });
  afterAll(() => socket.terminate());

  test('reaches the API server with the token in Authorization alone', () => {
    expect(api.requests.find(({ headers }) => headers.upgrade).headers).toMatchObject({
      authorization: 'Bearer mine',
      'sec-websocket-protocol': 'chat',
    });
  });

  test('counts as an open stream', async () => {
    expect(await gateway.metric('sluice_open_streams', 'type="upgrade"')).toBe(1);
  });

  test('outlasts timeoutSeconds', async () => {
    await gateway.pass(40_000);
    socket.send('still here');
    await expect.poll(() => socket.messages).toEqual(['still here']);
  });
});

test.each(['X-Remote-User', 'Audit-ID', 'X-Real-IP', 'X-Forwarded-For'])(
  'a caller’s %s does not reach the API server',
  async (name) => {
    answer = ({ headers }, response) => response.end(JSON.stringify(headers));
    const { status, text } = await knock('/api', { headers: { [name]: 'forged' } });
    expect([status, text]).toEqual([200, expect.not.stringContaining('forged')]);
  },
);

test('a revoked token is soon refused without asking', async () => {
  revoked = true;
  const before = api.requests.length;
  for (let turn = 0; turn < 20; turn++) expect((await knock('/api')).status).toBe(401);
  expect(api.requests.length - before).toBeLessThan(10);
});
